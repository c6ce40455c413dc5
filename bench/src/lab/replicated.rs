//! Makes some keys replicated ones, in a binary with that setting and in one from before it.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::machine::Lab;
use crate::launch::roost_command;

/// In every cluster of a lab, the keys that start so and name no user are replicated.
pub const REPLICATED_PREFIX: &str = "bench:";

impl Lab {
    /// Returns the variable to set. A binary that would refuse it replicates all such keys anyway.
    pub(super) fn replicating(&self, binary: Option<&Path>) -> Result<Option<(String, String)>> {
        let settings = format!("[cluster]\nreplicated_key_prefixes = [{REPLICATED_PREFIX:?}]\n");
        let file = self.write(&self.name("replicated"), "toml", &settings)?;
        let mut command = roost_command(binary, &["config", "check", &file])?;
        let checked = command.stdin(Stdio::null()).output().context("cannot run Roost")?;
        let complaint = String::from_utf8_lossy(&checked.stderr);
        if complaint.contains("unknown setting") {
            return Ok(None);
        }
        ensure!(checked.status.success(), "`roost config check` failed: {}", complaint.trim());
        Ok(Some(("ROOST_CLUSTER_REPLICATED_KEY_PREFIXES".into(), REPLICATED_PREFIX.into())))
    }
}
