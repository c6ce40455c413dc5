//! Takes a window's events into a user's state, and gives its rows.

use std::collections::VecDeque;

use foldhash::HashMap;
use roost_model::limits::MAX_VALUE_BYTES;
use serde::Serializer;
use smallvec::SmallVec;

use super::held::{Event, Held};
use super::narrow::Narrow;
use super::single::{Left, Single};
use super::tally::Tally;
use crate::engine::entry_of;
use crate::operators::{Inputs, Partial, Partials, Work, through_steps};
use crate::plan::{Extent, Grouping, Input, SinkPlan, SiteId, Source, Step, Task, Window};
use crate::row::{Position, Row};
use crate::value::Value;

/// A window with `last` is gone through whole for each answer, so a longer one is left to an engine.
const MOST_LAST: usize = 100;

/// Works on the [`Held`] of one window, for any user.
pub(super) struct Holder<'t> {
    pub input: &'t Input,
    steps: &'t [Step],
    extent: Extent,
    last: Option<usize>,
    /// The group that the window feeds.
    group: Option<(&'t Grouping, SiteId)>,
    /// It stands in for that group, where it can.
    narrow: Option<Narrow<'t>>,
    output: &'t SinkPlan,
}

impl<'t> Holder<'t> {
    /// Returns `None` unless an answer takes about as long as it is.
    pub fn of(task: &'t Task, sink: usize, index: usize) -> Option<Self> {
        let (input, output) = (&task.inputs[index], &task.outputs[sink]);
        let Window::Rolling { extent, last } = input.window()? else { return None };
        let (last, group) = (last.as_ref().map(|it| it.0), output.flow.group_over(index));
        let is_light = match (last, group) {
            (Some(last), _) => last <= MOST_LAST,
            (None, Some((grouping, site))) => {
                let is_final = matches!(output.flow.source, Source::Group(..));
                grouping.keys.len() == 1 || is_final && output.flow.site == site
            }
            (None, None) => output.flow.input().is_some(),
        };
        let steps = &output.flow.starting_at(index)?.steps;
        let narrow = Narrow::of(&output.flow);
        is_light.then_some(Self { input, steps, extent: *extent, last, group, narrow, output })
    }

    /// Whether its rows are bare values of the feature.
    pub fn is_narrow(&self) -> bool {
        self.narrow.is_some()
    }

    #[inline]
    fn group(&self) -> Option<(&Grouping, SiteId)> {
        let (grouping, site) = self.group?;
        Some((self.narrow.as_ref().map_or(grouping, |narrow| &narrow.grouping), site))
    }

    /// Returns the key of a row's group and the row as it is kept, unless it fails.
    #[inline]
    fn take(&self, mut row: Row, inputs: &mut Inputs, work: &mut Work) -> Option<(Value, Row)> {
        let Some((grouping, site)) = self.group else { return Some((Value::Null, row)) };
        let Some(narrow) = &self.narrow else {
            return Some((
                work.unless_failed(site, &row, grouping.take(&row.record, inputs))?,
                row,
            ));
        };
        row.record = work.unless_failed(site, &row, narrow.input(&row.record))?;
        inputs.push(row.record.clone());
        Some((Value::Null, row))
    }

    pub fn empty(&self) -> Held {
        match (self.last, self.group) {
            (Some(_), _) => Held::Last(SmallVec::new()),
            _ if self.is_narrow() && self.extent.precision_ms.is_none() => Held::Single(None),
            (None, Some(_)) => Held::Groups(None, None),
            (None, None) => Held::Winners(HashMap::default()),
        }
    }

    #[inline]
    pub fn admit(&self, held: &mut Held, event: &Row, work: &mut Work) {
        if let Held::Single(Some(_)) = held {
            self.expire(held, event.latest);
        }
        match held {
            Held::Single(single) => {
                let (Some(narrow), Some((_, site))) = (&self.narrow, self.group) else { return };
                let mut add = |row: &Row, work: &mut Work| {
                    if let Some(input) = work.unless_failed(site, row, narrow.input(&row.record)) {
                        let single = single.get_or_insert_with(|| Single::new(narrow.function()));
                        single.add(narrow.function(), self.extent, row.latest, input);
                    }
                };
                match self.steps {
                    [] => add(event, work),
                    steps => {
                        through_steps(steps, event.clone(), work, &mut |row, work| add(&row, work))
                    }
                }
            }
            Held::Groups(first, rest) => {
                through_steps(self.steps, event.clone(), work, &mut |row, work| {
                    let (Some((grouping, _)), mut inputs) = (self.group(), Inputs::new()) else {
                        return;
                    };
                    let Some((key, row)) = self.take(row, &mut inputs, work) else { return };
                    let new = || Tally::new(grouping, &row);
                    let tally = match first {
                        Some(own) if own.0 == key => &mut own.1,
                        None if rest.is_none() => &mut first.insert(Box::new((key, new()))).1,
                        _ => rest.get_or_insert_default().entry(key).or_insert_with(new),
                    };
                    tally.add(grouping, self.extent, row, &inputs);
                })
            }
            Held::Last(spellings) => {
                let (user, time) = (event.record.field("user"), event.latest);
                let at = spellings.iter().position(|(own, _)| own == user).unwrap_or_else(|| {
                    spellings.push((user.clone(), VecDeque::new()));
                    spellings.len() - 1
                });
                let (events, mut rows) = (&mut spellings[at].1, SmallVec::new());
                through_steps(self.steps, event.clone(), work, &mut |row, work| {
                    // A row that fails is set aside now, and not at each answer.
                    rows.extend(self.take(row, &mut Inputs::new(), work).map(|(_, row)| row));
                });
                if Some(events.len()) == self.last {
                    events.pop_front();
                } else if events.len() == events.capacity() {
                    let room = self.last.unwrap_or(0).saturating_sub(events.len());
                    events.reserve_exact(room.min(events.len().max(2)));
                }
                events.push_back(Event { time, rows });
            }
            Held::Winners(winners) => {
                through_steps(self.steps, event.clone(), work, &mut |row, work| {
                    let entry = entry_of(&self.output.sink, &row);
                    let Some(entry) = work.unless_failed(self.output.site, &row, entry) else {
                        return;
                    };
                    let is_beaten = |own: &Row| (own.latest, &own.order) < (row.latest, &row.order);
                    if winners.get(&entry).is_none_or(is_beaten) {
                        winners.insert(entry, row);
                    }
                })
            }
        }
    }

    /// Drops what has left by `now`, and returns how many groups, spellings or entries are left.
    #[inline]
    pub fn expire(&self, held: &mut Held, now: i64) -> usize {
        let has_left = |time| self.extent.leaves(time).is_some_and(|at| at <= now);
        match held {
            Held::Single(state) => {
                let (Some(narrow), Some(single)) = (&self.narrow, &mut *state) else { return 0 };
                match single.expire(narrow.function(), self.extent, now) {
                    Left::Something => 1,
                    Left::Nothing => {
                        *state = None;
                        0
                    }
                    Left::TooMany => {
                        let tally = single.to_tally(&narrow.grouping, self.extent);
                        *held = Held::Groups(tally.map(|it| Box::new((Value::Null, it))), None);
                        self.expire(held, now)
                    }
                }
            }
            Held::Groups(first, rest) => {
                let Some((grouping, _)) = self.group() else { return 0 };
                let stays = |tally: &mut Tally| tally.expire(grouping, self.extent, now);
                first.take_if(|own| !stays(&mut own.1));
                rest.iter_mut().for_each(|rest| rest.retain(|_, tally| stays(tally)));
                rest.take_if(|rest| rest.is_empty());
                first.iter().len() + rest.as_ref().map_or(0, |rest| rest.len())
            }
            Held::Last(spellings) => {
                spellings.retain(|(_, events)| {
                    while events.pop_front_if(|event| has_left(event.time)).is_some() {}
                    !events.is_empty()
                });
                spellings.len()
            }
            Held::Winners(winners) => {
                winners.retain(|_, row| !has_left(row.latest));
                winners.len()
            }
        }
    }

    /// Adds the JSON of a plain list of the last values, if that is the feature and the user has it.
    #[inline]
    pub fn write_list(&self, held: &mut Held, now: i64, out: &mut Vec<u8>) -> bool {
        if self.narrow.as_ref().is_none_or(|narrow| !narrow.is_list) || self.expire(held, now) != 1
        {
            return false;
        }
        let Held::Last(spellings) = held else { return false };
        let (rows, start) = (spellings[0].1.iter().flat_map(|event| &event.rows), out.len());
        let items = rows.clone().map(Row::record).filter(|item| !item.is_null());
        let is_written = rows.clone().next().is_some()
            && serde_json::Serializer::new(&mut *out).collect_seq(items).is_ok()
            && out.len() - start <= MAX_VALUE_BYTES;
        out.truncate(if is_written { out.len() } else { start });
        is_written
    }

    /// Adds the rows of the group that the window feeds, or else its own, as they are at `work.now`.
    #[inline]
    pub fn rows(&self, held: &mut Held, work: &mut Work, rows: &mut Vec<Row>) {
        self.expire(held, work.now);
        match (held, self.group()) {
            (Held::Single(single), Some((_, site))) => {
                let (Some(narrow), Some(single)) = (&self.narrow, single) else { return };
                let mut row =
                    Row::of_event(Position { time: work.now, ..Position::default() }, Value::Null);
                let value = narrow.value(single.result(narrow.function(), work.now));
                if let Some(value) = work.unless_failed(site, &row, value) {
                    row.record = value;
                    rows.push(row);
                }
            }
            (Held::Groups(first, rest), Some((grouping, site))) => {
                let rest = rest.iter().flat_map(|rest| rest.values());
                for tally in first.iter().map(|own| &own.1).chain(rest) {
                    rows.extend(tally.row(grouping, site, work));
                }
            }
            (Held::Last(spellings), group) => {
                let events = spellings.iter().flat_map(|(_, events)| events);
                let members = events.flat_map(|event| &event.rows);
                match group {
                    // A single key is the user, which one spelling has one of.
                    Some((grouping, site)) if grouping.keys.len() <= 1 && spellings.len() == 1 => {
                        let mut all = None;
                        for row in members {
                            let all = all.get_or_insert_with(|| Partial::empty(grouping, row));
                            all.add_row(grouping, row);
                        }
                        rows.extend(all.and_then(|all| all.row(grouping, site, work)));
                    }
                    Some((grouping, site)) => {
                        let mut groups = Partials::default();
                        members.for_each(|row| groups.add(grouping, row, site, work));
                        rows.extend(
                            groups.0.values().filter_map(|it| it.row(grouping, site, work)),
                        );
                    }
                    None => rows.extend(members.cloned()),
                }
            }
            (Held::Winners(winners), _) => rows.extend(winners.values().cloned()),
            (Held::Single(_) | Held::Groups(..), None) => {}
        }
    }
}
