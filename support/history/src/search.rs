//! Walks through the calls and returns in time order, with every state that the key can be in.
//!
//! A write is placed as late as it can be: when it returns, or when another operation that returns
//! may have come after it. A read is placed as soon as the key fits it. So the states differ only
//! in the writes that are under way, and a long history costs no more for each operation.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::Error;
use crate::budget::{Budget, Exhausted};
use crate::effect::{Change, Effect};
use crate::excerpt::Excerpt;
use crate::operation::{Operation, Outcome};
use crate::states::{Approximation, State, States};
use crate::unknown::{Spent, UnknownWrites};

/// A call sorts before a return of the same instant, which makes the two concurrent.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Call,
    Return,
}

struct Search {
    states: Vec<(State, Spent)>,
    under_way: BTreeMap<usize, Effect>,
    unknown: UnknownWrites,
    budget: Budget,
    approximation: Approximation,
    /// Whether the approximation has been needed.
    is_approximate: bool,
}

pub fn run(initial: Option<u64>, history: &[Operation]) -> Result<(), Error> {
    let mut strict = Search::new(initial, history, Approximation::Strict);
    match strict.walk(history) {
        Err(Error::NotLinearizable(excerpt)) if strict.is_approximate => {
            Search::new(initial, history, Approximation::Lenient).walk(history)?;
            Err(Error::GaveUp(excerpt))
        }
        verdict => verdict,
    }
}

impl Search {
    fn new(initial: Option<u64>, history: &[Operation], approximation: Approximation) -> Self {
        Self {
            states: vec![(State { key: initial, unplaced: BTreeSet::new() }, Spent::default())],
            under_way: BTreeMap::new(),
            unknown: UnknownWrites::new(history),
            budget: Budget::new(),
            approximation,
            is_approximate: false,
        }
    }

    fn walk(&mut self, history: &[Operation]) -> Result<(), Error> {
        let mut events = Vec::new();
        for (index, operation) in history.iter().enumerate() {
            events.push((operation.called, Event::Call, index));
            if let Outcome::Ok(_) = operation.outcome {
                events.push((operation.returned.max(operation.called), Event::Return, index));
            }
        }
        events.sort();
        for (_, event, index) in events {
            let handled = match event {
                Event::Call => self.handle_call(index, &history[index]),
                Event::Return => self.handle_return(index),
            };
            handled.map_err(|Exhausted| Error::GaveUp(Excerpt::around(index, history)))?;
            if self.states.is_empty() {
                return Err(Error::NotLinearizable(Excerpt::around(index, history)));
            }
        }
        Ok(())
    }

    fn handle_call(&mut self, index: usize, operation: &Operation) -> Result<(), Exhausted> {
        self.budget.refill();
        if operation.outcome == Outcome::Unknown {
            self.unknown.call(operation.command);
        }
        let Some(effect) = Effect::of(operation) else { return Ok(()) };
        self.under_way.insert(index, effect);
        for (state, _) in &mut self.states {
            if !(effect.is_read() && effect.needs.holds(state.key)) {
                state.unplaced.insert(index);
            }
        }
        self.budget.spend(self.states.len())
    }

    /// Places operations in every order until the one that returns is among them.
    fn handle_return(&mut self, returning: usize) -> Result<(), Exhausted> {
        let (mut visited, mut survivors) = (States::default(), States::default());
        let mut queue = VecDeque::from(std::mem::take(&mut self.states));
        while let Some((state, spent)) = queue.pop_front() {
            if !state.unplaced.contains(&returning) {
                survivors.insert(&state, &spent, &mut self.budget)?;
                continue;
            }
            for &next in &state.unplaced {
                let needs = self.under_way[&next].needs;
                let ways = self.unknown.ways_to(needs, state.key, &spent, &mut self.budget)?;
                for (found, spent) in ways {
                    let after = self.place(next, found, &state);
                    if visited.insert(&after, &spent, &mut self.budget)? {
                        queue.push_back((after, spent));
                    }
                }
            }
        }
        self.under_way.remove(&returning);
        self.is_approximate |= survivors.limit(self.approximation);
        self.states = survivors.into_pairs();
        Ok(())
    }

    /// Places an operation that finds `found` in the key, and every read that fits on either side.
    fn place(&self, index: usize, found: Option<u64>, state: &State) -> State {
        let key = match self.under_way[&index].change {
            Change::None => found,
            Change::To(key) => key,
        };
        let is_left = |other: &usize| {
            let effect = self.under_way[other];
            let fits = effect.needs.holds(found) || effect.needs.holds(key);
            *other != index && !(effect.is_read() && fits)
        };
        State { key, unplaced: state.unplaced.iter().copied().filter(is_left).collect() }
    }
}
