//! The states that the key can be in at one moment of a history.

use std::collections::{BTreeMap, BTreeSet};

use crate::budget::{Budget, Exhausted};
use crate::unknown::Spent;

/// How many sets of unknown writes a state keeps. Each reply that several of them can explain
/// multiplies those sets, and nothing later has to decide between them.
const MAX_SETS: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub key: Option<u64>,
    /// The operations under way that have yet to take effect, by their index in the history.
    pub unplaced: BTreeSet<usize>,
}

/// What becomes of a state with too many sets.
#[derive(Clone, Copy)]
pub enum Approximation {
    /// It keeps the smallest, so a history that still passes is right.
    Strict,
    /// It keeps what they have in common, so a history that still fails is wrong.
    Lenient,
}

/// States, each with the least sets of unknown writes that lead to it.
#[derive(Default)]
pub struct States(BTreeMap<State, Vec<Spent>>);

impl States {
    /// Returns false if the state is already reached with no more than these writes.
    pub fn insert(
        &mut self,
        state: &State,
        spent: &Spent,
        budget: &mut Budget,
    ) -> Result<bool, Exhausted> {
        let sets = self.0.entry(state.clone()).or_default();
        budget.spend(1 + state.unplaced.len() + spent.len() + sets.len())?;
        if sets.iter().any(|known| known.is_subset_of(spent)) {
            return Ok(false);
        }
        sets.retain(|known| !spent.is_subset_of(known));
        sets.push(spent.clone());
        Ok(true)
    }

    /// Returns whether any state had too many sets.
    pub fn limit(&mut self, approximation: Approximation) -> bool {
        let mut was_needed = false;
        for sets in self.0.values_mut().filter(|sets| sets.len() > MAX_SETS) {
            was_needed = true;
            match approximation {
                Approximation::Strict => {
                    sets.sort_by_key(Spent::len);
                    sets.truncate(MAX_SETS);
                }
                Approximation::Lenient => {
                    *sets = Vec::from_iter(sets.drain(..).reduce(Spent::intersection));
                }
            }
        }
        was_needed
    }

    pub fn into_pairs(self) -> Vec<(State, Spent)> {
        let pairs = |(state, sets): (State, Vec<Spent>)| {
            sets.into_iter().map(move |spent| (state.clone(), spent))
        };
        self.0.into_iter().flat_map(pairs).collect()
    }
}
