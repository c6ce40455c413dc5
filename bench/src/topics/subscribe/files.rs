//! What a file subscription has written.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::checker::{Checker, Delivery};
use super::clients::EventId;

/// The folder and suffix of each file subscription. Only the first is read here.
pub const FILES: [(&str, &str); 2] = [("rows", ".jsonl"), ("parquet", ".parquet")];

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn is_draft(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "draft")
}

pub fn has_drafts(root: &Path) -> Result<bool> {
    let [rows, parquet] = FILES.map(|(folder, _)| files_in(&root.join(folder)));
    Ok(rows?.iter().chain(&parquet?).any(|path| is_draft(path)))
}

/// Checks the written rows in the order of their files' names, which begin with the time.
pub fn read_rows(root: &Path, checker: &mut Checker) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        message_id: String,
        event: EventId,
    }
    for path in files_in(&root.join(FILES[0].0))?.iter().filter(|path| !is_draft(path)) {
        let text = std::fs::read_to_string(path)?;
        for (index, line) in text.lines().enumerate() {
            let place = format!("{}:{}", path.display(), index + 1);
            let Row { message_id, event } = serde_json::from_str(line).context(place.clone())?;
            let batch = [Delivery { number: event.id, message_id, ack_id: place }];
            checker.received(&batch, false);
            checker.handled(&batch);
            checker.confirmed(&batch[0]);
        }
    }
    Ok(())
}
