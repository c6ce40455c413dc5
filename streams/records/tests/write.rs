//! `write` and `append`, as a caller sees them.
#![allow(clippy::unwrap_used)]

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use roost_records::{Appender, Records, Replacer};
use serde_json::{Value, json};
use tempfile::TempDir;

fn scratch(name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    (folder, path)
}

fn replace(path: &Path, records: &[Value]) {
    let mut replacer = Replacer::create(path).unwrap();
    records.iter().for_each(|record| replacer.add(&format!("{record:#}")).unwrap());
    replacer.commit().unwrap();
}

fn append(appender: &mut Appender, time_ms: i64, records: &[Value]) {
    records.iter().for_each(|record| appender.add(time_ms, &record.to_string()).unwrap());
    appender.commit().unwrap();
}

fn read(path: &Path) -> Vec<Value> {
    let records = Records::read(path, usize::MAX).unwrap();
    records.iter().map(|json| serde_json::from_str(json).unwrap()).collect()
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn what_is_written_reads_back() {
    let rows = [
        json!({"n": 1.234, "a;b": " x, \"y\"\r\n|z\t", "ok": true, "list": "1,5", "c:text": "7"}),
        json!({"n": u64::MAX, "a;b": "é;;;;;;;;", "ok": null, "list": "2,5", "c:text": null}),
    ];
    let one_column = [json!({"a": "b;c;d"}), json!({"a": "e;f;g"})];
    for name in ["o.jsonl", "o", "o.json", "o.csv", "o.tsv", "o.jsonl.gz", "o.json.gz", "o.csv.gz"]
    {
        for records in [&rows[..], &one_column, &[]] {
            let (_folder, path) = scratch(&format!("new/folders/{name}"));
            replace(&path, records);
            assert_eq!(read(&path), records, "{name}");
            if !name.contains(".json") || name.contains(".jsonl") {
                append(&mut Appender::open(&path).unwrap(), 0, records);
                assert_eq!(read(&path), [records, records].concat(), "{name}");
            }
        }
    }
}

#[test]
fn a_record_need_not_be_an_object_in_json() {
    for name in ["o.jsonl", "o.json"] {
        for record in [json!([{"a": 1}, 2]), json!([]), json!("a,b"), json!(null)] {
            let (_folder, path) = scratch(name);
            replace(&path, std::slice::from_ref(&record));
            assert_eq!(read(&path), [record], "{name}");
        }
    }
}

#[test]
fn a_record_that_does_not_fit_a_table_is_refused_alone() {
    let (folder, path) = scratch("o.csv");
    let appended = folder.path().join("p.csv");
    let (mut replacer, mut appender) =
        (Replacer::create(&path).unwrap(), Appender::open(&appended).unwrap());
    for (json, fits) in [
        ("[1]", false),
        ("{}", false),
        (r#"{"":1}"#, false),
        (r#"{"b":1,"a":{"x":[1]}}"#, true),
        (r#"{"b":2,"c":3}"#, false),
        (r#"{"b":"#, false),
        (r#"{"a":"y"}"#, true),
    ] {
        let expected = if fits { Ok(()) } else { Err(ErrorKind::InvalidData) };
        assert_eq!(replacer.add(json).map_err(|error| error.kind()), expected, "{json}");
        assert_eq!(appender.add(0, json).map_err(|error| error.kind()), expected, "{json}");
    }
    replacer.commit().and(appender.commit()).unwrap();
    assert_eq!(text(&path), "b,a\n1,\"{\"\"x\"\":[1]}\"\n,y\n");
    assert_eq!(text(&appended), text(&path));
}

#[test]
fn an_abandoned_write_changes_nothing() {
    let (folder, path) = scratch("o.jsonl");
    fs::write(&path, "old").unwrap();
    for target in [&path, &folder.path().join("new/o.gz")] {
        let mut replacer = Replacer::create(target).unwrap();
        (0..10_000).for_each(|_| replacer.add("{}").unwrap());
        assert_eq!(text(&path), "old");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_write_keeps_permissions_and_links() {
    let (folder, path) = scratch("o.jsonl");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (ordinary, link) = (folder.path().join("ordinary"), folder.path().join("link"));
    fs::write(&ordinary, "").unwrap();
    replace(&path, &[]);
    assert_eq!(mode(&path), mode(&ordinary));
    fs::set_permissions(&path, Permissions::from_mode(0o660)).unwrap();
    symlink(&path, &link).unwrap();
    replace(&link, &[json!(1)]);
    assert_eq!((mode(&path), &*text(&path), link.is_symlink()), (0o660, "1\n", true));
}

#[test]
fn an_unsuitable_file_is_refused_at_open() {
    let (folder, _) = scratch("");
    assert_eq!(Replacer::create(folder.path()).err().unwrap().kind(), ErrorKind::InvalidInput);
    for (name, content, cause) in [
        ("o.json", &b"[]"[..], "use .jsonl"),
        ("o.gz", b"{}\n", "holds no gzip data"),
        ("o.jsonl", b"\x1f\x8b", "does not end in .gz"),
        ("o.csv", b"a,a\n", "two columns are named"),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, content).unwrap();
        let error = Appender::open(&path).err().unwrap();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(cause),
            "{error}"
        );
        assert_eq!(fs::read(&path).unwrap(), content);
    }
}

#[test]
fn appending_continues_a_file_in_its_own_style() {
    for (name, old, added) in [
        ("o.jsonl", "{}", "\n{\"a\":1.234,\"b\":\"x\"}\n"),
        ("o.csv", "\u{feff}b,c,a\r\ny,,1", "\nx,,1.234\n"),
        ("o.csv", "Title\n\nb;a\ny;2,5\n", "x;\"1,2340\"\n"),
        ("o.csv", "b;a\ny;2.5\n", "x;1.2340\n"),
        ("o.csv", "\n", "a,b\n1.234,x\n"),
    ] {
        let (_folder, path) = scratch(name);
        fs::write(&path, old).unwrap();
        append(&mut Appender::open(&path).unwrap(), 0, &[json!({"a": 1.234, "b": "x"})]);
        assert_eq!(text(&path), [old, added].concat());
        assert_eq!(read(&path).pop().unwrap()["a"], 1.234);
    }
}

#[test]
fn a_file_in_utf_16_is_not_added_to() {
    for name in ["o.jsonl", "o.csv"] {
        let (_folder, path) = scratch(name);
        fs::write(&path, b"\xff\xfe1\0\n\0").unwrap();
        assert!(Appender::open(&path).err().unwrap().to_string().contains("save it as UTF-8"));
    }
}

#[test]
fn a_torn_gzip_file_is_not_added_to() {
    let (_folder, path) = scratch("o.gz");
    replace(&path, &[json!(1)]);
    fs::write(&path, &fs::read(&path).unwrap()[..14]).unwrap();
    let mut appender = Appender::open(&path).unwrap();
    appender.add(0, "2").unwrap();
    assert!(appender.commit().unwrap_err().to_string().contains("cut short"));
}

#[test]
fn a_full_buffer_commits_by_itself_and_a_replay_skips_that_much() {
    let (_folder, path) = scratch("o.jsonl");
    let records: Vec<_> = (0..15).map(|number| json!([number, "x".repeat(100_000)])).collect();
    let mut appender = Appender::open_once(&path, "T").unwrap();
    records.iter().for_each(|record| appender.add(7, &record.to_string()).unwrap());
    drop(appender);
    assert_eq!(read(&path).len(), 11);
    append(&mut Appender::open_once(&path, "T").unwrap(), 7, &records);
    assert!(read(&path) == records);
}

#[test]
fn a_rotated_table_starts_again_with_its_header_and_no_repeats() {
    let (folder, path) = scratch("o.csv");
    let rotate = || fs::rename(&path, folder.path().join("old.csv")).unwrap();
    let mut appender = Appender::open_once(&path, "T").unwrap();
    append(&mut appender, 1, &[json!({"a": 1})]);
    rotate();
    append(&mut appender, 2, &[json!({"a": 2})]);
    assert_eq!(text(&path), "a\n2\n");
    drop(appender);
    rotate();
    let mut appender = Appender::open_once(&path, "T").unwrap();
    (1..=3).for_each(|time| append(&mut appender, time, &[json!({"a": time})]));
    assert_eq!(text(&path), "a\n3\n");
}

#[test]
fn appending_once_needs_one_writer_and_rising_time() {
    let (_folder, path) = scratch("o.jsonl");
    let mut appender = Appender::open_once(&path, "T").unwrap();
    assert_eq!(Appender::open_once(&path, "T").err().unwrap().kind(), ErrorKind::ResourceBusy);
    appender.add(2, "{}").unwrap();
    assert_eq!(appender.add(1, "{}").unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn the_sidecar_keeps_its_format_and_refuses_a_newer_one() {
    let (folder, path) = scratch("o.jsonl");
    let sidecar = folder.path().join(".o.jsonl.appended");
    append(&mut Appender::open_once(&path, "T").unwrap(), 5, &[json!(1), json!(2)]);
    let expected = r#"{"version":1,"owner":"T","before":{"mark":null,"length":0},"after":{"mark":[5,1],"length":4}}"#;
    assert_eq!(text(&sidecar).trim(), expected);
    for (content, cause) in [("{\"version\":2}\n", "format version 2"), ("{\"vers", "is damaged")] {
        fs::write(&sidecar, content).unwrap();
        assert!(Appender::open_once(&path, "T").err().unwrap().to_string().contains(cause));
        assert_eq!((&*text(&sidecar), &*text(&path)), (content, "1\n2\n"));
    }
}
