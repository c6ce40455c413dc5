//! Stops an appender at each of its steps, and checks the file after a replay.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use crate::{Appender, Records};

const NAMES: [&str; 4] = ["out.jsonl", "out.csv", "out.jsonl.gz", "out.tsv.gz"];
/// Steps of a commit: after this many have passed, the sidecar is in place, or the file written.
const ANNOUNCED: u32 = 2;
const WRITTEN: u32 = 3;
const STEPS: u32 = 5;

#[derive(Clone, Copy)]
enum Failure {
    Crash,
    Error,
}

thread_local! {
    /// How many points to pass before failing.
    static PLAN: Cell<Option<(u32, Failure)>> = const { Cell::new(None) };
}

pub(super) fn crash_point() -> io::Result<()> {
    match PLAN.take() {
        Some((0, Failure::Crash)) => resume_unwind(Box::new(())),
        Some((0, Failure::Error)) => return Err(io::ErrorKind::StorageFull.into()),
        plan => PLAN.set(plan.map(|(left, failure)| (left - 1, failure))),
    }
    Ok(())
}

/// Whether `work` was still running after `steps`.
fn crashes_after(steps: u32, work: impl FnOnce() -> io::Result<()>) -> bool {
    PLAN.set(Some((steps, Failure::Crash)));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    PLAN.set(None);
    outcome.map(Result::unwrap).is_err()
}

fn record(number: usize) -> String {
    format!(r#"{{"n":{number},"text":"two\nlines"}}"#)
}

/// Three records share each time.
fn append(appender: &mut Appender, numbers: impl IntoIterator<Item = usize>) -> io::Result<()> {
    numbers.into_iter().try_for_each(|number| appender.add(number as i64 / 3, &record(number)))?;
    appender.commit()
}

fn run(path: &Path, end: usize) -> io::Result<()> {
    append(&mut Appender::open_once(path, "T")?, 0..end)
}

fn content(path: &Path) -> Vec<String> {
    Records::read(path, usize::MAX).unwrap().iter().map(String::from).collect()
}

fn records(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(record).collect()
}

fn len(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

fn set_len(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

/// A file of records 0 and 1, whose appender crashed while it added 2 to 4.
fn crashed(name: &str, steps: u32) -> (tempfile::TempDir, PathBuf, u64) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    run(&path, 2).unwrap();
    let before = len(&path);
    assert!(crashes_after(steps, || run(&path, 5)));
    (folder, path, before)
}

#[test]
fn a_crash_at_any_step_neither_loses_nor_repeats() {
    for name in NAMES {
        for steps in 0..STEPS {
            let (_folder, path, _) = crashed(name, steps);
            assert!(!crashes_after(STEPS * 2, || run(&path, 7)));
            assert_eq!(content(&path), records(0..7), "{name}, step {steps}");
        }
    }
}

#[test]
fn an_append_torn_at_any_byte_is_redone() {
    for name in ["out.csv", "out.jsonl.gz"] {
        let (_folder, path, before) = crashed(name, WRITTEN);
        let sidecar = path.with_file_name(format!(".{name}.appended"));
        let (state, whole) = (fs::read(&sidecar).unwrap(), len(&path));
        for torn in before..whole {
            fs::write(&sidecar, &state).unwrap();
            set_len(&path, torn);
            if torn % 2 == 0 {
                set_len(&path, whole);
            }
            run(&path, 5).unwrap();
            assert_eq!(content(&path), records(0..5), "{name}, torn at {torn}");
        }
    }
}

#[test]
fn random_crashes_and_replays_leave_each_record_once() {
    const TOTAL: usize = 30;
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(NAMES[seed as usize % NAMES.len()]);
        let mut committed = 0;
        while committed < TOTAL {
            let steps = random.u32(0..3 * STEPS);
            let mut durable = len(&path);
            crashes_after(steps, || {
                let mut appender = Appender::open_once(&path, "T")?;
                let mut next = random.usize(..=committed) / 3 * 3;
                while next < TOTAL {
                    durable = len(&path);
                    let end = TOTAL.min(next + random.usize(1..6));
                    append(&mut appender, next..end)?;
                    (next, committed) = (end, committed.max(end));
                }
                durable = len(&path);
                Ok(())
            });
            if len(&path) > durable {
                set_len(&path, random.u64(durable..=len(&path)));
            }
        }
        assert_eq!(content(&path), records(0..TOTAL), "seed {seed}");
    }
}

#[test]
fn without_the_sidecar_a_replay_repeats() {
    let (folder, path, _) = crashed("out.jsonl", WRITTEN);
    fs::remove_file(folder.path().join(".out.jsonl.appended")).unwrap();
    run(&path, 5).unwrap();
    assert_eq!(content(&path), records((0..5).chain(0..5)));
}

#[test]
fn what_someone_adds_after_a_crash_is_kept() {
    let long = format!(r#"{{"theirs":"{}"}}"#, "x".repeat(500));
    for (steps, ours_before) in [(ANNOUNCED, 2), (WRITTEN, 5)] {
        for theirs in [r#"{"n":9}"#, &long] {
            let (_folder, path, _) = crashed("out.jsonl", steps);
            writeln!(File::options().append(true).open(&path).unwrap(), "{theirs}").unwrap();
            run(&path, 6).unwrap();
            let mut expected = records(0..6);
            expected.insert(ours_before, theirs.into());
            assert_eq!(content(&path), expected);
        }
    }
}

#[test]
fn a_file_put_in_its_place_after_a_crash_is_never_cut() {
    for lines in 0..30 {
        let (_folder, path, _) = crashed("out.jsonl", ANNOUNCED);
        fs::write(&path, "{\"a\":1}\n".repeat(lines)).unwrap();
        run(&path, 5).unwrap();
        assert_eq!(content(&path), [vec![r#"{"a":1}"#.into(); lines], records(2..5)].concat());
    }
}

#[test]
fn a_failed_commit_can_be_repeated() {
    for name in NAMES {
        for steps in 0..STEPS {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(name);
            let mut appender = Appender::open_once(&path, "T").unwrap();
            PLAN.set(Some((steps, Failure::Error)));
            assert!(append(&mut appender, 0..2).is_err());
            append(&mut appender, 2..4).unwrap();
            drop(appender);
            run(&path, 5).unwrap();
            assert_eq!(content(&path), records(0..5), "{name}, step {steps}");
        }
    }
}
