//! Where one input's events are in the log, pane by pane. This is all that batch keeps of them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::batch::{Offsets, Selection, Unreported};
use crate::codec::{Reader, Writer};
use crate::cost::TrafficMeter;
use crate::plan::{Hopping, Input, Window, multiple_after};
use crate::services::Entry;

struct Pane {
    end: i64,
    after: Offsets,
    through: Offsets,
    /// Its events' failures have been reported, so a further event's must be as it arrives.
    is_reported: bool,
}

pub(super) struct PaneIndex {
    /// The input's window, or `None` if it has no panes.
    pub hopping: Option<Hopping>,
    pub is_by_count: bool,
    heads: Offsets,
    /// The heads at the last firing.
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
        // A backfill says how busy its own time was, and nothing about the present.
        let is_by_arrival = self.is_by_count || entry.time_ms > entry.received_ms;
        let time = if is_by_arrival { entry.received_ms } else { entry.time_ms };
        self.meter.note(time, 1, entry.json.len() as u64);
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
            Pane { end: pane.end, after, through, is_reported }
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

    pub fn note_firing(&mut self) {
        self.fired.clone_from(&self.heads);
    }

    /// Leaves out the events that came after the firing last noted.
    pub fn as_last_fired(&self, selection: Selection) -> Selection {
        Selection { through: selection.through.combined(&self.fired, u64::min), ..selection }
    }

    /// The offset before the first event of a partition that a pane holds.
    pub fn oldest(&self, partition: u16) -> Option<u64> {
        let own = self.panes.values().map(|it| (it.after.at(partition), it.through.at(partition)));
        own.filter(|(after, through)| after < through).map(|(after, _)| after).min()
    }

    pub fn write(&self, out: &mut Writer) {
        if self.hopping.is_none() {
            return;
        }
        out.int(self.count);
        self.heads.write(&Offsets::default(), out);
        self.fired.write(&self.heads, out);
        let mut base = &self.heads;
        out.list(&self.panes, |out, (start, Pane { end, after, through, is_reported })| {
            out.int(*start);
            out.int(end - start);
            after.write(std::mem::replace(&mut base, through), out);
            through.write(after, out);
            out.byte(u8::from(*is_reported));
        });
    }

    pub fn read(&mut self, from: &mut Reader) -> Option<()> {
        if self.hopping.is_none() {
            return Some(());
        }
        (self.count, self.heads) = (from.int()?, Offsets::read(&Offsets::default(), from)?);
        self.fired = Offsets::read(&self.heads, from)?;
        let mut base = self.heads.clone();
        self.panes = from.list(|from| {
            let start = from.int()?;
            let (end, after) = (start.checked_add(from.int()?)?, Offsets::read(&base, from)?);
            base = Offsets::read(&after, from)?;
            let (through, is_reported) = (base.clone(), from.byte()? != 0);
            Some((start, Pane { end, after, through, is_reported }))
        })?;
        Some(())
    }

    pub fn set_reported(&mut self, range: Range<i64>) {
        self.panes.range_mut(range).for_each(|(_, pane)| pane.is_reported = true);
    }
}
