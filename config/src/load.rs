//! Merges the file, the environment and the flags, and collects their faults.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::definitions::{self, DEFINITIONS, Definition, variable_for};
use crate::spelling::{nearest, nearest_key};
use crate::values::{RawSetting, RawValue};
use crate::{Fault, Origin, Settings, SettingsError};

const FILE_VARIABLE: &str = "ROOST_CONFIG";

/// Where settings come from. Flags override the environment, which overrides the file. It has no
/// `Debug`, since values hold passwords.
#[derive(Clone, Default)]
pub struct Sources {
    /// The settings file. If it is `None`, `ROOST_CONFIG` names the file.
    pub file: Option<PathBuf>,
    /// The environment's variables, of which only `ROOST_*` are read.
    pub environment: Vec<(String, String)>,
    /// Dotted keys, such as `flush_every`, and their values.
    pub flags: Vec<(&'static str, String)>,
}

impl Settings {
    pub fn load(sources: &Sources) -> Result<Self, SettingsError> {
        let mut loader = Loader::default();
        // Compose files and templates pass an empty variable for one that is not set.
        let variables = sources.environment.iter().filter(|(_, value)| !value.is_empty());
        let named_file = variables.clone().rfind(|(name, _)| name == FILE_VARIABLE);
        if let Some(file) = sources.file.as_deref().or(named_file.map(|(_, it)| Path::new(it))) {
            loader.read_file(file);
        }
        for (name, value) in variables {
            loader.read_variable(name, value);
        }
        for (key, value) in &sources.flags {
            match definitions::find(key) {
                Some(definition) => loader.set_text(definition, value, Origin::Flag(key)),
                None => loader.unknown_key(key, Origin::Flag(key)),
            }
        }
        loader.check_relations();
        if loader.faults.is_empty() {
            Ok(loader.settings)
        } else {
            Err(SettingsError { faults: loader.faults })
        }
    }
}

#[derive(Default)]
pub(crate) struct Loader {
    pub settings: Settings,
    /// Where each key that is not at its default got its value.
    pub origins: HashMap<&'static str, Origin>,
    /// Keys that were given a wrong value.
    pub unreadable: HashSet<&'static str>,
    faults: Vec<Fault>,
}

impl Loader {
    pub fn fault(&mut self, origin: Origin, message: String) {
        self.faults.push(Fault { origin, message });
    }

    pub fn set(&mut self, definition: &Definition, raw: &RawSetting<'_>, origin: Origin) {
        match (definition.set)(&mut self.settings, raw) {
            Ok(()) => drop(self.origins.insert(definition.key, origin)),
            Err(cause) => {
                self.unreadable.insert(definition.key);
                self.fault(origin, format!("`{}` {cause}", definition.key));
            }
        }
    }

    pub fn unknown_key(&mut self, key: &str, origin: Origin) {
        let section_of = |key: &str| key.rsplit_once('.').map(|(section, _)| section.to_owned());
        let advice = match nearest_key(key, definitions::keys()) {
            None => "docs/settings.md lists them all".to_owned(),
            Some(meant) if section_of(meant) == section_of(key) => {
                format!("did you mean `{meant}`?")
            }
            Some(meant) => match meant.split_once('.') {
                Some((section, name)) => format!("did you mean `{name}` under [{section}]?"),
                None => format!("did you mean `{meant}`, above the first section?"),
            },
        };
        self.fault(origin, format!("unknown setting `{}`; {advice}", key.escape_debug()));
    }

    fn set_text(&mut self, definition: &Definition, text: &str, origin: Origin) {
        let raw = RawSetting { value: RawValue::One(text.to_owned()), folder: Path::new("") };
        self.set(definition, &raw, origin);
    }

    fn read_variable(&mut self, name: &str, value: &str) {
        let Some(rest) = name.strip_prefix("ROOST_") else { return };
        let origin = Origin::Variable(name.to_owned());
        if let Some(definition) = DEFINITIONS.iter().find(|known| variable_for(known.key) == name) {
            self.set_text(definition, value, origin);
        } else if name != FILE_VARIABLE && !is_from_kubernetes(name) {
            let meant = nearest(rest, ["config", "config_file"])
                .or_else(|| nearest_key(rest, definitions::keys()));
            let advice = match meant {
                Some("config" | "config_file") => format!("did you mean {FILE_VARIABLE}?"),
                Some(key) => format!("did you mean {}?", variable_for(key)),
                None => "docs/settings.md lists them all".to_owned(),
            };
            self.fault(origin, format!("unknown setting; {advice}"));
        }
    }
}

/// Kubernetes gives each pod variables for the services `roost` and `roost-*`.
fn is_from_kubernetes(name: &str) -> bool {
    name.contains("_SERVICE_") || name.contains("_PORT")
}
