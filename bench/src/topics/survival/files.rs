//! What a file subscription has written.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;

use super::clients::Numbered;
use super::ledger::{Delivery, Ledger};

fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn is_draft(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "draft")
}

pub fn has_drafts(folder: &Path) -> anyhow::Result<bool> {
    Ok(files_in(folder)?.iter().any(|path| is_draft(path)))
}

/// A file's name begins with its time, so their order is the subscription's.
pub fn read_files(folder: &Path, ledger: &mut Ledger) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Row {
        message_id: String,
        event: Numbered,
    }
    for path in files_in(folder)?.iter().filter(|path| !is_draft(path)) {
        let text = std::fs::read_to_string(path)?;
        for (index, line) in text.lines().enumerate() {
            let place = format!("{}:{}", path.display(), index + 1);
            let Row { message_id, event } = serde_json::from_str(line).context(place.clone())?;
            let batch = [Delivery { number: event.id, message_id, ack_id: place }];
            ledger.received(&batch, false);
            ledger.handled(&batch);
            ledger.confirmed(&batch[0]);
        }
    }
    Ok(())
}
