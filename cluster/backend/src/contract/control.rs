//! The slot table, the leadership and the layout.

use async_trait::async_trait;
use roost_model::{FlushReport, Layout, Table};

use crate::{Result, Term};

/// Who leads. A standby takes over when this has not changed for a while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    pub term: Term,
    /// Grows with each renewal. 0 means that nobody leads.
    pub beat: u64,
}

impl Leadership {
    /// The wall clock keeps terms growing even if the server loses the last one.
    pub fn next_term(&self, wall_ms: u64) -> Term {
        (self.term + 1).max(wall_ms)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filing {
    pub layout: Layout,
    /// Some keys may still be where an earlier format or other prefixes put them.
    pub is_refiling: bool,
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

    /// How the stored keys are filed. `None` if the server has lost the cluster's description.
    async fn filing(&self) -> Result<Option<Filing>>;

    /// Stores the layout that this backend was opened with, as one that keys have yet to move to.
    /// If that layout is stored already, nothing changes.
    async fn begin_refiling(&self) -> Result<()>;

    /// Notes that the keys have moved. Fails with `Deposed` unless `term` is the current one and the
    /// stored layout is this backend's.
    async fn end_refiling(&self, term: Term) -> Result<()>;
}
