//! What a task has given after each step of a case, and how two such accounts are compared.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde_json::Value;

pub type Checked<T = ()> = Result<T, String>;

/// A row that went to a topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Sent {
    pub sink: usize,
    pub window_end: i64,
    pub corrected_at: Option<i64>,
    pub record: Value,
}

/// By output, and then by user or key.
pub type Store = BTreeMap<(usize, String), Value>;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// These rows were sent during the step.
    pub sent: Vec<Sent>,
    pub store: Store,
    /// By output. A file without records is left out.
    pub files: BTreeMap<usize, Vec<Value>>,
    /// So many events have been late so far.
    pub late: usize,
}

pub fn same<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Checked {
    match found == expected {
        true => Ok(()),
        false => Err(format!("{what}\n   found: {found:?}\nexpected: {expected:?}")),
    }
}

pub fn holds(is_true: bool, otherwise: &str) -> Checked {
    if is_true { Ok(()) } else { Err(otherwise.into()) }
}

impl Outcome {
    pub fn agrees_with(&self, expected: &Self) -> Checked {
        let first_difference =
            self.sent.iter().zip(&expected.sent).take_while(|(a, b)| a == b).count();
        same("rows", &self.sent[first_difference..], &expected.sent[first_difference..])?;
        same("features and keys", &self.store, &expected.store)?;
        same("files", &self.files, &expected.files)?;
        same("late events", self.late, expected.late)
    }
}
