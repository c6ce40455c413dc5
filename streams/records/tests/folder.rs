//! A submitted task's paths stay in its folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use roost_records::Folder;

#[test]
fn paths_stay_under_the_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    let (root, outside) = (top.join("files"), top.join("files-other"));
    fs::create_dir_all(root.join("real")).unwrap();
    fs::create_dir(&outside).unwrap();
    symlink(&root, top.join("alias")).unwrap();
    symlink("real", root.join("inside")).unwrap();
    symlink(&outside, root.join("out")).unwrap();
    symlink(outside.join("new.csv"), root.join("dangling.csv")).unwrap();

    let folder = Folder::Under(top.join("alias"));
    assert_eq!(folder.resolve("./new/a.csv").unwrap(), root.join("new/a.csv"));
    assert_eq!(folder.resolve("inside/a.csv").unwrap(), root.join("real/a.csv"));
    for (path, cause) in [
        (outside.to_str().unwrap(), "is absolute"),
        ("../a.csv", "contains `..`"),
        ("new/../../a.csv", "contains `..`"),
        ("out/new/a.csv", "symbolic link out of the folder"),
        ("dangling.csv", "leads nowhere"),
        ("", "names no file"),
        ("real/.", "names no file"),
    ] {
        let message = folder.resolve(path).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(Folder::Under(top.join("later")).resolve("a").unwrap(), top.join("later/a"));
}

#[test]
fn anywhere_takes_a_path_as_it_is() {
    assert_eq!(Folder::Anywhere.resolve("../a.csv").unwrap(), Path::new("../a.csv"));
}
