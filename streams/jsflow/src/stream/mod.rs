//! The stream engine: operators keep their state, and pass on only what changed.

mod arrivals;
mod grouped;
mod groups;
mod input;
mod listing;
mod lookback;
mod node;
mod panes;
mod retractable;
mod route;
mod snapshot;
mod top;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

pub(crate) use self::arrivals::Arrival;
use self::arrivals::{Rolling, Sessions};
use self::grouped::GroupedWindow;
use self::input::{InputState, Pass, WindowState};
use self::listing::Listing;
use self::lookback::Lookback;
use self::node::Node;
use self::panes::{PaneGroups, PaneRows};
pub(crate) use self::retractable::RetractableAggregates;
pub(crate) use self::route::Route;
pub use self::snapshot::Erased;
use crate::operators::{Failure, RowSink, Work, take_event, through_steps};
use crate::plan::{InputKind, SiteId, Task, Window};
use crate::row::{Changes, Order, Position, Row};
use crate::services::{Entry, Services};
use crate::value::Value;

enum Root {
    Changes(Node),
    Whole(Listing),
}

/// The rows that now fail in an output.
type Failing = BTreeMap<(SiteId, Order), Failure>;

pub(crate) struct Stream {
    sources: Vec<InputState>,
    /// Each output's operators and failing rows.
    roots: Vec<(Root, Failing)>,
    /// Events that count only from their own time on, with the inputs that they are for. The first
    /// input of an event's topic tells it from another topic's.
    pub waiting: BTreeMap<(Position, usize), Vec<(usize, Arrival)>>,
    undone: Work,
    pub done: Work,
    /// Its windows were restored, and the operators have yet to see them.
    pub is_cold: bool,
}

impl Stream {
    pub fn new(task: &Task) -> Self {
        let sources = task.inputs.iter().enumerate().map(|(index, input)| {
            let held = match &input.kind {
                InputKind::Stored(_) => WindowState::Stored(Arc::default()),
                _ if Route::of(task, index).shape().is_some() => {
                    WindowState::Grouped(GroupedWindow::default())
                }
                InputKind::Topic(_, Window::Rolling { extent, last }) => {
                    let last = last.as_ref().map(|(count, _)| *count);
                    WindowState::Rolling(Rolling::new(
                        extent.range_ms,
                        last,
                        task.sends_at_once(index),
                    ))
                }
                InputKind::Topic(_, Window::Session { gap_ms, is_every_event, .. }) => {
                    WindowState::Sessions(Sessions::new(*gap_ms, *is_every_event))
                }
                InputKind::Topic(_, Window::Lookback { range_ms }) => {
                    WindowState::Lookback(Lookback::new(*range_ms))
                }
                _ if task.pane_group(index).is_some() => WindowState::Groups(PaneGroups::default()),
                _ => WindowState::Rows(PaneRows::default()),
            };
            InputState { held, changes: Changes::default() }
        });
        let mut sources = Vec::from_iter(sources);
        let roots = Vec::from_iter(task.outputs.iter().map(|output| {
            let root = match output.sink.is_keyed() || task.is_every_event() {
                true => Root::Changes(Node::new(&output.flow)),
                false => Root::Whole(Listing::new(task, &output.flow, &mut sources)),
            };
            (root, BTreeMap::new())
        }));
        let (undone, done) = (Work::new(task), Work::new(task));
        Self { sources, roots, waiting: BTreeMap::new(), undone, done, is_cold: false }
    }

    /// Puts an event in the pane that starts at `pane`, where it waits for its window.
    #[inline]
    pub fn add_to_pane(&mut self, route: &Route, pane: i64, entry: &Entry) {
        let Some(row) = take_event(route.input, entry, &mut self.done) else { return };
        match (&mut self.sources[route.index].held, route.group) {
            (WindowState::Groups(panes), Some((grouping, site))) => {
                let partials = panes.pending(pane);
                through_steps(route.steps, row, &mut self.done, &mut |row, work| {
                    partials.add(grouping, &row, site, work);
                });
            }
            (WindowState::Rows(panes), _) => {
                let rows = panes.pending(pane);
                through_steps(route.steps, row, &mut self.done, &mut |row, _| rows.push(row));
            }
            _ => {}
        }
    }

    /// Makes a window of panes hold those in `range`.
    pub fn advance_window(&mut self, input: usize, range: &std::ops::Range<i64>) {
        let InputState { held, changes } = &mut self.sources[input];
        match held {
            WindowState::Rows(panes) => panes.advance_window(range, changes),
            WindowState::Groups(panes) => panes.advance_window(range),
            _ => {}
        }
    }

    pub fn set_stored(&mut self, input: usize, records: &Arc<[Value]>) {
        let InputState { held: WindowState::Stored(old), changes } = &mut self.sources[input]
        else {
            return;
        };
        if Arc::ptr_eq(old, records) {
            return;
        }
        for index in 0..old.len().max(records.len()) {
            let (before, after) = (old.get(index), records.get(index));
            // Equal values can still be spelled apart.
            if before != after || before.map(Value::to_string) != after.map(Value::to_string) {
                changes.removed.extend(before.map(|it| Row::of_stored(index, it.clone())));
                changes.added.extend(after.map(|it| Row::of_stored(index, it.clone())));
            }
        }
        *old = Arc::clone(records);
    }

    /// Gives an event to a window that has no panes. False if it is too late for that.
    pub fn admit(&mut self, route: &Route, arrival: Arrival, now: i64) -> bool {
        let InputState { held, changes } = &mut self.sources[route.index];
        match held {
            WindowState::Grouped(window) => {
                route.shape().is_some_and(|shape| window.admit(shape, arrival, now, &mut self.done))
            }
            WindowState::Rolling(rolling) => rolling.admit(arrival, now, changes),
            WindowState::Sessions(sessions) => sessions.admit(arrival, now, changes),
            _ => false,
        }
    }

    /// Keeps an event that is dated ahead.
    pub fn hold_until_its_time(&mut self, task: &Task, input: usize, arrival: Arrival) {
        let first = task.inputs.iter().position(|it| it.topic() == task.inputs[input].topic());
        let key = (arrival.position, first.unwrap_or(input));
        self.waiting.entry(key).or_default().push((input, arrival));
    }

    /// As [`admit`](Self::admit), for a query, in which the event counts from `time`.
    pub fn admit_at(&mut self, input: usize, arrival: Arrival, time: i64, now: i64) -> bool {
        let WindowState::Lookback(window) = &mut self.sources[input].held else { return false };
        window.admit(arrival, time, now)
    }

    /// Makes a query's windows end at `time`.
    pub fn advance_lookbacks(&mut self, time: i64) {
        for InputState { held, changes } in &mut self.sources {
            if let WindowState::Lookback(window) = held {
                window.advance_window(time, changes);
            }
        }
    }

    /// Empties a query's windows and operators. Events whose time has yet to come stay.
    pub fn reset(&mut self, task: &Task) {
        let old = std::mem::replace(self, Self::new(task));
        self.done.meters = old.done.meters;
        for (own, old) in self.sources.iter_mut().zip(old.sources) {
            if let WindowState::Lookback(window) = old.held {
                own.held = WindowState::Lookback(window.without_shown());
            }
        }
    }

    /// Takes from `every event` windows what has had its time, and says whether there was any.
    pub fn expire(&mut self, task: &Task, now: i64) -> bool {
        let expire = |(input, InputState { held, changes }): (usize, &mut InputState)| match held {
            WindowState::Grouped(window) => {
                Route::of(task, input).shape().is_some_and(|(shape, _)| window.expire(shape, now))
            }
            WindowState::Rolling(rolling) => rolling.expire(now, changes),
            WindowState::Sessions(sessions) => sessions.expire(now, changes),
            _ => false,
        };
        self.sources.iter_mut().enumerate().map(expire).filter(|was_any| *was_any).count() > 0
    }

    /// Makes the next session that has closed by `now` its window's content, and gives its first
    /// event. After the operators have run, [`expire`](Self::expire) takes it out again.
    pub fn show_closed_session(&mut self, now: i64) -> Option<(usize, Position)> {
        self.sources.iter_mut().enumerate().find_map(|(input, InputState { held, changes })| {
            match held {
                WindowState::Sessions(sessions) => {
                    Some((input, sessions.show_closed(now, changes)?))
                }
                _ => None,
            }
        })
    }

    pub fn next_due(&self) -> Option<i64> {
        let ends = self.sources.iter().filter_map(|source| match &source.held {
            WindowState::Grouped(window) => window.next_due(),
            WindowState::Rolling(rolling) => rolling.next_due(),
            WindowState::Sessions(sessions) => sessions.next_due(),
            _ => None,
        });
        ends.chain(self.waiting.keys().next().map(|(position, _)| position.time)).min()
    }

    /// Runs an output's operators over what changed in its inputs. Returns how its rows changed,
    /// unless it is one that is listed, and the failures that are new.
    pub fn update(
        &mut self,
        task: &Task,
        output: usize,
        services: Services,
    ) -> io::Result<(Changes, Vec<Failure>)> {
        if std::mem::take(&mut self.is_cold) {
            self.warm();
        }
        let (flow, (root, failing)) = (&task.outputs[output].flow, &mut self.roots[output]);
        let (undone, done) = (&mut self.undone, &mut self.done);
        let pass = &mut Pass { sources: &mut self.sources, services, undone, done };
        let mut changes = match root {
            Root::Changes(node) => node.changes(flow, pass)?,
            Root::Whole(listing) => listing.update(flow, pass).map(|()| Changes::default())?,
        };
        if self.done.overflow.is_some() {
            changes = Changes::default();
        }
        for gone in self.undone.failures.drain(..) {
            failing.remove(&(gone.site, gone.row.order));
        }
        let new = std::mem::take(&mut self.done.failures);
        if !task.is_every_event() {
            failing.extend(new.iter().map(|it| ((it.site, it.row.order.clone()), it.clone())));
        }
        Ok((changes, new))
    }

    /// Gives `sink` the whole result of an output that is listed. Returns all rows that fail in it.
    pub fn list(
        &mut self,
        task: &Task,
        output: usize,
        services: Services,
        sink: RowSink,
    ) -> Vec<Failure> {
        let (root, failing) = &self.roots[output];
        if let Root::Whole(listing) = root {
            let flow = &task.outputs[output].flow;
            listing.list(flow, &self.sources, services.threads, &mut self.done, sink);
        }
        self.done.failures.drain(..).chain(failing.values().cloned()).collect()
    }
}
