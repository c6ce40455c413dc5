//! Syntax to checked tasks: what the engines run.

mod build;
mod decoder;
mod fields;
mod flow;
mod group;
mod join;
mod limits;
mod lineage;
mod outline;
mod placement;
mod prefilter;
mod set;
mod signature;
mod sinks;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;

use roost_model::TopicName;
use roost_sandbox::SourceError;

pub use self::decoder::Decoder;
pub(crate) use self::flow::{Action, Flow, Source, Step};
pub(crate) use self::group::{Column, Grouping, Identity};
pub(crate) use self::join::Joining;
pub use self::prefilter::{Prefilter, Verdict};
pub use self::set::TaskSet;
pub(crate) use self::signature::Signature;
pub use self::sinks::Sink;
pub(crate) use self::window::{Extent, Hopping, MAX_SESSION_MS, Window, multiple_after};
use crate::diagnostic::{Diagnostic, Problem, Span, printable};
use crate::value::Projection;

/// An index into a task's sites.
pub(crate) type SiteId = usize;

/// One `register task`, or one query.
#[derive(Debug)]
pub struct Task {
    name: String,
    name_span: Span,
    file: Arc<File>,
    /// The inputs, each of which is the source of exactly one flow.
    pub(crate) inputs: Vec<Input>,
    /// A query runs when one of these delivers. A JsFlow task has none.
    pub(crate) masters: Vec<TopicName>,
    pub(crate) outputs: Vec<SinkPlan>,
    pub(crate) sites: Vec<Site>,
    /// Each input has one, unless it is a file.
    pub(crate) signatures: Vec<Option<Signature>>,
    /// The JavaScript of each `udf`.
    scripts: Vec<(Arc<str>, Span)>,
    delay_ms: i64,
    pub(crate) lateness_ms: i64,
}

#[derive(Debug)]
struct File {
    name: String,
    text: String,
}

#[derive(Debug)]
pub(crate) struct Input {
    pub kind: InputKind,
    pub projection: Projection,
    /// The fields that the text names, even where all are decoded.
    pub named_fields: BTreeSet<String>,
    pub site: SiteId,
}

#[derive(Debug)]
pub(crate) enum InputKind {
    Topic(TopicName, Window),
    Stored(StoredInput),
}

/// A `read`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredInput {
    pub path: String,
    /// How often the file is read again, or `None` for `once`.
    pub interval_ms: Option<i64>,
}

/// A flow and where it ends.
#[derive(Debug)]
pub(crate) struct SinkPlan {
    pub flow: Flow,
    pub sink: Sink,
    pub site: SiteId,
}

/// An input, operator or output, as it is written.
#[derive(Debug)]
pub(crate) struct Site {
    span: Span,
    /// The name in messages, such as "filter at line 3".
    pub label: String,
    pub hints: Hints,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hints {
    /// Events a second, or the records of a file.
    pub amount: Option<f64>,
    pub record_bytes: Option<f64>,
    /// Records out for each record in.
    pub ratio: Option<f64>,
}

impl Input {
    pub fn window(&self) -> Option<&Window> {
        if let InputKind::Topic(_, window) = &self.kind { Some(window) } else { None }
    }

    pub fn topic(&self) -> Option<&TopicName> {
        if let InputKind::Topic(topic, _) = &self.kind { Some(topic) } else { None }
    }

    /// The time between its firings, if it fires by the clock.
    pub fn interval_ms(&self) -> Option<i64> {
        match &self.kind {
            InputKind::Topic(_, Window::Hopping(hopping)) => Some(hopping.interval),
            InputKind::Topic(..) => None,
            InputKind::Stored(stored) => stored.interval_ms,
        }
    }
}

impl Task {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its file, and the whole text of that.
    pub fn source(&self) -> (&str, &str) {
        (&self.file.name, &self.file.text)
    }

    /// Tasks with equal fingerprints do the same, whatever else their files hold.
    pub fn fingerprint(&self) -> Vec<&str> {
        crate::syntax::fingerprint(&self.file.name, &self.file.text, self.name_span.start)
    }

    /// Compares the fingerprints, unless the files are the same.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.source() == other.source()
            || self.fingerprint() == other.fingerprint()
    }

    /// The topics that it reads, each once.
    pub fn topics(&self) -> Vec<&TopicName> {
        let mut topics =
            Vec::from_iter(self.inputs.iter().filter_map(Input::topic).chain(&self.masters));
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    /// Each `read`, with its index among the inputs.
    pub fn stored_inputs(&self) -> impl Iterator<Item = (usize, &StoredInput)> {
        self.inputs.iter().enumerate().filter_map(|(index, input)| match &input.kind {
            InputKind::Stored(stored) => Some((index, stored)),
            InputKind::Topic(..) => None,
        })
    }

    /// Returns the sinks in the order written, which is how an [`Output`](crate::Output) numbers them.
    pub fn sinks(&self) -> impl Iterator<Item = &Sink> {
        self.outputs.iter().map(|output| &output.sink)
    }

    pub fn sent_topics(&self) -> impl Iterator<Item = &TopicName> {
        self.sinks()
            .filter_map(|sink| if let Sink::Stream(topic) = sink { Some(topic) } else { None })
    }

    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.sinks().filter_map(|sink| match sink {
            Sink::Feature(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Those of its features whose records cannot have a `key`, so that a user has one value.
    pub fn unkeyed_features(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().filter_map(|SinkPlan { flow, sink, .. }| match sink {
            Sink::Feature(name) if flow.origin_of_field("key") == lineage::Origin::Absent => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// How far a live task's time stays behind the clock.
    pub fn delay_ms(&self) -> i64 {
        self.delay_ms
    }

    /// How far back its results can depend on events, where time bounds that.
    pub fn reach_ms(&self) -> i64 {
        let reach = self.windows().filter_map(Window::reach_ms).max();
        reach.unwrap_or(0) + self.lateness_ms
    }

    /// Whether no time bounds one of its windows, as with `range forever` or a count of events.
    pub fn is_unbounded(&self) -> bool {
        self.windows().any(|window| window.reach_ms().is_none())
    }

    /// Whether an event of this time has no bearing on the task's features and keys from `now` on.
    pub fn has_outlived(&self, time: i64, now: i64) -> bool {
        // An old event can decide where a later session begins.
        !self.windows().any(|window| matches!(window, Window::Session { .. }))
            && self.superseded_at(time).is_some_and(|at| at < now)
    }

    /// Whether it sends late events' windows again, which it computes from the log.
    pub fn corrects_logs(&self) -> bool {
        self.lateness_ms > 0 && self.sinks().any(Sink::is_log)
    }

    /// Whether an input's rows go straight to a log, so that nothing is left to take back.
    pub(crate) fn sends_at_once(&self, input: usize) -> bool {
        self.outputs.iter().any(|it| it.sink.is_log() && it.flow.input() == Some(input))
    }

    /// Whether it sends the rows that change, rather than whole results.
    pub fn is_every_event(&self) -> bool {
        self.windows().any(Window::is_every_event)
    }

    /// Whether all that it does happens on an event's arrival or expiry.
    pub fn is_immediate(&self) -> bool {
        !self.is_query()
            && self.inputs.iter().all(|input| input.window().is_some_and(Window::is_every_event))
    }

    /// Whether it is written in SQL.
    pub fn is_query(&self) -> bool {
        !self.masters.is_empty()
    }

    /// Whether it has windows, and events' own times alone decide what is in each.
    pub fn is_by_event_time(&self) -> bool {
        let is_by_arrival =
            |window: &Window| window.is_every_event() || matches!(window, Window::Counting(_));
        self.windows().next().is_some() && !self.windows().any(is_by_arrival)
    }

    /// Why it cannot run as batch, if so.
    pub fn needs_stream(&self) -> Option<&'static str> {
        if self.is_query() {
            return Some("a query is always stream");
        }
        if self.is_every_event() {
            return Some("`every event` is always stream");
        }
        let has_sessions = self.windows().any(|window| matches!(window, Window::Session { .. }));
        has_sessions.then_some("sessions are always stream")
    }

    /// `check` says what is wrong with a `udf`'s JavaScript.
    pub fn check_scripts<E: From<Diagnostic>>(
        &self,
        mut check: impl FnMut(&str) -> Result<Result<(), SourceError>, E>,
    ) -> Result<(), E> {
        self.scripts.iter().try_for_each(|(source, span)| {
            let hint = "write one function, with any helpers inside it, that takes an array of \
                        records and returns one";
            let wrong = |cause: SourceError| {
                let cause = printable(&cause.to_string());
                let message = format!("this JavaScript is not valid: {cause}");
                self.diagnostic(span, message, hint).into()
            };
            check(source)?.map_err(wrong)
        })
    }

    /// The next time after `now` at which an input fires by the clock.
    pub(crate) fn tick_after(&self, now: i64) -> Option<i64> {
        self.inputs.iter().filter_map(Input::interval_ms).map(|it| multiple_after(now, it)).min()
    }

    /// Whether resuming at `now` is a firing by the clock, and not a repeat of the last firing.
    ///
    /// A task without windows starts that way. A repeat leaves the `write` files of a task with
    /// sessions alone, so it cannot stand in for a tick that falls on `now`.
    pub(crate) fn fires_on_resuming(&self, now: i64) -> bool {
        let is_tick = self.tick_after(now.saturating_sub(1)) == Some(now);
        self.windows().next().is_none()
            || is_tick && self.needs_stream().is_some() && self.writes_file()
    }

    pub(crate) fn writes_file(&self) -> bool {
        self.sinks().any(|sink| matches!(sink, Sink::Write(_)))
    }

    pub(crate) fn flow_from(&self, input: usize) -> &Flow {
        let flow = self.outputs.iter().find_map(|output| output.flow.starting_at(input));
        flow.expect("an input is planned with its flow")
    }

    /// The group that takes an input's records as summaries, if there is one.
    pub(crate) fn pane_group(&self, input: usize) -> Option<(&Grouping, SiteId)> {
        self.inputs[input]
            .window()
            .filter(|it| it.hopping().is_some() || it.grouped().is_some())?;
        self.outputs.iter().find_map(|output| output.flow.group_over(input))
    }

    /// Whether the site works on each event alone, before any window holds it.
    pub(crate) fn takes_events_at(&self, site: SiteId) -> bool {
        (0..self.inputs.len()).filter(|input| self.inputs[*input].window().is_some()).any(|input| {
            let flow = self.flow_from(input);
            let group = self.pane_group(input).map(|(_, site)| site);
            flow.steps
                .iter()
                .map(|step| step.site)
                .chain(group)
                .chain([flow.site])
                .any(|own| own == site)
        })
    }

    /// When a result whose latest event has this time has surely been replaced.
    pub(crate) fn superseded_at(&self, time: i64) -> Option<i64> {
        self.windows()
            .try_fold(time, |latest, window| Some(latest.max(window.superseded_at(time)?)))
    }

    pub(crate) fn windows(&self) -> impl Iterator<Item = &Window> {
        self.inputs.iter().filter_map(Input::window)
    }

    fn diagnostic(&self, span: &Span, message: String, hint: &str) -> Diagnostic {
        Problem::new(span, message, hint).in_file(&self.file.name, &self.file.text)
    }
}
