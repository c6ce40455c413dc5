//! One case in one mode, in a process of its own. It takes a step whenever it is sent a byte.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use roost_jsflow::{Absent, FileInput, Mode, Output, Run, RunOptions, TaskRun, TaskSet, Threads};
use roost_model::TopicName;
use roost_records::Records;
use serde::{Deserialize, Serialize};

use super::memory::{peak_bytes, reset_peak};
use crate::flow::cases::CASES;
use crate::flow::events::START_MS;
use crate::flow::options::RunMode;

/// One row in so many goes into the checksum.
const SAMPLE_EVERY: usize = 1024;

#[derive(Clone, Deserialize, Serialize)]
pub struct Job {
    pub socket: String,
    /// An index into [`CASES`].
    pub case: usize,
    pub mode: RunMode,
    pub per_second_each: usize,
    pub rounds: usize,
    pub threads: usize,
    pub budget_bytes: usize,
}

/// The first step ends with the first firing, and each later one takes a period of the case.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Step {
    pub intake: Duration,
    pub firing: Duration,
    /// This and the next two are totals since the start.
    pub rows: usize,
    pub checksum: u64,
    pub peak_bytes: f64,
    pub estimated_bytes: f64,
    /// The resident size that `peak_bytes` leaves out.
    pub input_bytes: f64,
    /// The mode that each task runs in.
    pub modes: Vec<String>,
}

pub fn run_contender(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job).context("cannot read --contender")?;
    let case = CASES.get(job.case).context("there is no such case")?;
    let mut parent = UnixStream::connect(&job.socket)?;
    let tasks = TaskSet::parse(&case.files())?;
    let mut inputs = Vec::new();
    let sources = case.sources(job.per_second_each, job.rounds);
    for (name, source) in ["Source1", "Source2"].into_iter().zip(sources) {
        let records = Records::parse(name, source.json_lines()?, usize::MAX)?;
        inputs.push(FileInput { topic: TopicName::parse(name)?, name: name.into(), records });
    }
    let mode = match job.mode {
        RunMode::Stream => Some(Mode::Stream),
        RunMode::Batch => Some(Mode::Batch),
        RunMode::Auto => None,
    };
    let options = RunOptions {
        mode,
        memory_bytes: job.budget_bytes,
        max_file_bytes: 0,
        threads: &Threads::new(job.threads, || ())?,
        scripts: &Absent,
    };
    let mut run = Run::new(&tasks, inputs, options)?;
    let input_bytes = reset_peak()?;

    let time_of = |second: usize| START_MS + second as i64 * 1000;
    run.start_at(time_of(case.first_firing()));
    let (mut emitted, mut next) = (Checksum::default(), case.first_firing());
    for round in 0..=job.rounds {
        let (mut intake, mut firing) = (Duration::ZERO, Duration::ZERO);
        while next <= case.first_firing() + round * case.period() {
            for (end, spent) in [(time_of(next) - 1, &mut intake), (time_of(next), &mut firing)] {
                let started = Instant::now();
                run.advance_to(end, &mut |_, output| emitted.take(output))?;
                *spent += started.elapsed();
            }
            next += case.tick();
        }
        let tasks = run.report();
        let step = Step {
            intake,
            firing,
            rows: emitted.rows,
            checksum: emitted.sample.finish(),
            peak_bytes: peak_bytes()? - input_bytes,
            estimated_bytes: estimated_bytes(&tasks),
            input_bytes,
            modes: tasks.iter().map(|task| task.choice.mode.to_string()).collect(),
        };
        writeln!(parent, "{}", serde_json::to_string(&step)?)?;
        // It waits after the last step too, as freeing the run would slow the others' turns.
        if parent.read(&mut [0])? == 0 {
            break;
        }
    }
    Ok(())
}

/// Sums memory as the choice of modes does: tasks fire in turn, so batch ones share working room.
fn estimated_bytes(tasks: &[TaskRun]) -> f64 {
    let held = |task: &TaskRun| match task.choice.mode {
        Mode::Stream => task.estimate.stream.memory_bytes,
        Mode::Batch => task.estimate.batch_idle_bytes,
    };
    let working = |task: &TaskRun| task.estimate.cost(task.choice.mode).memory_bytes - held(task);
    tasks.iter().map(held).sum::<f64>() + tasks.iter().map(working).fold(0.0, f64::max)
}

#[derive(Default)]
struct Checksum {
    rows: usize,
    sample: DefaultHasher,
}

impl Checksum {
    fn take(&mut self, output: Output) -> io::Result<()> {
        let Output::Records { firing, rows, .. } = output else {
            return Err(io::Error::other(format!("a task gave {output:?}")));
        };
        // Rows are sampled by place in the whole output, as the modes split it differently.
        let to_next = self.rows.next_multiple_of(SAMPLE_EVERY) - self.rows;
        for row in rows.iter().skip(to_next).step_by(SAMPLE_EVERY) {
            (firing.window_end, row.record().to_string()).hash(&mut self.sample);
        }
        self.rows += rows.len();
        Ok(())
    }
}
