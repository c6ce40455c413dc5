//! Checks one key of the app. Each value is written once, so a read names the write that it saw.

use std::collections::VecDeque;

use super::history::{Check, Guarantee, Judgement, Outcome, Violation};

/// How many past writes of each kind are kept to explain a wrong value, or to count a loss.
const REMEMBERED: usize = 1024;

/// A key's value, or `None` if the key is absent.
type Value = Option<u64>;

#[derive(Default)]
pub struct Register {
    /// The last value acknowledged or seen.
    current: Value,
    highest_sent: Value,
    /// Unknown writes that have not shown, each with the node that passed it to the app.
    pending: Vec<(Value, Option<String>)>,
    acknowledged: VecDeque<Value>,
    /// Values that must never show, and the check that each would break.
    forbidden: VecDeque<(u64, Check)>,
}

fn remember<T>(past: &mut VecDeque<T>, item: T) {
    if past.len() == REMEMBERED {
        past.pop_front();
    }
    past.push_back(item);
}

impl Register {
    pub fn swap(&mut self, value: Value, outcome: &Outcome, guarantee: Guarantee) -> Judgement {
        let judgement = self.read(outcome, guarantee);
        self.highest_sent = self.highest_sent.max(value);
        match outcome {
            Outcome::Ok { node, .. } => {
                self.current = value;
                remember(&mut self.acknowledged, value);
                if !guarantee.may_lose {
                    self.fence_out_all_but(node);
                }
            }
            Outcome::Refused => self.forbid(value, Check::NoAppliedRefusal),
            Outcome::Unknown { reached } => {
                self.pending.push((value, reached.clone().filter(|_| !guarantee.may_lose)));
            }
        }
        judgement
    }

    /// What an earlier owner had admitted must not land on top of a write that `owner` took.
    fn fence_out_all_but(&mut self, owner: &str) {
        for (value, reached) in std::mem::take(&mut self.pending) {
            if reached.as_ref().is_some_and(|node| node != owner) {
                self.forbid(value, Check::NoStaleOverwrite);
            } else {
                self.pending.push((value, reached));
            }
        }
    }

    fn forbid(&mut self, value: Value, check: Check) {
        if let Some(value) = value {
            remember(&mut self.forbidden, (value, check));
        }
    }

    pub fn read(&mut self, outcome: &Outcome, guarantee: Guarantee) -> Judgement {
        let &Outcome::Ok { seen, .. } = outcome else { return Ok(0) };
        let expected = std::mem::replace(&mut self.current, seen);
        if seen == expected {
            return Ok(0);
        }
        // Of several unknown deletes, use up the one that could land the least late.
        let candidates = self.pending.iter().enumerate().filter(|(_, (value, _))| *value == seen);
        if let Some((index, _)) = candidates.max_by_key(|(_, (_, reached))| reached.is_some()) {
            self.pending.swap_remove(index);
            return Ok(0);
        }
        let forbidden = self.forbidden.iter().find(|(value, _)| Some(*value) == seen);
        let check = match forbidden {
            Some(&(_, check)) => check,
            // Only a first try that was refused, and so sent again, can have written it already.
            None if seen > self.highest_sent => Check::NoAppliedRefusal,
            None if guarantee.may_lose => return Ok(self.forget_writes_after(seen)),
            None if self.acknowledged.back().copied().flatten() != expected => {
                Check::MonotonicReads
            }
            None if expected.is_none() => Check::NoRevivedDelete,
            None => guarantee.missing_write(),
        };
        let show = |value: Value| value.map_or("nothing".into(), |value| value.to_string());
        let detail = format!("the key holds {}, not {}", show(seen), show(expected));
        Err(Violation { check, detail })
    }

    fn forget_writes_after(&mut self, survivor: Value) -> u64 {
        let is_kept = |&value: &Value| value == survivor || (value.is_some() && value < survivor);
        let kept = self.acknowledged.iter().rposition(is_kept).map_or(0, |index| index + 1);
        self.acknowledged.drain(kept..).count() as u64
    }
}
