//! The lines that a job posts, as an engine's outputs. `Lines.java` writes them.

use roost_model::UserId;
use serde::Deserialize;

use super::FlinkError;
use crate::engine::{Firing, Output, SetAside};
use crate::plan::{Sink, Task};
use crate::row::{NO_TIME, Row};
use crate::services::MAX_AHEAD_MS;
use crate::value::Value;

/// `Moment.java` numbers the causes of firings. From this one on, an event is the cause.
const FIRST_EVENT_CAUSE: &str = "04";
const TIME_DIGITS: usize = 16;
/// The largest time in a result. It covers `Moment.START`, and leaves room for a window's length.
const MAX_TIME_MS: u64 = 3 << 61;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Record,
    /// A firing replaces a file.
    Fired,
    Keyed,
    SetAside,
}

#[derive(Debug, Deserialize)]
pub struct FlinkResult {
    kind: Kind,
    /// The index of an output, or of the site that has set a record aside.
    index: usize,
    time: i64,
    /// A hexadecimal key that sorts as firings happen. `order` does the same for rows.
    moment: String,
    #[serde(default)]
    order: String,
    #[serde(default)]
    record: Value,
    latest: Option<i64>,
    #[serde(default)]
    name: String,
    json: Option<String>,
    #[serde(default)]
    cause: String,
    #[serde(default)]
    detail: String,
}

impl FlinkResult {
    pub fn parse_all(task: &Task, lines: &[u8]) -> Result<Vec<Self>, FlinkError> {
        let results = serde_json::Deserializer::from_slice(lines).into_iter::<Self>();
        let checked = results.map(|result| {
            let result = result.map_err(FlinkError::UnreadableResult)?;
            let sink = task.outputs.get(result.index).map(|output| &output.sink);
            let fits = match result.kind {
                Kind::SetAside => result.index < task.sites.len(),
                kind => sink.is_some_and(|sink| sink.is_keyed() == (kind == Kind::Keyed)),
            };
            let fits = fits && result.moment.is_ascii() && result.moment.len() > TIME_DIGITS + 1;
            let is_time = |ms: i64| ms.unsigned_abs() <= MAX_TIME_MS;
            let fits = fits
                && is_time(result.time)
                && result.latest.is_none_or(|ms| ms == NO_TIME || is_time(ms));
            if fits {
                Ok(result)
            } else {
                Err(FlinkError::ForeignResult { task: task.name().into() })
            }
        });
        checked.collect()
    }

    /// Returns an id that is unique and the same if it is sent again. `scope` tells tasks apart.
    pub fn id(&self, scope: &str) -> String {
        let Self { kind, index, moment, order, .. } = self;
        blake3::hash(format!("{scope}\0{} {index} {moment} {order}", *kind as u8).as_bytes())
            .to_hex()[..32]
            .into()
    }

    pub fn time(&self) -> i64 {
        self.time
    }

    /// The user whose feature or record it is.
    pub fn user(&self, task: &Task) -> Option<UserId> {
        match self.kind {
            Kind::Keyed if matches!(task.outputs[self.index].sink, Sink::Feature(_)) => {
                UserId::from_foreign(&self.name)
            }
            Kind::Keyed | Kind::Fired => None,
            Kind::Record | Kind::SetAside => self.record.field("user").as_user(),
        }
    }

    /// Whether an event that was received by `received_ms` may have gone into it.
    pub fn may_rest_on_events_until(&self, task: &Task, received_ms: i64) -> bool {
        let is_of_one_event = self.kind == Kind::Record
            && task.outputs[self.index].flow.input().is_some()
            && self.moment[TIME_DIGITS..].starts_with(FIRST_EVENT_CAUSE)
            && task.is_every_event();
        match is_of_one_event {
            true => self.time + task.delay_ms() <= received_ms,
            // An event may be dated ahead, and then leaves its windows that much later.
            false => {
                task.superseded_at(received_ms + MAX_AHEAD_MS).is_none_or(|end| self.time <= end)
            }
        }
    }

    /// Puts several tasks' results in order. As in the local engine, a task does all that is due
    /// at one time before the next task does, but all tasks get an event before any gets the next.
    pub(crate) fn rank(&self, task: usize) -> impl Ord {
        let is_by_event = self.moment[TIME_DIGITS..] >= *FIRST_EVENT_CAUSE;
        let advance_window = if is_by_event { self.moment.as_str() } else { "" };
        (
            self.time,
            advance_window,
            task,
            &self.moment,
            self.index,
            self.kind,
            &self.order,
            &self.name,
        )
    }

    /// Its output and its moment, if it is for a `write`.
    pub(crate) fn replaces_file(&self, task: &Task) -> Option<(usize, &str)> {
        let is_write = || matches!(task.outputs[self.index].sink, Sink::Write(_));
        (self.kind != Kind::SetAside && is_write()).then_some((self.index, &self.moment))
    }

    pub fn deliver(&self, task: &Task, deliver: &mut dyn FnMut(Output<'_>)) {
        let (sink, firing) = (self.index, &Firing::external(self.time));
        let latest = self.latest.unwrap_or(NO_TIME);
        let row = || Row { latest, ..Row::of_stored(0, self.record.clone()) };
        match self.kind {
            Kind::Record => deliver(Output::Records { sink, firing, rows: &[row()] }),
            Kind::Fired => {}
            Kind::Keyed => {
                let expires_at = (latest != NO_TIME).then(|| task.superseded_at(latest)).flatten();
                let user = matches!(task.outputs[sink].sink, Sink::Feature(_))
                    .then(|| Value::from(self.name.as_str()).user_name());
                let name = user.flatten().unwrap_or_else(|| self.name.as_str().into());
                let json = self.json.as_deref();
                deliver(Output::Keyed { sink, name: &name, json, expires_at, latest: None });
            }
            Kind::SetAside => {
                let reason = format!("{}: {}", task.sites[self.index].label, self.cause);
                let row = &row();
                let aside = SetAside::external(self.index, reason, &self.detail, row);
                deliver(Output::SetAside(&aside));
            }
        }
    }
}
