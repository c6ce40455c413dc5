//! What in a change of the tasks is valid, but hardly meant.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Every task of `files`, or `only` one. Each file is a name and a text.
    Submit {
        only: Option<String>,
        files: Vec<(String, String)>,
        history: Vec<crate::tasks::History>,
    },
    Remove {
        name: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub warnings: Vec<String>,
    /// A task keeps these now, and none would after the change.
    pub lost_features: Vec<String>,
}
