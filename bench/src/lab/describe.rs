//! The report's header: hardware, versions and method.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::{Map, Value};

use super::machine::Lab;
use super::meter::proc_field;

impl Lab {
    /// Lists facts about the machine and the build, followed by `more`.
    pub fn describe(&self, more: &[(&str, String)]) -> Map<String, Value> {
        let known = |fact: Result<String>| fact.unwrap_or_else(|_| "unknown".into());
        let read =
            |path| known(std::fs::read_to_string(path).map_err(Into::into)).trim().to_owned();
        let build =
            if cfg!(debug_assertions) { "debug, so the figures mean little" } else { "release" };
        let processor = known(proc_field("/proc/cpuinfo", "model name"));
        let facts = [
            ("processor", format!("{processor}, {} cores", self.cores.len())),
            ("memory", known(proc_field("/proc/meminfo", "MemTotal"))),
            ("kernel", read("/proc/sys/kernel/osrelease")),
            ("load", read("/proc/loadavg").split(' ').take(3).collect::<Vec<_>>().join(" ")),
            ("build", build.into()),
        ];
        facts
            .iter()
            .chain(more)
            .map(|(name, fact)| ((*name).into(), fact.as_str().into()))
            .collect()
    }
}

pub fn version(program: Option<PathBuf>, flag: &str) -> String {
    let first_line = |program| {
        let output = Command::new(program).arg(flag).stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        Some(text.lines().next()?.split(" - ").next()?.to_owned())
    };
    program.and_then(first_line).unwrap_or_else(|| "absent".into())
}
