//! Lists the runner's Java files, so that the binary carries them. It needs no Java.

use std::io;
use std::path::{Path, PathBuf};

const SOURCES: &str = "runner/src";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCES}");
    let mut paths = Vec::new();
    find(Path::new(SOURCES), &mut paths)?;
    paths.sort();
    let entries = paths.iter().map(|path| {
        format!(r#"({path:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#)
    });
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    std::fs::write(folder.join("sources.rs"), format!("&[{}]", String::from_iter(entries)))
}

fn find(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => find(&path, found)?,
            path => found.extend(path.extension().is_some_and(|it| it == "java").then_some(path)),
        }
    }
    Ok(())
}
