//! The slot table and the leadership on Redis: fields of the first master shard's state.

use async_trait::async_trait;
use redis::FromRedisValue;
use roost_backend::shared::checks::decoded;
use roost_backend::{BackendError, Control, Filing, Leadership, Result, Term};
use roost_model::{ClusterInfo, FlushReport, Stored, Table};

use crate::script::{CONTROL, Call};
use crate::{FORMAT, Redis};

impl Redis {
    fn on_state(&self, function: &str) -> Call {
        self.master.call(&CONTROL, function, 0)
    }

    async fn field<T: FromRedisValue>(&self, name: &str) -> Result<Option<T>> {
        let (value,) = self.master.run(self.on_state("get").arg(name)).await?;
        Ok(value)
    }

    async fn as_leader<T: FromRedisValue>(&self, call: Call) -> Result<T> {
        self.master.run::<Option<T>>(call).await?.ok_or(BackendError::Deposed)
    }
}

#[async_trait]
impl Control for Redis {
    async fn table_version(&self) -> Result<u64> {
        Ok(self.field("table-version").await?.unwrap_or(0))
    }

    async fn table(&self) -> Result<Option<Table>> {
        decoded(self.master.run(self.on_state("table").replicated()).await?)
    }

    async fn put_table(&self, term: Term, replaces: u64, table: &Table) -> Result<bool> {
        let call = self.on_state("put_table").arg((term, replaces, table.version));
        self.as_leader(call.arg(table.encode()).replicated()).await
    }

    async fn leadership(&self) -> Result<Leadership> {
        let call = self.on_state("get").arg(("leader-term", "leader-beat"));
        let (term, beat): (Option<Term>, Option<u64>) = self.master.run(call).await?;
        Ok(Leadership { term: term.unwrap_or(0), beat: beat.unwrap_or(0) })
    }

    async fn seize(&self, seen: Leadership, term: Term) -> Result<bool> {
        let call = self.on_state("seize").arg((seen.term, seen.beat, term));
        let call = call.arg(("format", FORMAT, "cluster")).arg(self.cluster.encode());
        self.master.run(call.replicated()).await
    }

    async fn renew_leadership(&self, term: Term) -> Result<()> {
        self.as_leader(self.on_state("renew_leadership").arg(term)).await
    }

    async fn resign(&self, term: Term) -> Result<()> {
        self.master.run(self.on_state("resign").arg(term)).await
    }

    async fn put_flush_report(&self, report: &FlushReport) -> Result<()> {
        self.master.run(self.on_state("put_flush_report").arg(report.encode())).await
    }

    async fn flush_report(&self) -> Result<Option<FlushReport>> {
        decoded(self.field("flush-report").await?)
    }

    async fn filing(&self) -> Result<Option<Filing>> {
        let call = self.on_state("get").arg(("cluster", "upgrading"));
        let (cluster, note): (Option<Vec<u8>>, Option<String>) = self.master.run(call).await?;
        let stored: Option<ClusterInfo> = decoded(cluster)?;
        Ok(stored.map(|it| Filing { layout: it.layout, is_refiling: note.is_some() }))
    }

    async fn begin_refiling(&self) -> Result<()> {
        self.master
            .run(self.on_state("begin_refiling").arg(self.cluster.encode()).replicated())
            .await
    }

    async fn end_refiling(&self, term: Term) -> Result<()> {
        let call = self.on_state("end_refiling").arg(term).arg(self.cluster.encode());
        self.as_leader(call.replicated()).await
    }
}
