//! Runs a text over files in every mode, and checks that the modes agree.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use roost_jsflow::{
    FileInput, Mode, Output, Run, RunError, RunOptions, Sink, Task, Threads, Value, print_records,
};
use roost_records::Records;
use roost_sandbox::{Limits, Sandbox};

pub use crate::flink::Files;
use crate::flink::{compare_engines, within};
use crate::{task, tasks, topic};

const MAX_FILE_BYTES: usize = 64 << 20;
static THREADS: LazyLock<Threads> = LazyLock::new(Threads::default);

thread_local! {
    /// `FLINK_SUITE=1` sets it for every test, which takes long.
    pub static ALSO_ON_FLINK: Cell<bool> = std::env::var_os("FLINK_SUITE").is_some().into();
}

pub fn sandbox() -> Sandbox {
    // No test should pass the time limit on a busy machine.
    let limits = Limits { time: Duration::from_secs(60), ..Limits::default() };
    Sandbox::new(vec![env!("CARGO_BIN_EXE_jsflow-test-child").into()], limits)
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub printed: String,
    /// Features and `tokey` keys after the last event, and then after each change.
    pub keys: BTreeMap<String, String>,
    pub key_changes: Vec<String>,
    /// Sorted, as the modes come across them at different times.
    pub set_aside: Vec<String>,
    pub written: BTreeMap<String, String>,
}

impl Outcome {
    /// Such as `1000: 1 2; 2000: 3`, a window's end and its records.
    pub fn firings(&self) -> String {
        let (mut shown, mut last_end) = (String::new(), None);
        for line in self.printed.lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            let end = line.field("window_end");
            if last_end.replace(end.clone()).as_ref() != Some(end) {
                shown += &format!("{}{end}:", if shown.is_empty() { "" } else { "; " });
            }
            shown += &format!(" {}", line.field("record"));
        }
        shown.replace('"', "'")
    }

    fn note(&mut self, task: &Task, output: Output, keeps_keys: bool) -> std::io::Result<()> {
        match output {
            Output::SetAside(aside) => self.set_aside.push(aside.reason.clone()),
            Output::Keyed { sink, name, json, .. } => {
                let key = match task.sinks().nth(sink) {
                    Some(Sink::Feature(feature)) => format!("{{{name}}}:f:{feature}"),
                    _ => name.into(),
                };
                self.key_changes.push(format!("{key}={}", json.unwrap_or("gone")));
                match json.filter(|_| keeps_keys) {
                    Some(json) => drop(self.keys.insert(key, json.into())),
                    None => self.keys.retain(|own, _| !keeps_keys || *own != key),
                }
            }
            _ => {}
        }
        let mut printed = Vec::new();
        print_records(task, output, &mut printed)?;
        self.printed += str::from_utf8(&printed).unwrap();
        Ok(())
    }
}

pub fn start<'s>(
    text: &str,
    inputs: Files,
    (mode, memory_bytes): (Option<Mode>, usize),
    scripts: &'s Sandbox,
) -> Result<Run<'s>, RunError> {
    let input = |&(name, bytes): &(&str, &[u8])| {
        let records = Records::parse(name, bytes.into(), MAX_FILE_BYTES);
        let topic = topic(name.split('.').next().unwrap());
        Ok(FileInput { topic, name: name.into(), records: records.map_err(std::io::Error::other)? })
    };
    let inputs = inputs.iter().map(input).collect::<Result<_, RunError>>()?;
    let (max_file_bytes, threads) = (MAX_FILE_BYTES, &*THREADS);
    let options = RunOptions { mode, memory_bytes, max_file_bytes, threads, scripts };
    Run::new(&tasks(text), inputs, options)
}

/// The paths in `text` are taken within a new folder, which starts with `stored`.
fn run_as(mode: Option<Mode>, text: &str, inputs: Files, stored: Files) -> Result<Outcome, String> {
    let (folder, sandbox) = (tempfile::tempdir().unwrap(), sandbox());
    let prefix = format!("{}/", folder.path().display());
    let text = within(folder.path(), text, stored);
    let shown = |error: &dyn std::fmt::Display| error.to_string().replace(&prefix, "");

    let mut run = start(&text, inputs, (mode, 1 << 30), &sandbox).map_err(|it| shown(&it))?;
    let mut outcome = Outcome::default();
    run.advance_to(last_time(inputs) + 1, &mut |task, output| outcome.note(task, output, true))
        .and_then(|()| run.finish(&mut |task, output| outcome.note(task, output, false)))
        .map_err(|it| shown(&it))?;
    outcome.set_aside.sort();
    for path in tasks(&text).tasks().iter().flat_map(|task| task.sinks()).filter_map(Sink::path) {
        outcome.written.extend(std::fs::read_to_string(path).map(|text| (shown(&path), text)));
    }
    Ok(outcome)
}

fn last_time(inputs: Files) -> i64 {
    let times = inputs.iter().flat_map(|&(name, bytes)| {
        let records = Records::parse(name, bytes.into(), MAX_FILE_BYTES).unwrap();
        let time = |json| serde_json::from_str::<Value>(json).ok()?.field("ts").as_time();
        Vec::from_iter(records.iter().filter_map(time))
    });
    times.max().unwrap_or(0)
}

#[track_caller]
pub fn run_with(text: &str, inputs: Files, stored: Files) -> Result<Outcome, String> {
    let outcome = run_as(Some(Mode::Stream), text, inputs, stored);
    for mode in [Some(Mode::Batch), None] {
        assert_eq!(run_as(mode, text, inputs, stored), outcome, "{mode:?} against stream: {text}");
    }
    if outcome.is_ok() && ALSO_ON_FLINK.get() && crate::first_task(text).check_for_flink().is_ok() {
        let compared = compare_engines(text, [inputs, stored], &sandbox());
        compared.unwrap_or_else(|difference| panic!("{text}\n{difference}"));
    }
    outcome
}

/// Takes each topic's events in the short form of [`events`].
#[track_caller]
pub fn run(text: &str, inputs: &[(&str, &str)]) -> Outcome {
    let lines = Vec::from_iter(inputs.iter().map(|(name, short)| (*name, events(short))));
    let files = Vec::from_iter(lines.iter().map(|(name, lines)| (*name, lines.as_bytes())));
    run_with(text, &files, &[]).unwrap()
}

#[track_caller]
pub fn run_task(window: &str, operators: &str, events: &str) -> Outcome {
    run(&task(window, operators), &[("in", events)])
}

/// JSON Lines from `0 n=1 k='a'; 5 n=2`: each event's time, and then its fields.
pub fn events(short: &str) -> String {
    let lines = short.split(';').filter(|event| !event.trim().is_empty()).map(|event| {
        let mut words = event.split_whitespace();
        let time = words.next().unwrap();
        let fields =
            String::from_iter(words.map(|word| format!(",'{}", word.replacen('=', "':", 1))));
        format!("{{'ts':{time}{fields}}}\n").replace('\'', "\"")
    });
    lines.collect()
}
