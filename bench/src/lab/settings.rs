//! The settings that a lab's clusters need, in a binary that has them and in one from before them.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::machine::Lab;
use super::peers::Persistence;
use crate::launch::roost_command;

/// In every cluster of a lab, the keys that start so and name no user are replicated.
pub const REPLICATED_PREFIX: &str = "bench:";

impl Lab {
    /// Returns the variables to set. A binary that would refuse one acts as if it were set.
    pub(super) fn variables(
        &self,
        binary: Option<&Path>,
        persistence: Persistence,
    ) -> Result<Vec<(String, String)>> {
        let mut variables = Vec::new();
        let replicating = format!("cluster.replicated_key_prefixes = [{REPLICATED_PREFIX:?}]");
        if self.accepts(binary, &replicating)? {
            variables
                .push(("ROOST_CLUSTER_REPLICATED_KEY_PREFIXES".into(), REPLICATED_PREFIX.into()));
        }
        if persistence == Persistence::None
            && self.accepts(binary, "backend.check_durability = false")?
        {
            variables.push(("ROOST_BACKEND_CHECK_DURABILITY".into(), "false".into()));
        }
        Ok(variables)
    }

    fn accepts(&self, binary: Option<&Path>, setting: &str) -> Result<bool> {
        let file = self.write(&self.name("setting"), "toml", setting)?;
        let mut command = roost_command(binary, &["config", "check", &file])?;
        let checked = command.stdin(Stdio::null()).output().context("cannot run Roost")?;
        let complaint = String::from_utf8_lossy(&checked.stderr);
        if complaint.contains("unknown setting") {
            return Ok(false);
        }
        ensure!(checked.status.success(), "`roost config check` failed: {}", complaint.trim());
        Ok(true)
    }
}
