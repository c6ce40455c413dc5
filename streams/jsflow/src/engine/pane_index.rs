//! Where one input's events are in the log, pane by pane. This is all that batch keeps of them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::batch::{Offsets, Selection, Unreported};
use crate::cost::TrafficMeter;
use crate::operators::Failure;
use crate::plan::{Hopping, Input, Window, multiple_after};
use crate::services::Entry;

struct Pane {
    end: i64,
    after: Offsets,
    through: Offsets,
    /// Its events' failures have been reported, so a further event's must be as it arrives.
    is_reported: bool,
    /// The failures that a replay as stream holds back, as batch finds them only when the pane fires.
    held_back: Vec<Failure>,
}

pub(super) struct PaneIndex {
    /// The input's window, or `None` if it has no panes.
    pub hopping: Option<Hopping>,
    pub is_by_count: bool,
    heads: Offsets,
    /// The heads at the last firing of a replay.
    fired: Offsets,
    /// The events so far, trimmed ones included.
    pub count: i64,
    /// The panes, by their start.
    panes: BTreeMap<i64, Pane>,
    pub meter: TrafficMeter,
}

impl PaneIndex {
    pub fn new(input: &Input) -> Self {
        Self {
            hopping: input.window().and_then(Window::hopping),
            is_by_count: matches!(input.window(), Some(Window::Counting(_))),
            heads: Offsets::default(),
            fired: Offsets::default(),
            count: 0,
            panes: BTreeMap::new(),
            meter: TrafficMeter::new(input.window()),
        }
    }

    #[inline]
    pub fn move_to(&mut self, partition: u16, offset: u64) {
        self.count += offset.saturating_sub(self.heads.at(partition)) as i64;
        self.heads.set(partition, offset);
    }

    /// Moves past an event. Call it last for each one, whether a pane took it or not.
    #[inline]
    pub fn pass(&mut self, entry: &Entry) {
        self.move_to(entry.partition, entry.offset);
        self.meter.note(entry.received_ms, 1, entry.json.len() as u64);
    }

    /// Returns whether the pane is new, and whether its failures count as reported.
    #[inline]
    pub fn add(&mut self, pane: Range<i64>, entry: &Entry, is_reported: bool) -> (bool, bool) {
        let mut is_new = false;
        let own = self.panes.entry(pane.start).or_insert_with(|| {
            is_new = true;
            let mut after = self.heads.clone();
            after.set(entry.partition, entry.offset.saturating_sub(1));
            let through = after.clone();
            Pane { end: pane.end, after, through, is_reported, held_back: Vec::new() }
        });
        own.through.set(entry.partition, entry.offset);
        (is_new, own.is_reported)
    }

    /// The panes of the last window that has closed by `now`.
    pub fn window(&self, now: i64) -> Option<Range<i64>> {
        Some(self.hopping?.at(if self.is_by_count { self.count } else { now }))
    }

    pub fn holds_events(&self, now: i64) -> bool {
        self.window(now).is_some_and(|window| self.panes.range(window).next().is_some())
    }

    /// When a pane next enters or leaves: a time, or for a window by count, a count.
    pub fn next_change(&self, now: i64) -> Option<i64> {
        let (hopping, window) = self.hopping.zip(self.window(now))?;
        let leaves =
            self.panes.range(window.clone()).next().map(|(start, _)| hopping.leaves(*start));
        let enters = self.panes.range(window.end..).next().map(|(start, _)| hopping.enters(*start));
        leaves.into_iter().chain(enters).min()
    }

    /// Pretends that events came until the next window closes, if that holds a real one.
    pub fn skip_to_next_count(&mut self) -> Option<i64> {
        let hopping = self.hopping.filter(|_| self.is_by_count)?;
        let next = multiple_after(self.count, hopping.interval);
        self.panes.range(hopping.at(next)).next()?;
        self.count = next;
        Some(next)
    }

    /// Forgets the panes that no window from `time` on holds.
    pub fn forget_before(&mut self, time: i64) {
        let Some(window) = self.window(time) else { return };
        while let Some(oldest) = self.panes.first_entry().filter(|it| *it.key() < window.start) {
            oldest.remove();
        }
    }

    /// The starts of the panes from `start` on.
    pub fn panes_from(&self, start: i64) -> Vec<i64> {
        self.panes.range(start..).map(|(start, _)| *start).collect()
    }

    pub fn select(&self, range: Range<i64>) -> Selection {
        let panes = || self.panes.range(range.clone());
        let extreme = |side: fn(&Pane) -> &Offsets, pick| {
            let all_offsets = panes().map(|(_, pane)| side(pane).clone());
            all_offsets.reduce(|all, own| all.combined(&own, pick)).unwrap_or_default()
        };
        let (after, through) =
            (extreme(|it| &it.after, u64::min), extreme(|it| &it.through, u64::max));
        let mut unreported = panes().filter(|(_, pane)| !pane.is_reported);
        let unreported = match self.is_by_count {
            true => Unreported::After(
                unreported.next().map_or(&through, |(_, pane)| &pane.after).clone(),
            ),
            false => Unreported::Times(unreported.map(|(start, pane)| *start..pane.end).collect()),
        };
        let end = panes().next_back().map_or(range.start, |(_, pane)| pane.end);
        let times = (!self.is_by_count).then_some(range.start..end);
        Selection { after, through, times, unreported }
    }

    /// Notes a firing in a replay.
    pub fn note_firing(&mut self) {
        self.fired.clone_from(&self.heads);
    }

    /// Leaves out the events that came after the firing last noted.
    pub fn as_last_fired(&self, selection: Selection) -> Selection {
        Selection { through: selection.through.combined(&self.fired, u64::min), ..selection }
    }

    pub fn hold_back(&mut self, start: i64, failures: Vec<Failure>) {
        if let Some(pane) = self.panes.get_mut(&start) {
            pane.held_back.extend(failures);
        }
    }

    /// The failures held back for the panes that had not fired before `time`.
    pub fn release(&mut self, time: i64) -> Vec<Failure> {
        let fired_until = self.window(time.saturating_sub(1)).map_or(i64::MAX, |window| window.end);
        let all =
            self.panes.iter_mut().map(|(start, it)| (start, std::mem::take(&mut it.held_back)));
        all.filter(|(start, _)| **start >= fired_until).flat_map(|(_, failures)| failures).collect()
    }

    pub fn set_reported(&mut self, range: Range<i64>) {
        self.panes.range_mut(range).for_each(|(_, pane)| pane.is_reported = true);
    }
}
