//! Keeps the demo's made-up users, tasks and spend out of a folder with real ones.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MARKER_FILE: &str = "demo";

pub fn claim_folder(data_dir: &Path) -> Result<()> {
    let (marker, shown) = (data_dir.join(MARKER_FILE), data_dir.display());
    ensure!(
        marker.exists() || !super::backend::embedded_folder(data_dir).exists(),
        "{shown} holds data that is not the demo's; give --demo a --data-dir of its own"
    );
    fs::create_dir_all(data_dir)
        .and_then(|()| fs::write(marker, "`roost up --demo` may write to this folder.\n"))
        .with_context(|| format!("cannot write to {shown}"))
}
