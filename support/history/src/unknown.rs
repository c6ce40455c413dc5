//! The writes whose outcome is unknown.
//!
//! Such a write stays possible for ever, so nothing is lost by placing it only when a reply
//! cannot be explained without it. Equal writes are interchangeable, so they are only counted.

use std::collections::{BTreeMap, BTreeSet};

use crate::budget::{Budget, Exhausted};
use crate::effect::{Effect, Precondition};
use crate::operation::{Command, Operation, Outcome};

/// The unknown writes that have taken effect, in sorted order.
#[derive(Clone, Debug, Default)]
pub struct Spent(Vec<Command>);

impl Spent {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_subset_of(&self, other: &Self) -> bool {
        let mut others = other.0.iter();
        self.0.iter().all(|write| others.any(|other| other == write))
    }

    pub fn intersection(self, other: Self) -> Self {
        let mut common = Self::default();
        for write in self.0 {
            if common.count(write) < other.count(write) {
                common.0.push(write);
            }
        }
        common
    }

    fn count(&self, write: Command) -> usize {
        self.0.partition_point(|&it| it <= write) - self.0.partition_point(|&it| it < write)
    }

    fn with(&self, write: Command) -> Self {
        let mut writes = self.0.clone();
        writes.insert(writes.partition_point(|&it| it < write), write);
        Self(writes)
    }
}

pub struct UnknownWrites {
    /// How many of each have been called so far.
    called: BTreeMap<Command, usize>,
    /// The values that they store.
    stored: BTreeSet<u64>,
    /// The values that some operation of the history tells from all others.
    observed: BTreeSet<u64>,
    /// The most that unknown increments can add to a value.
    drift: u64,
    /// The value that stands for all those that nobody observes.
    unobserved: Option<u64>,
}

/// The last writes of a sequence that is being built backwards.
struct Suffix {
    /// What must hold before them.
    needs: Precondition,
    latest_first: Vec<Command>,
    spent: Spent,
}

impl UnknownWrites {
    pub fn new(history: &[Operation]) -> Self {
        let (mut observed, mut drift) = (BTreeSet::new(), 0u64);
        for operation in history {
            match (operation.outcome, operation.command) {
                (Outcome::Unknown, Command::Incr(by)) => drift = drift.saturating_add(by),
                (Outcome::Unknown, Command::Cas { expected, .. }) => observed.extend([expected]),
                _ => observed.extend(Effect::of(operation).and_then(|it| it.needs.value())),
            }
        }
        Self { called: BTreeMap::new(), stored: BTreeSet::new(), observed, drift, unobserved: None }
    }

    pub fn call(&mut self, command: Command) {
        let write = match command {
            Command::Get | Command::Incr(0) => return,
            Command::Set(new) => Command::Set(self.representative(new)),
            Command::Add(new) => Command::Add(self.representative(new)),
            Command::Cas { expected, new } => {
                Command::Cas { expected, new: self.representative(new) }
            }
            Command::Delete | Command::Incr(_) => command,
        };
        if let Command::Set(new) | Command::Add(new) | Command::Cas { new, .. } = write {
            self.stored.insert(new);
        }
        *self.called.entry(write).or_default() += 1;
    }

    /// Makes writes equal if no reply can tell their values apart. Otherwise each reply that only
    /// proves that the key exists would multiply the states by the number of such writes.
    fn representative(&mut self, value: u64) -> u64 {
        let next = self.observed.range(value..).next().or(self.observed.first());
        if next.is_some_and(|next| next.wrapping_sub(value) <= self.drift) {
            return value;
        }
        *self.unobserved.get_or_insert(value)
    }

    /// Returns false if increments can make `value` neither of the key nor of a stored value.
    fn can_reach(&self, value: u64, key: Option<u64>) -> bool {
        let below = self.stored.range(..=value).next_back().or(self.stored.last());
        below.into_iter().chain(&key).any(|&start| value.wrapping_sub(start) <= self.drift)
    }

    /// Returns each way in which the writes that are left can make `needs` hold: what the key
    /// then holds, and what has been spent. It spends nothing if `needs` holds already.
    pub fn ways_to(
        &self,
        needs: Precondition,
        key: Option<u64>,
        spent: &Spent,
        budget: &mut Budget,
    ) -> Result<Vec<(Option<u64>, Spent)>, Exhausted> {
        let mut ways = Vec::new();
        let mut suffixes = vec![Suffix { needs, latest_first: Vec::new(), spent: spent.clone() }];
        while let Some(Suffix { needs, latest_first, spent }) = suffixes.pop() {
            if needs.holds(key) {
                let mut key = key;
                for write in latest_first.iter().rev() {
                    write.apply(&mut key);
                }
                ways.push((key, spent));
                continue;
            }
            if matches!(needs, Precondition::Is(value) if !self.can_reach(value, key)) {
                continue;
            }
            budget.spend(self.called.len())?;
            for (&write, &called) in &self.called {
                let Some(before) = precondition(write, needs) else { continue };
                // Increments commute, so one order of them is enough. The last write of all is
                // exempt, as it may be there to leave a value and not to reach one.
                let is_reordering = matches!(
                    (write, &latest_first[..]),
                    (Command::Incr(by), &[_, .., Command::Incr(next)]) if by < next
                );
                if !is_reordering && spent.count(write) < called {
                    budget.spend(1 + spent.len())?;
                    let latest_first = [&latest_first[..], &[write]].concat();
                    suffixes.push(Suffix { needs: before, latest_first, spent: spent.with(write) });
                }
            }
        }
        Ok(ways)
    }
}

/// Returns what must hold before `write` for it to be what makes `goal` hold.
fn precondition(write: Command, goal: Precondition) -> Option<Precondition> {
    match (write, goal) {
        (Command::Set(new), _) if goal.holds(Some(new)) => Some(Precondition::Anything),
        (Command::Add(new), _) if goal.holds(Some(new)) => Some(Precondition::Absent),
        (Command::Delete, Precondition::Absent) => Some(Precondition::Anything),
        (Command::Incr(by), Precondition::Is(sum)) => Some(Precondition::Is(sum.wrapping_sub(by))),
        (Command::Incr(_), Precondition::IsNot(old)) => Some(Precondition::Is(old)),
        (Command::Cas { expected, new }, _)
            if goal.holds(Some(new)) && !goal.holds(Some(expected)) =>
        {
            Some(Precondition::Is(expected))
        }
        _ => None,
    }
}
