//! What a subscription keeps beside its cursors.

use roost_model::{Stored, version_after};
use serde::{Deserialize, Serialize};

const MAX_WRITERS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Each seek draws it anew, so that earlier ack ids name nothing.
    pub era: u64,
    /// Messages that retention took before they were acknowledged.
    pub dropped: u64,
    /// How many of those are in the log, and when the last were.
    pub logged_drops: u64,
    pub logged_ms: u64,
    pub dead_lettered: u64,
    /// Why pushes or files fail just now.
    pub error: Option<String>,
    pub writers: Writers,
}

impl Summary {
    /// Whether there was no seek since `earlier`, and no other writer of files.
    pub fn continues(&self, earlier: &Self) -> bool {
        (self.era, self.writers.current) == (earlier.era, earlier.writers.current)
    }
}

impl Stored<'_> for Summary {
    const WHAT: &'static str = "subscription's summary";
    const FORMAT: u8 = 1;
}

/// Who may write a subscription's files, and which of the drafts on disk are part of its output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writers {
    /// Numbers only grow, so one that has been replaced never commits again.
    current: u64,
    /// Each writer that has committed files, and how many. Oldest first.
    committed: Vec<(u64, u64)>,
    /// Nothing is known of the writers up to here.
    forgotten: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DraftState {
    Committed,
    /// It can never be committed.
    Abandoned,
    /// It is being written, or is too old to tell.
    Unsure,
}

impl Writers {
    pub fn current(&self) -> u64 {
        self.current
    }

    pub fn take_over(&mut self, now_ms: u64) -> u64 {
        let is_first = self.current == 0;
        self.current = version_after(self.current, now_ms);
        if is_first {
            self.forgotten = self.current - 1;
        }
        self.current
    }

    /// How many files the current writer has committed, which is also the number of its next.
    pub fn next_file(&self) -> u64 {
        self.committed.last().filter(|(writer, _)| *writer == self.current).map_or(0, |it| it.1)
    }

    pub fn commit_file(&mut self) {
        let files = self.next_file() + 1;
        self.committed.pop_if(|(writer, _)| *writer == self.current);
        self.committed.push((self.current, files));
        if self.committed.len() > MAX_WRITERS {
            self.forgotten = self.committed.remove(0).0;
        }
    }

    pub fn draft_state(&self, writer: u64, file: u64) -> DraftState {
        match self.committed.iter().find(|(known, _)| *known == writer) {
            Some((_, files)) if file < *files => DraftState::Committed,
            _ if self.forgotten < writer && writer < self.current => DraftState::Abandoned,
            _ => DraftState::Unsure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_summary_keeps_its_bytes() {
        let mut summary =
            Summary { era: 9, dropped: 3, error: Some("full".into()), ..Summary::default() };
        summary.writers.take_over(50);
        summary.writers.commit_file();
        let stored = "01000000000000000900000000000000030000000000000000000000000000000000000000000000\
            0001000000000000000466756c6c0000000000000032000000000000000100000000000000320000\
            0000000000010000000000000031";
        let hex = String::from_iter(summary.encode().iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(hex, stored);
        assert_eq!(Summary::decode(&summary.encode()).unwrap(), summary);
    }

    #[test]
    fn a_draft_is_abandoned_only_if_its_writer_is_known_and_replaced() {
        let mut writers = Writers::default();
        let first = writers.take_over(100);
        writers.commit_file();
        writers.commit_file();
        let draft_states = |writers: &Writers| [1, 2].map(|file| writers.draft_state(first, file));
        assert_eq!(draft_states(&writers), [DraftState::Committed, DraftState::Unsure]);
        assert_eq!(
            writers.draft_state(99, 0),
            DraftState::Unsure,
            "from before the cursors were lost"
        );

        assert_eq!((writers.take_over(50), writers.next_file()), (101, 0));
        assert_eq!(draft_states(&writers), [DraftState::Committed, DraftState::Abandoned]);

        for _ in 0..MAX_WRITERS {
            writers.take_over(0);
            writers.commit_file();
        }
        assert_eq!(draft_states(&writers), [DraftState::Unsure; 2]);
    }
}
