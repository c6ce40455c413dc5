//! Runs a text over files on the local engine and on a real Flink cluster, and compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use roost_flink::LoopbackFlink;
use roost_jsflow::{
    FileInput, FileJob, Mode, Observer, Output, Run, RunOptions, Scripts, Sink, Task, TaskSet,
    Threads, print_records,
};
use roost_model::TopicName;
use roost_records::Records;

/// Each file's name and content. An input's name starts with its topic.
pub type Files<'f> = &'f [(&'f str, &'f [u8])];

const MAX_FILE_BYTES: usize = 64 << 20;
/// Odd, and more than one task manager has.
const PARALLELISM: usize = 3;

/// One job at a time, as each takes most of the slots.
static CLUSTER: LazyLock<Mutex<LoopbackFlink>> = LazyLock::new(|| {
    let installed = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/flink");
    let home = std::env::var_os("FLINK_HOME").map_or_else(installed, PathBuf::from);
    let flink = LoopbackFlink::start(&home, 2);
    flink.expect("this test needs Flink, which scripts/test installs").into()
});

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    pub printed: Vec<String>,
    /// By task, output and name: each value in turn, with its expiry.
    pub values: BTreeMap<(String, usize, String), Vec<String>>,
    /// Not their counts: Flink sets a row aside once, and the local engine at each firing.
    pub set_aside: BTreeSet<String>,
    pub written: BTreeMap<String, String>,
}

impl Seen {
    fn note(&mut self, task: &Task, output: Output) -> std::io::Result<()> {
        match output {
            Output::SetAside(aside) => {
                _ = self.set_aside.insert(format!("{}: {}", task.name(), aside.reason))
            }
            Output::Keyed { sink, name, json, expires_at, .. } => {
                let values =
                    self.values.entry((task.name().into(), sink, name.into())).or_default();
                let value =
                    json.map_or("gone".into(), |json| format!("{json} until {expires_at:?}"));
                values.push(value);
                values.dedup();
            }
            _ => {}
        }
        let mut printed = Vec::new();
        print_records(task, output, &mut printed)?;
        self.printed.extend(str::from_utf8(&printed).unwrap().lines().map(String::from));
        Ok(())
    }

    /// The first thing in which Flink's differs from this one.
    pub fn difference(&self, flink: &Self) -> Option<String> {
        fn first<T: PartialEq + std::fmt::Debug>(
            ours: impl IntoIterator<Item = T>,
            theirs: impl IntoIterator<Item = T>,
        ) -> Option<String> {
            let (mut ours, mut theirs) = (ours.into_iter(), theirs.into_iter());
            let mut pairs = std::iter::from_fn(|| {
                Some((ours.next(), theirs.next())).filter(|it| *it != (None, None))
            });
            pairs.find(|(a, b)| a != b).map(|(a, b)| format!("local {a:?}\nFlink {b:?}"))
        }
        (first(&self.printed, &flink.printed))
            .or_else(|| first(&self.values, &flink.values))
            .or_else(|| first(&self.written, &flink.written))
            .or_else(|| first(self.set_aside.difference(&flink.set_aside), []))
    }
}

/// The paths in `text` are taken within a new folder, which starts with `stored`.
fn run(
    text: &str,
    [inputs, stored]: [Files; 2],
    scripts: &dyn Scripts,
    on_flink: Option<Mode>,
) -> Result<Seen, String> {
    let folder = tempfile::tempdir().unwrap();
    let text = within(folder.path(), text, stored);
    let tasks = TaskSet::parse(&[("tasks.jsflow".into(), text)]).map_err(|it| it.to_string())?;
    let inputs = inputs.iter().map(|&(name, bytes)| FileInput {
        topic: TopicName::parse(name.split('.').next().unwrap()).unwrap(),
        name: name.into(),
        records: Records::parse(name, bytes.into(), MAX_FILE_BYTES).unwrap(),
    });
    let (mode, threads) = (on_flink.or(Some(Mode::Stream)), &Threads::default());
    let (memory_bytes, max_file_bytes) = (usize::MAX, MAX_FILE_BYTES);
    let options = RunOptions { mode, memory_bytes, max_file_bytes, threads, scripts };
    let mut run = Run::new(&tasks, inputs.collect(), options).map_err(|it| it.to_string())?;
    let mut seen = Seen::default();
    let watcher: Observer = &mut |task, output| seen.note(task, output);
    let execute = |job: &FileJob| CLUSTER.lock().unwrap().file_runner(PARALLELISM).execute(job);
    let finished = match on_flink {
        None => run.finish(watcher),
        Some(_) => run.finish_on_flink(&execute, watcher),
    };
    finished.map_err(|it| it.to_string())?;
    // The engines may take turns differently between tasks.
    seen.printed.sort_by_cached_key(|line| line.split_once(',').map(|(task, _)| task.to_owned()));
    for path in tasks.tasks().iter().flat_map(|task| task.sinks()).filter_map(Sink::path) {
        let name = Path::new(path).strip_prefix(&folder).unwrap().display().to_string();
        let content = std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        seen.written.extend(content.map(|content| (name, content)));
    }
    Ok(seen)
}

/// Fills the folder, and points the text's paths into it.
pub fn within(folder: &Path, text: &str, stored: Files) -> String {
    stored.iter().for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes).unwrap());
    let calls = ["read(\"", "read('", "write(\"", "write('", "append(\"", "append('", "FROM '"];
    calls.iter().fold(text.into(), |text: String, call| {
        text.replace(call, &format!("{call}{}/", folder.display()))
    })
}

/// Compares with both of Flink's modes. Returns what they all gave.
pub fn compare_engines(
    text: &str,
    files: [Files; 2],
    scripts: &dyn Scripts,
) -> Result<Seen, String> {
    let local = run(text, files, scripts, None)?;
    for mode in [Mode::Stream, Mode::Batch] {
        if let Some(difference) = local.difference(&run(text, files, scripts, Some(mode))?) {
            return Err(format!("as {mode}:\n{difference}"));
        }
    }
    Ok(local)
}
