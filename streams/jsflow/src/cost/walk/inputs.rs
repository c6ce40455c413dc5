//! How many records an input has at a firing, and how many of them are new.

use super::{Rows, Walk, best_of};
use crate::cost::constants::*;
use crate::cost::operator::Basis;
use crate::plan::{Extent, Input, InputKind, Window};
use crate::value::Projection;

impl Walk<'_> {
    fn rate(&self, input: usize) -> (f64, Basis) {
        let measured = self.measures.traffic.get(input).copied().flatten();
        let hinted = self.task.sites[self.task.inputs[input].site].hints.amount;
        best_of(measured.map(|it| it.events_per_second), hinted, EVENTS_PER_SECOND)
    }

    pub(super) fn period_of(&self, input: usize) -> Option<f64> {
        let between_events = 1.0 / self.rate(input).0.max(f64::EPSILON);
        match self.task.inputs[input].window() {
            Some(Window::Counting(hopping)) => Some(hopping.interval as f64 * between_events),
            Some(Window::Rolling { .. } | Window::Lookback { .. } | Window::Session { .. }) => {
                Some(between_events)
            }
            _ => self.task.inputs[input].interval_ms().map(|ms| ms as f64 / 1000.0),
        }
    }

    pub(super) fn input(&mut self, index: usize, depth: usize) -> Rows {
        let Input { kind, projection, site, .. } = &self.task.inputs[index];
        let (meter, hints) = (self.meter(*site), self.task.sites[*site].hints);
        let measured = self.measures.traffic.get(index).copied().flatten();
        let json_bytes =
            measured.map(|it| it.event_bytes).or(hints.record_bytes).unwrap_or(EVENT_BYTES);
        let bytes = meter.record_bytes().unwrap_or(match projection {
            Projection::Fields(names) if matches!(kind, InputKind::Topic(..)) => {
                16.0 + names.len() as f64 * FIELD_BYTES + json_bytes / 4.0
            }
            _ => 3.0 * json_bytes,
        });
        let InputKind::Topic(_, window) = kind else {
            let measured = meter.has_counted().then_some(meter.given as f64);
            let (count, basis) = best_of(measured, hints.amount, STORED_RECORDS);
            let rows = Rows { count, fresh: 0.0, bytes, is_held: true };
            self.idle_bytes += count * bytes;
            let own = self.add(*site, depth, rows, STEP_NS, rows);
            (own.figure, own.stream.memory) = (Some(("records", count, basis)), count * bytes);
            return rows;
        };
        let (rate, basis) = self.rate(index);
        let count = match *window {
            Window::Hopping(it) => rate * it.range as f64 / 1000.0,
            Window::Counting(it) => it.range as f64,
            Window::Rolling { extent, last: None } => {
                rate * extent.range_ms.unwrap_or(FOREVER_MS) as f64 / 1000.0
            }
            Window::Rolling { extent: Extent { range_ms, .. }, ref last } => {
                let most = last
                    .as_ref()
                    .filter(|(_, key)| key.is_none())
                    .map_or(f64::MAX, |it| it.0 as f64);
                let by_time = rate * range_ms.unwrap_or(FOREVER_MS) as f64 / 1000.0;
                if range_ms.is_none() && most < f64::MAX { most } else { most.min(by_time) }
            }
            Window::Lookback { range_ms } => (rate * range_ms as f64 / 1000.0).max(1.0),
            Window::Session { gap_ms, .. } => rate * gap_ms as f64 / 1000.0 * GAPS_PER_SESSION,
        };
        // Worked out from the range, so that a tumbling window comes to exactly 1.
        let fresh = match *window {
            Window::Hopping(it) => self.period * 1000.0 / it.range as f64,
            _ => rate * self.period / count.max(1.0),
        };
        let fresh = if fresh > 0.999 { 1.0 } else { fresh };
        let rows = Rows { count, fresh, bytes, is_held: false };
        let own = self.add(*site, depth, rows, DECODE_NS + DECODE_NS_PER_BYTE * json_bytes, rows);
        own.figure = Some(("rate", rate, basis));
        own.batch.transfer_ns = count * (READ_NS + READ_NS_PER_BYTE * json_bytes);
        own.stream.transfer_ns = own.batch.transfer_ns * fresh;
        rows
    }
}
