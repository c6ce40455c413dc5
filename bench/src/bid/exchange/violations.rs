//! The result of one of the exchange's checks.

use serde::Serialize;

const EXAMPLES: usize = 10;

#[derive(Debug, Default, Serialize)]
pub struct Violations {
    pub count: u64,
    examples: Vec<String>,
}

impl FromIterator<String> for Violations {
    fn from_iter<I: IntoIterator<Item = String>>(found: I) -> Self {
        let mut found = found.into_iter().fuse();
        let examples: Vec<_> = found.by_ref().take(EXAMPLES).collect();
        Self { count: (examples.len() + found.count()) as u64, examples }
    }
}
