//! Joins what several publishers send to one partition, as the backend's cost is by the append.

use std::collections::BTreeMap;
use std::ops::Range;

use roost_backend::{Append, Appended};

/// Where an append's events went: into which of the joined ones, and to which positions.
pub struct Portion(usize, Range<usize>);

/// Returns a portion for each of the given appends. A partition's events keep their order.
pub fn join(appends: impl Iterator<Item = Append>) -> (Vec<Append>, Vec<Portion>) {
    let (mut joined, mut latest) = (Vec::<Append>::new(), BTreeMap::new());
    let portions = appends.map(|append| {
        let at = latest.entry(append.claim.slot).or_insert(joined.len());
        let count = append.events.len();
        match joined.get_mut(*at).filter(|earlier| has_same_terms(earlier, &append)) {
            Some(earlier) => earlier.events.extend(&append.events),
            None => {
                *at = joined.len();
                joined.push(append);
            }
        }
        let end = joined[*at].events.len();
        Portion(*at, end - count..end)
    });
    let portions = portions.collect();
    (joined, portions)
}

fn has_same_terms(a: &Append, b: &Append) -> bool {
    let Append { topic, claim, events: _, caused_ms, shard_cap_bytes } = a;
    (topic, claim, caused_ms, shard_cap_bytes)
        == (&b.topic, &b.claim, &b.caused_ms, &b.shard_cap_bytes)
}

impl Portion {
    pub fn of(self, answers: &[Appended]) -> Appended {
        match &answers[self.0] {
            Appended::Done { head, outcomes } => {
                Appended::Done { head: *head, outcomes: outcomes[self.1].into() }
            }
            refusal => refusal.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use roost_model::wire::AppendResult;
    use roost_model::{Claim, Event, Packed, Slot, TopicName};

    use super::*;

    #[test]
    fn only_neighbours_on_the_same_terms_are_joined_and_each_gets_its_own_fates() {
        let append = |(topic, slot, events): (&str, u16, usize)| {
            let events = Packed::of(&vec![Event::own("{}".into(), None, None, 0); events]);
            let claim = Claim { slot: Slot(slot), epoch: 1 };
            Append::new(TopicName::parse(topic).unwrap(), claim, events)
        };
        let given = [("a", 0, 1), ("a", 1, 1), ("a", 0, 2), ("b", 0, 1), ("a", 0, 1)];
        let (joined, portions) = join(given.into_iter().map(append));
        assert_eq!(joined, [("a", 0, 3), ("a", 1, 1), ("b", 0, 1), ("a", 0, 1)].map(append));

        let done = |offsets: &[u64]| Appended::Done {
            head: 9,
            outcomes: offsets.iter().map(|&it| AppendResult::Appended(it)).collect(),
        };
        let answers = [done(&[1, 2, 3]), Appended::Fenced, Appended::Full, done(&[4])];
        let own = Vec::from_iter(portions.into_iter().map(|portion| portion.of(&answers)));
        assert_eq!(own, [done(&[1]), Appended::Fenced, done(&[2, 3]), Appended::Full, done(&[4])]);
    }
}
