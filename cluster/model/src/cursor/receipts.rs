//! Which delivery of a finished message was the one that counted.
//!
//! Exactly-once delivery must confirm an acknowledgement that is sent twice, and refuse one from
//! any other delivery. Nearly every message ends with its first, so only the others are noted.

use serde::{Deserialize, Serialize};

const MAX_RUNS: usize = 256;
/// The longest ack deadline.
const KEEP_MS: u64 = 600_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipts {
    /// The oldest run comes first.
    runs: Vec<Run>,
    /// Nothing is known of an offset up to here that no run holds.
    forgotten: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Run {
    first: u64,
    last: u64,
    /// `None` for messages that ended without an acknowledgement.
    delivery: Option<u32>,
    noted_ms: u64,
}

impl Receipts {
    pub fn note(&mut self, offset: u64, delivery: Option<u32>, now_ms: u64) {
        match self.runs.last_mut() {
            _ if delivery == Some(1) && offset > self.forgotten => {}
            Some(run) if run.last + 1 == offset && run.delivery == delivery => {
                (run.last, run.noted_ms) = (offset, now_ms);
            }
            _ => self.runs.push(Run { first: offset, last: offset, delivery, noted_ms: now_ms }),
        }
    }

    pub fn forget_old(&mut self, now_ms: u64) {
        let aged = self.runs.iter().take_while(|run| run.noted_ms + KEEP_MS < now_ms).count();
        let gone = self.runs.drain(..aged.max(self.runs.len().saturating_sub(MAX_RUNS)));
        self.forgotten = gone.fold(self.forgotten, |highest, run| highest.max(run.last));
    }

    /// Returns the delivery that acknowledged a message which is no longer pending.
    pub fn acknowledged_by(&self, offset: u64) -> Option<u32> {
        match self.runs.iter().find(|run| (run.first..=run.last).contains(&offset)) {
            Some(run) => run.delivery,
            None => (offset > self.forgotten).then_some(1),
        }
    }
}
