//! Loads the settings from flags, the environment and a file.

use std::path::PathBuf;

use anyhow::Result;
use roost_config::{Settings, Sources};

pub const DEFAULT_ADMIN: &str = "127.0.0.1:8081";

/// Each flag is the key of a setting, with its value if it was given.
pub fn load_settings(
    file: Option<PathBuf>,
    flags: impl IntoIterator<Item = (&'static str, Option<String>)>,
) -> Result<Settings> {
    let flags = flags.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let environment = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    Ok(Settings::load(&Sources { file, environment, flags })?)
}
