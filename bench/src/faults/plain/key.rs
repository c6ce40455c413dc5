//! One plain key, and all that its clients have asked and heard.

use std::time::Duration;

use fastrand::Rng;
use roost_history::{Command, Error, Operation, Outcome};

use crate::faults::check::{Check, Violation};

/// Stored values lie this far apart, so that increments never turn one into another.
const VALUE_STEP: u64 = 1_000_000;

#[derive(Clone)]
pub struct Key {
    pub name: String,
    history: Vec<Operation>,
}

impl Key {
    pub fn new(name: String) -> Self {
        Self { name, history: Vec::new() }
    }

    /// Chooses a write whose value no other has. `seen` is the value that the client saw last.
    pub fn choose_write(&self, seen: Option<u64>, random: &mut Rng) -> Command {
        let new = VALUE_STEP * (self.history.len() as u64 + 1);
        match (random.u8(..8), seen) {
            (0..2, _) => Command::Set(new),
            (2, _) => Command::Delete,
            (3..5, _) => Command::Incr(1),
            (5..7, Some(expected)) => Command::Cas { expected, new },
            _ => Command::Add(new),
        }
    }

    /// Records a call and returns its index. Its outcome is unknown until it returns, so the
    /// history can be judged at any moment.
    pub fn call(&mut self, client: String, command: Command, now: Duration) -> usize {
        let outcome = Outcome::Unknown;
        self.history.push(Operation { client, command, called: now, returned: now, outcome });
        self.history.len() - 1
    }

    pub fn finish(&mut self, index: usize, outcome: Outcome, node: Option<&str>, now: Duration) {
        let operation = &mut self.history[index];
        (operation.outcome, operation.returned) = (outcome, now);
        operation.client.extend(node.map(|node| format!(" on {node}")));
    }

    /// Returns any violation, with the operations around it.
    pub fn judge(&self) -> Option<(Violation, Vec<String>)> {
        let (check, what, excerpt) = match roost_history::check(None, &self.history).err()? {
            Error::NotLinearizable(excerpt) => (Check::Linearizable, "no order explains", excerpt),
            Error::GaveUp(excerpt) => (Check::HistoryDecided, "the search gave up at", excerpt),
        };
        let detail = format!("{what} the marked operation on {}", self.name);
        Some((Violation { check, detail }, excerpt.lines()))
    }
}

#[cfg(test)]
mod tests {
    use roost_history::Reply;

    use super::*;

    #[test]
    fn a_copy_may_be_read_while_a_write_is_under_way_but_not_after_it() {
        let (mut key, at) = (Key::new("plain:1".into()), Duration::from_secs);
        let read_nothing = |key: &mut Key, now| {
            let read = key.call("reader".into(), Command::Get, at(now));
            key.finish(read, Outcome::Ok(Reply::NotFound), Some("node-2"), at(now + 1));
        };
        let write = key.call("writer".into(), Command::Set(7), at(0));
        read_nothing(&mut key, 1);
        assert_eq!(key.judge(), None);
        key.finish(write, Outcome::Ok(Reply::Stored), Some("node-1"), at(3));
        assert_eq!(key.judge(), None);

        read_nothing(&mut key, 4);
        let (violation, lines) = key.judge().unwrap();
        assert_eq!(violation.check, Check::Linearizable);
        assert_eq!(lines.last().unwrap(), "> 4s to 5s reader on node-2: Get -> NotFound");
    }
}
