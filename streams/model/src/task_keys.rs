//! The features and keys that tasks write, which an import must leave alone.

use std::collections::BTreeMap;

use roost_model::feature_name;
use serde::{Deserialize, Serialize};

/// Each name comes with its task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskKeys {
    pub features: BTreeMap<String, String>,
    /// The names in `tokey`.
    pub keys: BTreeMap<String, String>,
    /// Those of them whose records may have a `key`, and so are stored as `NAME:KEY`.
    pub key_prefixes: BTreeMap<String, String>,
}

impl TaskKeys {
    /// The task that writes `key`, if one does.
    pub fn writer_of(&self, key: &[u8]) -> Option<&str> {
        let task = match feature_name(key) {
            Some(name) => self.features.get(name),
            None => match str::from_utf8(key).ok()?.split_once(':') {
                // A task percent-encodes braces.
                Some((_, rest)) if rest.contains(['{', '}']) => None,
                Some((name, _)) => self.key_prefixes.get(name),
                None => self.keys.get(str::from_utf8(key).ok()?),
            },
        };
        task.map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keys_that_a_task_can_write_are_its_own() {
        let by_t = |names: &[&str]| names.iter().map(|&it| (it.into(), "T".into())).collect();
        let (features, keys, key_prefixes) = (by_t(&["n"]), by_t(&["top", "hot"]), by_t(&["hot"]));
        let owned = TaskKeys { features, keys, key_prefixes };
        for key in ["{ann}:f:n", "{josé}:f:n", "top", "hot", "hot:a:b"] {
            assert_eq!(owned.writer_of(key.as_bytes()), Some("T"), "{key}");
        }
        for key in ["{ann}:f:n2", "{ann}:n", "n", "{ann}:f:top", "top:a", "hotter", "hot:{ann}"] {
            assert_eq!(owned.writer_of(key.as_bytes()), None, "{key}");
        }
    }
}
