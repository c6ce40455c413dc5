//! The few operations that a reader needs to understand a verdict.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use crate::effect::Effect;
use crate::operation::{Command, Operation, Outcome, Reply};

/// How many operations of each sort are shown.
const FEW: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// They are in the order of their calls.
    pub operations: Vec<Operation>,
    culprit: usize,
}

impl Excerpt {
    pub(crate) fn around(culprit: usize, history: &[Operation]) -> Self {
        let marked = &history[culprit];
        let mut latest_first = Vec::from_iter(history.iter().enumerate());
        latest_first.retain(|&(index, it)| index != culprit && it.called <= marked.returned);
        latest_first.sort_by_key(|&(index, it)| Reverse((it.called, index)));

        let found = Effect::of(marked).and_then(|effect| effect.needs.value());
        let is_earlier = |it: &Operation| it.returned < marked.called;
        let is_write = |it: &Operation| Effect::of(it).is_some_and(|effect| !effect.is_read());
        let is_read = |it: &Operation| Effect::of(it).is_some_and(Effect::is_read);
        let sorts: [&dyn Fn(&Operation) -> bool; 5] = [
            &|it| found.is_some() && stores(it) == found,
            &|it| is_write(it) && is_earlier(it),
            &|it| is_write(it) && !is_earlier(it),
            &|it| is_read(it) && it.returned <= marked.returned,
            &|it| it.outcome == Outcome::Unknown && it.command != Command::Get,
        ];
        let mut shown = BTreeSet::from([(marked.called, culprit)]);
        for is_of_sort in sorts {
            let few = latest_first.iter().filter(|(_, it)| is_of_sort(it)).take(FEW);
            shown.extend(few.map(|&(index, it)| (it.called, index)));
        }
        Self {
            operations: shown.iter().map(|&(_, index)| history[index].clone()).collect(),
            culprit: shown.range(..(marked.called, culprit)).count(),
        }
    }

    pub fn culprit(&self) -> &Operation {
        &self.operations[self.culprit]
    }

    /// Returns a line for each operation. The culprit's starts with `>`.
    pub fn lines(&self) -> Vec<String> {
        let mark = |index| if index == self.culprit { '>' } else { ' ' };
        let operations = self.operations.iter().enumerate();
        operations.map(|(index, operation)| format!("{} {operation}", mark(index))).collect()
    }
}

/// Returns the value that an operation stored or tried to store.
fn stores(operation: &Operation) -> Option<u64> {
    match (operation.command, operation.outcome) {
        (Command::Set(new) | Command::Add(new) | Command::Cas { new, .. }, _)
        | (Command::Incr(_), Outcome::Ok(Reply::Value(new))) => Some(new),
        _ => None,
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}
