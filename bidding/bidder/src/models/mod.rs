//! The models that formulas call by name.

mod lightgbm;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::lightgbm::Model;

pub type Models = BTreeMap<String, Arc<Model>>;

const MAX_NAMED: usize = 10;

/// One way in which a campaign file calls a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelCall {
    pub model: String,
    /// The names of the inputs that it gives.
    pub inputs: Vec<String>,
    /// The first campaign that calls it so, and where in the file.
    pub campaign: String,
    pub position: String,
}

impl ModelCall {
    /// Says why the call cannot work, given the inputs that its model takes, if that exists.
    pub fn fault(&self, wanted: Option<&[String]>) -> Option<String> {
        let Self { model, inputs, campaign, position } = self;
        let start = format!("{position}: campaign {campaign:?} calls the model {model:?}");
        let Some(wanted) = wanted else {
            return Some(format!("{start}, which does not exist; add it with `roost model put`"));
        };
        let missing = Vec::from_iter(wanted.iter().filter(|name| !inputs.contains(name)));
        let spare = inputs.iter().filter(|name| !wanted.contains(name)).map(String::as_str);
        let misspelt = roost_text::closest(missing.first()?, spare, |length| (length + 1) / 3);
        let hint = misspelt.map(|name| format!("; is `{name}` misspelt?")).unwrap_or_default();
        let named = Vec::from_iter(missing.iter().take(MAX_NAMED).map(|name| format!("`{name}`")));
        Some(match missing.len() {
            1 => format!("{start} without its input {}{hint}", named[0]),
            count => format!("{start} without {count} of its inputs: {}{hint}", named.join(", ")),
        })
    }
}
