//! Reads a window's events from the log, in pieces that threads share.

use std::io;
use std::ops::{Range, RangeInclusive};

use super::Batch;
use crate::codec::{Reader, Writer};
use crate::operators::{Work, take_event, through_steps};
use crate::plan::{Flow, Input, Source};
use crate::row::Row;
use crate::services::{Entry, Log, read_log};

const EVENTS_PER_PIECE: u64 = 4096;

/// The last offset so far in each partition of a topic.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offsets(Vec<u64>);

impl Offsets {
    pub fn at(&self, partition: u16) -> u64 {
        self.0.get(usize::from(partition)).copied().unwrap_or(0)
    }

    #[inline]
    pub fn set(&mut self, partition: u16, offset: u64) {
        let index = usize::from(partition);
        if index >= self.0.len() {
            self.0.resize(index + 1, 0);
        }
        self.0[index] = offset;
    }

    /// Writes each as its difference from `base`'s.
    pub fn write(&self, base: &Self, out: &mut Writer) {
        out.list(self.0.iter().enumerate(), |out, (partition, offset)| {
            out.int(offset.wrapping_sub(base.at(partition as u16)) as i64);
        });
    }

    pub fn read(base: &Self, from: &mut Reader) -> Option<Self> {
        let mut partitions = 0..=u16::MAX;
        from.list(|from| Some(base.at(partitions.next()?).wrapping_add_signed(from.int()?)))
            .map(Self)
    }

    /// In each partition, the offset that `pick` makes of the two.
    pub fn combined(&self, other: &Self, pick: fn(u64, u64) -> u64) -> Self {
        let partitions = 0..self.0.len().max(other.0.len()) as u16;
        Self(partitions.map(|partition| pick(self.at(partition), other.at(partition))).collect())
    }
}

/// Where a window's events are.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub after: Offsets,
    pub through: Offsets,
    /// The window's times, or `None` for a window by count.
    pub times: Option<Range<i64>>,
    pub unreported: Unreported,
}

/// The events whose failures are still to be reported. An event is in many firings, and counts once.
#[derive(Clone, Debug)]
pub(crate) enum Unreported {
    /// The time ranges of the unreported panes, in order.
    Times(Vec<Range<i64>>),
    After(Offsets),
}

impl Unreported {
    pub fn holds(&self, entry: &Entry) -> bool {
        match self {
            Self::After(offsets) => entry.offset > offsets.at(entry.partition),
            Self::Times(panes) => {
                let next = panes.get(panes.partition_point(|pane| pane.end <= entry.time_ms));
                next.is_some_and(|pane| pane.contains(&entry.time_ms))
            }
        }
    }
}

pub(super) struct Piece<'p> {
    selection: &'p Selection,
    input: &'p Input,
    flow: &'p Flow,
    log: &'p dyn Log,
    partition: u16,
    offsets: RangeInclusive<u64>,
}

impl Piece<'_> {
    pub fn each_row(self, work: &mut Work, mut take: impl FnMut(Row, &mut Work)) -> io::Result<()> {
        let Some(topic) = self.input.topic() else { return Ok(()) };
        read_log(self.log, topic, self.partition, self.offsets, |entry| {
            if !self.selection.holds(&entry) {
                return;
            }
            let before = work.failures.len();
            if let Some(row) = take_event(self.input, &entry, work) {
                through_steps(&self.flow.steps, row, work, &mut take);
            }
            if work.failures.len() > before {
                match self.selection.unreported.holds(&entry) {
                    true => work.blame_event(before, &entry),
                    false => work.failures.truncate(before),
                }
            }
        })
    }
}

impl Selection {
    pub fn holds(&self, entry: &Entry) -> bool {
        self.times.as_ref().is_none_or(|times| times.contains(&entry.time_ms) && !entry.is_early())
    }

    /// Each piece's partition and offsets.
    pub fn pieces(&self) -> impl Iterator<Item = (u16, RangeInclusive<u64>)> {
        (0..).zip(&self.through.0).flat_map(|(partition, &last)| {
            let starts = (self.after.at(partition) + 1..=last).step_by(EVENTS_PER_PIECE as usize);
            starts.map(move |start| (partition, start..=last.min(start + EVENTS_PER_PIECE - 1)))
        })
    }

    /// `flow` starts at this selection's input. `read` also gets its thread's number.
    pub(super) fn scan<T: Send>(
        &self,
        batch: &Batch,
        flow: &Flow,
        work: &mut Work,
        read: impl Fn(Piece, &mut Work, usize) -> io::Result<T> + Sync,
    ) -> io::Result<Vec<T>> {
        let Source::Input(input) = flow.source else { return Ok(Vec::new()) };
        let (input, log) = (&batch.task.inputs[input], batch.services.log);
        let results =
            batch.services.threads.map(self.pieces().collect(), |(partition, offsets), thread| {
                let (piece, mut own) =
                    (Piece { selection: self, input, flow, log, partition, offsets }, work.fork());
                read(piece, &mut own, thread).map(|result| (result, own))
            });
        let results = results.into_iter().map(|result| {
            let (result, own) = result?;
            work.absorb(own);
            Ok(result)
        });
        results.collect()
    }
}
