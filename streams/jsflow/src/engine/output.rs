//! What an engine gives its host.

use roost_model::limits::MAX_EVENT_BYTES;
use roost_model::{Event, EventError};
use roost_streams_model::schema::Schema;

use crate::plan::Task;
use crate::row::{NO_TIME, Order, Position, Row};
use crate::services::Services;
use crate::value::Value;

/// A value outlives its window by this, so that it does not lapse just before it is renewed.
const EXPIRY_GRACE_MS: i64 = 2000;

/// What an engine calls while it works.
pub struct Host<'h> {
    pub services: Services<'h>,
    pub deliver: &'h mut dyn FnMut(Output<'_>),
}

/// A result of an engine. `sink` is an index into [`Task::sinks`](crate::Task::sinks).
#[derive(Clone, Copy, Debug)]
pub enum Output<'o> {
    /// Some of a firing's rows for `tostream`, `append` or `write`, in order.
    Records {
        sink: usize,
        firing: &'o Firing,
        rows: &'o [Row],
    },
    /// A `write` has been given the whole of a firing's rows, if it had any.
    Written {
        sink: usize,
        firing: &'o Firing,
    },
    /// A change to the feature of the user `name`, or to the key `name`.
    Keyed {
        sink: usize,
        name: &'o str,
        /// The new value, or `None` to remove it.
        json: Option<&'o str>,
        /// When the value, or the removed one, would have been replaced if no further event came.
        expires_at: Option<i64>,
        /// The time of the latest event behind the value.
        latest: Option<i64>,
    },
    SetAside(&'o SetAside<'o>),
}

#[derive(Clone, Copy, Debug)]
pub struct Firing {
    /// The end of the window, or the task's time for windows that do not fire by the clock.
    pub window_end: i64,
    /// When late events made the window fire again.
    pub corrected_at: Option<i64>,
    /// The last window has emptied, so nothing goes to topics.
    pub is_idle: bool,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Clock,
    /// An input, as two topics can each have an event at one position, and the event.
    Event(usize, Position),
    /// An input, and how many events it has had.
    Count(usize, i64),
    /// An input, and the first event of the session that closed.
    Session(usize, Position),
    /// A master of a query has delivered an event.
    Delivery,
    Expiry,
    Resumption,
}

impl Firing {
    /// Returns a firing of a Flink job, whose results have ids of their own.
    pub(crate) fn external(window_end: i64) -> Self {
        Self { window_end, corrected_at: None, is_idle: false, cause: Cause::Clock }
    }

    /// Returns when the firing is sent, which never goes back from one firing to the next.
    pub fn sent_at(&self) -> i64 {
        self.corrected_at.unwrap_or(self.window_end)
    }

    /// Returns a row's id, which is unique and the same in a replay. `scope` tells engines apart.
    pub fn id_of(&self, scope: &str, sink: usize, row: &Row) -> String {
        let mut identity = identity_in(scope, sink as u64);
        self.identify(&mut identity);
        if self.cause == Cause::Delivery {
            // A table's record may change in its place.
            identity.update(row.record.to_string().as_bytes());
        }
        finish(identity, &row.order)
    }

    /// Adds `corrected_at` to the record, if the firing is a correction.
    pub(crate) fn with_correction(&self, record: &Value) -> Value {
        match (self.corrected_at, record) {
            (Some(at), Value::Object(_)) => record.with("corrected_at", at.into()),
            _ => record.clone(),
        }
    }

    /// A row as it enters a topic, without an id.
    pub fn event_of(&self, row: &Row) -> Result<Event, EventError> {
        let mut record = self.with_correction(&row.record);
        if !matches!(record, Value::Object(_)) {
            return Err(EventError::NotAnObject);
        }
        if record.field("ts").is_null() {
            record = record.with("ts", self.window_end.into());
        }
        let user = Some(record.field("user")).filter(|user| !user.is_null());
        let event = Event {
            received_ms: self.sent_at() as u64,
            time_ms: record.field("ts").as_time().ok_or(EventError::BadTime)?,
            user: user.map(|user| user.as_user().ok_or(EventError::BadUser)).transpose()?,
            id: None,
            json: record.to_string(),
            envelope: None,
        };
        if event.json.len() > MAX_EVENT_BYTES { Err(EventError::TooLarge) } else { Ok(event) }
    }

    /// As [`event_of`](Self::event_of), for a topic that may be a declared stream.
    pub fn checked_event_of(&self, row: &Row, schema: Option<&Schema>) -> Result<Event, RowError> {
        let event = self.event_of(row)?;
        let checked = schema.map_or(Ok(()), |schema| schema.check(&event.json));
        checked.map(|()| event).map_err(|cause| RowError::Schema(cause.to_string()))
    }

    fn identify(&self, identity: &mut blake3::Hasher) {
        let (tag, numbers, position) = match self.cause {
            Cause::Event(input, position) => (b"e", [input as i64, 0], Some(position)),
            Cause::Count(input, count) => (b"n", [input as i64, count], None),
            Cause::Session(input, first) => (b"s", [input as i64, 0], Some(first)),
            // A combination is returned once, whichever delivery finds it.
            Cause::Delivery => (b"q", [0, 0], None),
            _ => (b"t", [self.window_end, self.sent_at()], None),
        };
        identity.update(tag).update(numbers.map(i64::to_be_bytes).as_flattened());
        position.into_iter().for_each(|position| position.identify(identity));
    }
}

/// Why a row cannot enter a topic.
#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error(transparent)]
    Event(#[from] EventError),
    /// The row does not fit the columns of the declared stream.
    #[error("{0}")]
    Schema(String),
}

/// A record that a task could not use. The task goes on.
#[derive(Debug)]
pub struct SetAside<'o> {
    /// Whether the record missed its windows. Otherwise it failed.
    pub is_late: bool,
    /// The reason names the operator and its line, and holds no values.
    pub reason: String,
    /// JavaScript's own message, or empty.
    pub detail: &'o str,
    pub(super) row: &'o Row,
    pub(super) site: usize,
    pub(super) firing: Option<&'o Firing>,
}

impl Task {
    /// The clock's time for an [`Output::Keyed`]'s `expires_at`, or 0 for never.
    pub fn expiry_time(&self, expires_at: Option<i64>) -> u64 {
        expires_at.map_or(0, |at| (at + self.delay_ms() + EXPIRY_GRACE_MS).max(1) as u64)
    }

    /// Sets aside a row that a topic or a file will not take. `cause` must hold no values.
    pub fn refused<'o>(
        &self,
        sink: usize,
        firing: &'o Firing,
        row: &'o Row,
        cause: &str,
        detail: &'o str,
    ) -> SetAside<'o> {
        let site = self.outputs[sink].site;
        let reason = format!("{}: {cause}", self.sites[site].label);
        SetAside { is_late: false, reason, detail, row, site, firing: Some(firing) }
    }
}

impl<'o> SetAside<'o> {
    /// Describes a record that a Flink job has set aside.
    pub(crate) fn external(site: usize, reason: String, detail: &'o str, row: &'o Row) -> Self {
        Self { is_late: false, reason, detail, row, site, firing: None }
    }

    /// The event, or the record that the operator was given.
    pub fn record(&self) -> &Value {
        &self.row.record
    }

    /// Returns an id that is unique and the same in a replay, as [`Firing::id_of`] does.
    pub fn id(&self, scope: &str) -> String {
        let mut identity = identity_in(scope, !(self.site as u64));
        self.firing.into_iter().for_each(|firing| firing.identify(&mut identity));
        finish(identity, &self.row.order)
    }

    /// Returns the event that reports it in a topic, without an id.
    pub fn to_event(&self, task: &str, now_ms: u64) -> Event {
        let record = self.to_record(task).with("ts", now_ms.into());
        let json = Some(record.to_string()).filter(|json| json.len() <= MAX_EVENT_BYTES);
        let json = json.unwrap_or_else(|| record.with("record", Value::Null).to_string());
        Event::own(json, self.record().field("user").as_user(), None, now_ms)
    }

    /// What users are shown of it.
    pub fn to_record(&self, task: &str) -> Value {
        let detail = (!self.detail.is_empty()).then(|| ("detail", self.detail.into()));
        let time = (self.row.latest != NO_TIME).then(|| ("event_time", self.row.latest.into()));
        let fields = [("task", task.into()), ("reason", self.reason.as_str().into())].into_iter();
        let fields = fields.chain(detail).chain(time).chain([("record", self.record().clone())]);
        Value::object(fields.map(|(name, value)| (name.into(), value)))
    }
}

fn identity_in(scope: &str, part: u64) -> blake3::Hasher {
    let mut identity = blake3::Hasher::new();
    identity.update(scope.as_bytes()).update(&[0]).update(&part.to_be_bytes());
    identity
}

fn finish(mut identity: blake3::Hasher, order: &Order) -> String {
    order.identify(&mut identity);
    identity.finalize().to_hex()[..32].to_owned()
}
