//! Lets tests follow the manual.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::TempDir;

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The page's code blocks in `language`, from the line `heading` on.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(project_file(page)).unwrap();
    let (_, rest) = text.split_once(&format!("{heading}\n")).expect("no such heading");
    let fenced = rest.split("```").skip(1).step_by(2);
    fenced.filter_map(|it| Some(it.strip_prefix(language)?.strip_prefix('\n')?.into())).collect()
}

/// It stops at the first command that fails.
pub fn shell(script: &str, dir: &TempDir) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(dir.path("")).env("no_proxy", "*");
    shell
}
