//! The embedded slot table and leadership.

use std::sync::Arc;

use async_trait::async_trait;
use roost_backend::shared::checks::decoded;
use roost_backend::{BackendError, Control, Filing, Leadership, Result, Term};
use roost_model::{ClusterInfo, FlushReport, Stored, Table};

use crate::disk::Priority::{Bulk, Urgent};
use crate::kv::Lookup;
use crate::{Embedded, keys};

#[async_trait]
impl Control for Embedded {
    async fn table_version(&self) -> Result<u64> {
        self.view(Urgent, |view| view.number(keys::TABLE_VERSION)).await
    }

    async fn table(&self) -> Result<Option<Table>> {
        self.view(Urgent, |view| decoded(view.get(keys::TABLE)?)).await
    }

    async fn put_table(&self, term: Term, replaces: u64, table: &Table) -> Result<bool> {
        let (version, encoded) = (table.version, table.encode());
        self.edit(Urgent, move |edit| {
            if edit.number(keys::LEADER_TERM)? != term {
                return Err(BackendError::Deposed);
            }
            edit.swap([keys::TABLE, keys::TABLE_VERSION].map(Vec::from), replaces, version, encoded)
        })
        .await
    }

    async fn leadership(&self) -> Result<Leadership> {
        Ok(*self.leadership.lock())
    }

    async fn seize(&self, seen: Leadership, term: Term) -> Result<bool> {
        let leadership = Arc::clone(&self.leadership);
        // Decided by the writer, so a caller that gives up cannot leave a term that is not stored.
        self.edit(Urgent, move |edit| {
            let mut leadership = leadership.lock();
            let wins = *leadership == seen && term > seen.term;
            if wins {
                *leadership = Leadership { term, beat: 1 };
                edit.put(keys::LEADER_TERM.into(), term.to_be_bytes());
            }
            Ok(wins)
        })
        .await
    }

    async fn renew_leadership(&self, term: Term) -> Result<()> {
        let mut leadership = self.leadership.lock();
        if leadership.term != term || leadership.beat == 0 {
            return Err(BackendError::Deposed);
        }
        leadership.beat += 1;
        Ok(())
    }

    async fn resign(&self, term: Term) -> Result<()> {
        let mut leadership = self.leadership.lock();
        if leadership.term == term {
            leadership.beat = 0;
        }
        Ok(())
    }

    async fn put_flush_report(&self, report: &FlushReport) -> Result<()> {
        self.set(Bulk, keys::FLUSH_REPORT.into(), Some(report.encode())).await
    }

    async fn flush_report(&self) -> Result<Option<FlushReport>> {
        self.view(Urgent, |view| decoded(view.get(keys::FLUSH_REPORT)?)).await
    }

    async fn filing(&self) -> Result<Option<Filing>> {
        self.view(Urgent, |view| {
            let is_refiling = view.get(keys::REFILING)?.is_some();
            let stored: Option<ClusterInfo> = decoded(view.get(keys::CLUSTER)?)?;
            Ok(stored.map(|it| Filing { layout: it.layout, is_refiling }))
        })
        .await
    }

    async fn begin_refiling(&self) -> Result<()> {
        let cluster = self.cluster.encode();
        self.edit(Urgent, move |edit| {
            if edit.get(keys::CLUSTER)?.as_ref() != Some(&cluster) {
                edit.put(keys::CLUSTER.into(), cluster);
                edit.put(keys::REFILING.into(), []);
            }
            Ok(())
        })
        .await
    }

    async fn end_refiling(&self, term: Term) -> Result<()> {
        let cluster = self.cluster.encode();
        self.edit(Urgent, move |edit| {
            if edit.number(keys::LEADER_TERM)? != term || edit.get(keys::CLUSTER)? != Some(cluster)
            {
                return Err(BackendError::Deposed);
            }
            edit.delete(keys::REFILING.into());
            Ok(())
        })
        .await
    }
}
