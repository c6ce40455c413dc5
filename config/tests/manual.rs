//! The shipped files and the manual agree with the code.

use std::path::Path;

use roost_config::{Settings, Sources};

const MANUAL: &str = include_str!("../../docs/settings.md");

/// The keys that `manual` leaves out or gives a wrong default.
fn misdescribed(manual: &str) -> Vec<&'static str> {
    let is_right = |key: &'static str, default: &str| {
        let row = manual.lines().find_map(|line| line.strip_prefix(&format!("| `{key}` | ")));
        match row.and_then(|row| row.split(" |").next()) {
            None => false,
            Some("unset") => default == "None",
            Some("empty") => default == "[]",
            Some(stated) => {
                let flags = vec![(key, stated.trim_matches('`').to_owned())];
                Settings::load(&Sources { flags, ..Sources::default() }) == Ok(Settings::default())
            }
        }
    };
    let entries = Settings::default().entries().into_iter();
    entries.filter(|(key, default)| !is_right(key, default)).map(|(key, _)| key).collect()
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    assert_eq!(misdescribed(MANUAL), [""; 0]);
    let rows = MANUAL.lines().filter(|line| line.starts_with("| `")).count();
    assert_eq!(rows, Settings::default().entries().len(), "the manual lists an unknown key");
}

#[test]
fn a_wrong_default_or_a_missing_key_is_caught() {
    let wrong = MANUAL
        .replace("| `nodes` | `2`", "| `nodes` | `3`")
        .replace("| `log` | `info`", "| `log` | unset")
        .replace("`timeouts.gate`", "`gate`");
    assert_eq!(misdescribed(&wrong), ["nodes", "log", "timeouts.gate"]);
}

#[test]
fn the_shipped_files_load() {
    let load = |name| {
        let file = Some(Path::new(env!("CARGO_MANIFEST_DIR")).join(name));
        Settings::load(&Sources { file, ..Sources::default() }).unwrap()
    };
    assert_eq!(load("single-machine.toml").redis, None);
    assert_eq!(load("cluster.toml").memory, Some(2 << 30));
}
