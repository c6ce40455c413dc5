//! The records that tasks set aside in a run over files.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use roost_jsflow::{SetAside, Task, printable};
use roost_records::Replacer;

pub struct SetAsideLog {
    file: Option<Replacer>,
    /// The count and the first detail, by task and reason.
    reasons: BTreeMap<(String, String), (u64, String)>,
}

pub fn create(path: &Path) -> Result<Replacer> {
    Replacer::create(path).with_context(|| format!("cannot write {}", path.display()))
}

impl SetAsideLog {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        Ok(Self { file: path.map(create).transpose()?, reasons: BTreeMap::new() })
    }

    pub fn add(&mut self, task: &Task, aside: &SetAside) -> io::Result<()> {
        let reason = self.reasons.entry((task.name().into(), aside.reason.clone()));
        reason.or_insert_with(|| (0, aside.detail.into())).0 += 1;
        let Some(file) = &mut self.file else { return Ok(()) };
        file.add(&aside.to_record(task.name()).to_string())
    }

    /// Completes the file, and prints the counts.
    pub fn finish(self) -> io::Result<()> {
        let has_file = self.file.map(Replacer::commit).transpose()?.is_some();
        for ((task, reason), (count, detail)) in &self.reasons {
            let plural = if *count == 1 { "" } else { "s" };
            let detail =
                if detail.is_empty() { String::new() } else { format!(" ({})", printable(detail)) };
            writeln!(
                io::stderr(),
                "task {task} set {count} record{plural} aside: {reason}{detail}"
            )?;
        }
        if !self.reasons.is_empty() && !has_file {
            writeln!(io::stderr(), "add --set-aside FILE to see them")?;
        }
        Ok(())
    }
}
