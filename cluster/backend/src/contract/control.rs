//! The slot table and the leadership.

use async_trait::async_trait;
use roost_model::{FlushReport, Table};

use crate::{Result, Term};

/// Who leads. A standby takes over when this has not changed for a while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    pub term: Term,
    /// Grows with each renewal. 0 means that nobody leads.
    pub beat: u64,
}

/// The slot table, and the right to edit it.
#[async_trait]
pub trait Control: Send + Sync {
    /// The stored table's version, or 0 if there is none.
    async fn table_version(&self) -> Result<u64>;

    async fn table(&self) -> Result<Option<Table>>;

    /// The stored table, if it is newer than version `known`. Else it costs one small call.
    async fn table_after(&self, known: u64) -> Result<Option<Table>> {
        if self.table_version().await? <= known {
            return Ok(None);
        }
        Ok(self.table().await?.filter(|table| table.version > known))
    }

    /// Stores `table` if the stored version is `replaces` (0 for none), and says whether it did.
    /// Fails with `Deposed` unless `term` is the current one.
    async fn put_table(&self, term: Term, replaces: u64, table: &Table) -> Result<bool>;

    async fn leadership(&self) -> Result<Leadership>;

    /// Starts `term` at beat 1 if the leadership is still `seen` and `term` is above its term.
    /// It also stores the cluster's description again if the server has lost it.
    async fn seize(&self, seen: Leadership, term: Term) -> Result<bool>;

    /// Adds one to the beat. Fails with `Deposed` unless `term` is the current one and leads.
    async fn renew_leadership(&self, term: Term) -> Result<()>;

    /// Sets the beat to 0 if `term` is the current one.
    async fn resign(&self, term: Term) -> Result<()>;

    async fn put_flush_report(&self, report: &FlushReport) -> Result<()>;

    async fn flush_report(&self) -> Result<Option<FlushReport>>;

    /// Whether the backend was opened in an earlier format, and some data may still be in that.
    async fn is_upgrading(&self) -> Result<bool>;

    async fn end_upgrade(&self) -> Result<()>;
}
