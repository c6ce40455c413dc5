//! What one subscription has delivered, and which of its promises that breaks. No IO.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;

/// One delivery of the event `number`, which belongs to the user `number % users`.
#[derive(Clone)]
pub struct Delivery {
    pub number: usize,
    pub message_id: String,
    pub ack_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Violation {
    Lost,
    NeverPublished,
    /// An event came under two message ids.
    StoredTwice,
    /// An event came before its user's previous one was acknowledged, and not behind it in a batch.
    OutOfOrder,
    ReturnedAfterItsAck,
    TwoDeliveriesConfirmed,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// This and the next are digests of ids, and 0 stands for none.
    message_id: u64,
    confirmed_ack_id: u64,
    last_batch: u64,
    is_handled: bool,
}

pub struct Checker {
    entries: Vec<Entry>,
    users: usize,
    is_exactly_once: bool,
    batches: u64,
    pub handled: usize,
    redelivered: u64,
    breaches: BTreeMap<Violation, u64>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    handled: usize,
    redelivered: u64,
    pub breaches: BTreeMap<Violation, u64>,
}

fn digest(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish().max(1)
}

impl Checker {
    pub fn new(events: usize, users: usize, is_exactly_once: bool) -> Self {
        let (entries, breaches) = (vec![Entry::default(); events], BTreeMap::new());
        Self { entries, users, is_exactly_once, batches: 0, handled: 0, redelivered: 0, breaches }
    }

    /// Checks a batch. It `is_stale` if it outlasted its lease, so others may have had it since.
    pub fn received(&mut self, batch: &[Delivery], is_stale: bool) {
        self.batches += 1;
        for Delivery { number, message_id, .. } in batch {
            let Some(&entry) = self.entries.get(*number) else {
                self.record(Violation::NeverPublished, true);
                continue;
            };
            let previous = number.checked_sub(self.users).map(|number| self.entries[number]);
            let is_early =
                previous.is_some_and(|it| !it.is_handled && it.last_batch != self.batches);
            self.record(Violation::OutOfOrder, is_early);
            self.record(Violation::ReturnedAfterItsAck, entry.confirmed_ack_id != 0 && !is_stale);
            self.record(
                Violation::StoredTwice,
                ![0, digest(message_id)].contains(&entry.message_id),
            );
            self.redelivered += u64::from(entry.message_id != 0);
            self.entries[*number] =
                Entry { message_id: digest(message_id), last_batch: self.batches, ..entry };
        }
    }

    /// Marks a batch as handled. Call it before the acknowledgement is sent.
    pub fn handled(&mut self, batch: &[Delivery]) {
        for delivery in batch {
            if let Some(entry) = self.entries.get_mut(delivery.number) {
                self.handled += usize::from(!std::mem::replace(&mut entry.is_handled, true));
            }
        }
    }

    /// Records that Roost confirmed a delivery's acknowledgement.
    pub fn confirmed(&mut self, Delivery { number, ack_id, .. }: &Delivery) {
        if let Some(entry) = self.entries.get_mut(*number).filter(|_| self.is_exactly_once) {
            let before = std::mem::replace(&mut entry.confirmed_ack_id, digest(ack_id));
            self.record(Violation::TwoDeliveriesConfirmed, ![0, digest(ack_id)].contains(&before));
        }
    }

    fn record(&mut self, violation: Violation, has_happened: bool) {
        if has_happened {
            *self.breaches.entry(violation).or_default() += 1;
        }
    }

    /// Sums the run up at its end, when each event that is not yet handled counts as lost.
    pub fn summary(&self) -> Summary {
        let (mut breaches, lost) = (self.breaches.clone(), self.entries.len() - self.handled);
        breaches.extend((lost > 0).then_some((Violation::Lost, lost as u64)));
        Summary { handled: self.handled, redelivered: self.redelivered, breaches }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delivery(number: usize, attempt: u32) -> Delivery {
        Delivery { number, message_id: number.to_string(), ack_id: format!("{number}-{attempt}") }
    }

    fn consume(checker: &mut Checker, batch: &[Delivery]) {
        checker.received(batch, false);
        checker.handled(batch);
        batch.iter().for_each(|delivery| checker.confirmed(delivery));
    }

    /// Two users have two events each. `plant` runs before all four are consumed in order.
    fn breaches(is_exactly_once: bool, plant: impl FnOnce(&mut Checker)) -> Vec<Violation> {
        let mut checker = Checker::new(4, 2, is_exactly_once);
        plant(&mut checker);
        consume(&mut checker, &[0, 1, 2, 3].map(|number| delivery(number, 2)));
        checker.summary().breaches.into_keys().collect()
    }

    #[test]
    fn redelivery_of_what_was_not_confirmed_breaks_nothing() {
        assert_eq!(breaches(true, |it| it.received(&[delivery(0, 1), delivery(2, 1)], false)), []);
        assert_eq!(breaches(false, |it| consume(it, &[delivery(0, 1)])), []);
    }

    #[test]
    fn each_planted_fault_is_caught() {
        let twin = Delivery { message_id: "other".into(), ..delivery(0, 1) };
        assert_eq!(breaches(true, |it| it.received(&[twin], false)), [Violation::StoredTwice]);
        assert_eq!(
            breaches(true, |it| consume(it, &[delivery(4, 1)])),
            [Violation::NeverPublished]
        );
        let swapped = [delivery(2, 1), delivery(0, 1)];
        assert_eq!(breaches(false, |it| it.received(&swapped, false)), [Violation::OutOfOrder]);
        let overtake = |it: &mut Checker| {
            [0, 2].into_iter().for_each(|n| it.received(&[delivery(n, 1)], false))
        };
        assert_eq!(breaches(false, overtake), [Violation::OutOfOrder]);
        assert_eq!(
            breaches(true, |it| consume(it, &[delivery(0, 1)])),
            [Violation::ReturnedAfterItsAck, Violation::TwoDeliveriesConfirmed]
        );

        let mut checker = Checker::new(3, 3, false);
        consume(&mut checker, &[delivery(1, 1)]);
        assert_eq!(checker.summary().breaches, [(Violation::Lost, 2)].into());
    }
}
