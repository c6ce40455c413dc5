//! Turns a stack's page of the manual into the files of a project.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use crate::support::*;

/// The text before a page's first heading, which has the unchanged set-up.
pub const OPENING: &str = "";
pub const OWN_NODE: &str = "Keep a user's data on their node";
pub const CACHED_PAGES: &str = "Cached pages";
pub const CRASHES: &str = "When a node crashes";

fn section(page: &str, heading: &str) -> String {
    let text = format!("{OPENING}\n{}", project_text(page));
    let section = text.split("\n## ").find_map(|it| it.strip_prefix(heading)?.strip_prefix('\n'));
    section.unwrap_or_else(|| panic!("{page} has no heading {heading:?}")).into()
}

/// The command with which the page starts Roost.
pub fn roost_command(page: &str) -> String {
    blocks(page, "", "sh").remove(0)
}

/// A block's first line is a comment that ends in the name of its file. The block replaces that
/// file, unless the comment says "Add to". `adapt` puts the test's addresses into the code.
pub fn write_files(page: &str, heading: &str, dir: &TempDir, adapt: impl Fn(&str) -> String) {
    for (_, code) in fenced(&section(page, heading)).filter(|&(language, _)| language != "sh") {
        let comment = code.lines().next().unwrap();
        let path = dir.path(comment.rsplit(' ').next().unwrap());
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        let adds = comment.contains("Add to");
        let file =
            OpenOptions::new().create(true).write(true).append(adds).truncate(!adds).open(path);
        file.unwrap().write_all(adapt(code).as_bytes()).unwrap();
    }
}
