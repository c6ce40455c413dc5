//! What both engines do to records, whichever way they come by them.

mod expansion;
mod group;
mod join;
mod ordered;
mod script;
mod steps;

pub(crate) use self::group::{Inputs, Partial, Partials};
pub(crate) use self::join::{HotKeyCounter, HotKeys, Index, Joiner, RowSink};
pub(crate) use self::ordered::Ordered;
pub(crate) use self::script::call_script;
pub(crate) use self::steps::{all_through_steps, take_event, through_steps};

use crate::cost::Meter;
use crate::fault::Fault;
use crate::plan::{SiteId, Task};
use crate::row::Row;
use crate::services::Entry;
use crate::value::Value;

/// Each of an event's items may fail, and must not each be set aside with the whole event.
const MAX_COPIES_OF_EVENT: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub site: SiteId,
    pub fault: Fault,
    pub row: Row,
}

/// What operators note as they work.
pub(crate) struct Work {
    /// Each site's meter.
    pub meters: Vec<Meter>,
    pub failures: Vec<Failure>,
    /// A join that would have held too many rows, and its limit. It is of no further use.
    pub overflow: Option<(SiteId, usize)>,
    /// The task's time, which decayed sums depend on.
    pub now: i64,
}

impl Work {
    pub fn new(task: &Task) -> Self {
        Self::with_meters(task.sites.len())
    }

    fn with_meters(count: usize) -> Self {
        Self { meters: vec![Meter::default(); count], failures: Vec::new(), overflow: None, now: 0 }
    }

    /// Returns an empty `Work` for another thread.
    pub fn fork(&self) -> Self {
        Self::with_meters(self.meters.len())
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.meters.iter_mut().zip(other.meters).for_each(|(own, other)| own.absorb(other));
        self.failures.append(&mut other.failures);
    }

    /// The failures from `first` on are the event's. They show all of it, not the fields decoded.
    pub fn blame_event(&mut self, first: usize, entry: &Entry) {
        let whole = entry.whole();
        // The user stays, as their erasure must find the record.
        let user = Value::object(whole.get("user").map(|user| ("user".into(), user.clone())));
        for (number, failure) in self.failures[first..].iter_mut().enumerate() {
            failure.row.record = if number < MAX_COPIES_OF_EVENT { &whole } else { &user }.clone();
        }
    }

    #[inline]
    pub fn unless_failed<T>(
        &mut self,
        site: SiteId,
        row: &Row,
        result: Result<T, Fault>,
    ) -> Option<T> {
        result.map_err(|fault| self.failures.push(Failure { site, fault, row: row.clone() })).ok()
    }
}
