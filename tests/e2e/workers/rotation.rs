//! Followed files that are rotated while their node is down.

use std::fs;
use std::ops::Range;

use serde_json::{Value, json};

use super::{Workers, append, numbered};
use crate::support::*;

struct Log {
    dir: TempDir,
    up: Up,
}

impl Log {
    /// Its first lines are logged. An older rotated file is not.
    fn start(content: impl AsRef<[u8]>, lines: usize) -> Self {
        let dir = TempDir::default();
        dir.write("app.log.9", numbered([9999]));
        let source = format!("log@node-1=file:{}", dir.write("app.log", content));
        let up = Up::start(Options::default().set("sources", source));
        up.await_topic("log", lines);
        Self { dir, up }
    }

    fn stopped_after(lines: Range<u64>) -> Self {
        let mut log = Self::start(numbered(lines.clone()), lines.count());
        log.up.process.terminate();
        log
    }

    fn add(&self, lines: Range<u64>) {
        append(&self.dir.path("app.log"), numbered(lines));
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.dir.path(from), self.dir.path(to)).unwrap();
    }

    /// Like logrotate's `compress`, this keeps the time.
    fn compress(&self, name: &str) {
        let path = self.dir.path(name);
        let packed = self.dir.write(&format!("{name}.gz"), gzip(fs::read(&path).unwrap()));
        let time = fs::metadata(&path).unwrap().modified().unwrap();
        fs::File::open(packed).unwrap().set_modified(time).unwrap();
        fs::remove_file(path).unwrap();
    }

    fn copy_and_truncate(&self, to: &str) {
        fs::copy(self.dir.path("app.log"), self.dir.path(to)).unwrap();
        self.dir.write("app.log", "");
    }

    /// The live file is read last, so nothing is under way once its last line is logged.
    #[track_caller]
    fn assert_logged(&self, lines: impl IntoIterator<Item = u64>) {
        let lines = Vec::from_iter(lines);
        let is_last = |event: &Value| event["n"] == lines[lines.len() - 1];
        wait_until("the last line is logged", || self.up.topic("log").iter().any(is_last));
        assert_eq!(self.up.numbers("log", 0), lines);
    }

    fn gaps(&self) -> Vec<String> {
        self.up.topic("set-aside").iter().map(Value::to_string).collect()
    }
}

#[test]
fn several_rotations_are_finished_whether_compressed_or_not() {
    let mut log = Log::stopped_after(0..100);
    log.add(100..200);
    fs::copy(log.dir.path("app.log"), log.dir.path("app.log-20260131")).unwrap();
    for (round, name) in (2..).zip(["app.log.3", "app.log.2", "app.log.1"]) {
        log.rename("app.log", name);
        log.add(100 * round..100 * (round + 1));
    }
    log.compress("app.log.3");
    log.compress("app.log.2");
    for other in ["app-2.log", "app.log-2", "app2.log.1", "app.log.bak", "other.log.1"] {
        log.dir.write(other, numbered([9999]));
    }
    log.up.restart();
    log.assert_logged(0..500);

    // A file that has been read stays so, under a new name and with a new time.
    log.up.process.kill();
    let last = fs::read(log.dir.path("app.log.1")).unwrap();
    log.dir.write("app.log.4.gz", gzip(last));
    log.add(500..600);
    log.rename("app.log", "app.log.1");
    log.add(600..700);
    log.up.restart();
    log.assert_logged(0..700);
    assert_eq!(log.gaps(), [""; 0]);
}

#[test]
fn a_file_that_was_copied_and_truncated_is_finished_from_the_copy() {
    let mut log = Log::start(numbered(0..3), 3);
    log.up.process.kill();
    log.add(3..6);
    log.copy_and_truncate("app.log-20260130");
    log.add(6..9);
    log.copy_and_truncate("app.log-20260131");
    log.add(9..100);
    log.up.restart();
    log.assert_logged(0..100);

    // So too while the node runs, however little of it has been read.
    log.add(100..200);
    log.copy_and_truncate("app.log-20260201");
    log.add(200..300);
    log.assert_logged(0..300);
    assert_eq!(log.gaps(), [""; 0]);
}

#[test]
fn a_rotated_file_is_finished_before_a_new_one_exists() {
    let mut log = Log::stopped_after(0..3);
    log.add(3..6);
    log.rename("app.log", "yesterday");
    log.up.restart();
    log.assert_logged(0..6);
    append(&log.dir.path("yesterday"), numbered(6..9));
    log.add(9..12);
    log.assert_logged(0..12);
}

#[test]
fn a_gap_is_reported_and_a_reused_inode_is_not_taken_for_the_file() {
    let mut log = Log::stopped_after(0..3);
    // Another file has the inode now.
    log.rename("app.log", "app.pid");
    log.dir.write("app.pid", numbered(9000..9100));
    log.dir.write("app.log.1", numbered(6..9));
    log.dir.write("app.log.2.xz", "unknown");
    log.add(9..12);
    log.up.restart();
    log.assert_logged((0..3).chain(6..12));
    let gaps = log.gaps();
    assert_eq!(gaps.len(), 2, "{gaps:?}");
    for part in ["lines may be missing", "from byte 24", "app.log.2.xz"] {
        assert_contains(&gaps.concat(), part);
        log.up.process.wait_for_log(part);
    }
}

#[test]
fn a_damaged_rotated_file_is_reported_and_passed() {
    let mut log = Log::stopped_after(0..5000);
    let mut packed = gzip(fs::read(log.dir.path("app.log")).unwrap());
    let middle = packed.len() / 2;
    packed[middle..].fill(0xff);
    log.dir.write("app.log.1.gz", packed);
    log.dir.write("app.log", numbered(5000..5003));
    log.up.restart();
    log.assert_logged(0..5003);
    assert_contains(&log.gaps().concat(), "lines may be missing");
}

#[test]
fn a_backup_of_a_small_file_is_not_taken_for_its_rotation() {
    let mut log = Log::stopped_after(0..3);
    fs::copy(log.dir.path("app.log"), log.dir.path("app.log.bak")).unwrap();
    log.add(3..5);
    log.up.restart();
    log.assert_logged(0..5);
}

#[test]
fn a_link_to_the_days_file_is_followed_through_the_days_between() {
    let mut log = Log::stopped_after(0..3);
    log.rename("app.log", "app-2026-01-01.log");
    log.dir.write("app-2026-01-02.log", numbered(3..6));
    let today = log.dir.write("app-2026-01-03.log", numbered(6..9));
    std::os::unix::fs::symlink(today, log.dir.path("app.log")).unwrap();
    log.up.restart();
    log.assert_logged(0..9);
}

#[test]
fn a_bookmark_of_format_1_finds_its_rotated_file() {
    let mut log = Log::stopped_after(0..3);
    let files = fs::read_dir(log.up.dir.path("data")).unwrap().map(|it| it.unwrap().path());
    let path = files.into_iter().find(|it| it.extension() == Some("source".as_ref())).unwrap();
    // The hash is of the file's three lines.
    let stored = json!({"format": 1, "stretch": 1, "inode": 1, "head_hash": 18_171_483_759_161_047_505u64, "offset": 24, "slot": 0});
    fs::write(path, stored.to_string()).unwrap();
    log.add(3..6);
    log.rename("app.log", "app.log.1");
    log.add(6..9);
    log.up.restart();
    log.assert_logged(0..9);
}

#[test]
fn a_file_in_utf_16_is_followed_across_a_restart() {
    let mut log = Log::start(utf_16(&numbered(0..3).replace('\n', "\r\n")), 3);
    log.up.process.terminate();
    append(&log.dir.path("app.log"), &utf_16("{\"ts\":1700000000}\n{\"n\":3}\n")[2..]);
    log.up.restart();
    log.assert_logged(0..4);
    assert_contains(&log.up.await_topic("set-aside", 1)[0].to_string(), "epoch seconds");
}
