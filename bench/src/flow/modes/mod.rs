//! Stream, batch and auto on the same records: three processes that take their steps in turn.

mod child;
mod memory;
mod verdicts;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

pub use self::child::run_contender;
use self::child::{Job, Step};
use super::cases::{CASES, Kind};
use super::events::{RECORD_BYTES, RECORDS_PER_SECOND};
use super::options::{Options, RunMode};
use crate::args::flag_value;
use crate::experiment::interleave;
use crate::lab::{Core, Lab, proc_bytes};
use crate::launch::{POLL, Process, roost_command, until};
use crate::report::{Section, rounded};

/// The budget of a task where memory is not under test. It is the default of `flow.memory`.
const BYTES_FOR_A_TASK: usize = 2 << 30;
const LONGEST_STEP: Duration = Duration::from_secs(15 * 60);

/// Measures the wanted cases. One that fails does not stop the others.
pub async fn run(lab: &Lab, options: &Options, section: &mut Section) {
    let threads = options.threads.unwrap_or(lab.core_ids(Core::Any).len());
    let per_second_each = options.scaled(RECORDS_PER_SECOND / 2);
    section.notes.push(format!(
        "{per_second_each} records a second from each source; threads for batch work: {threads}"
    ));
    for (index, case) in CASES.iter().enumerate() {
        if !options.cases.is_empty() && !options.cases.iter().any(|name| name == case.name) {
            continue;
        }
        let job = Job {
            socket: String::new(),
            case: index,
            mode: RunMode::Auto,
            per_second_each,
            rounds: options.rounds.unwrap_or(case.rounds),
            threads,
            budget_bytes: BYTES_FOR_A_TASK * case.windows.len(),
        };
        let (started, earlier) = (Instant::now(), section.findings.len());
        let measured = measure(lab, job).await;
        let judged =
            measured.and_then(|(budget, steps)| verdicts::judge(section, case, budget, &steps));
        if let Err(error) = judged {
            section.fail(case.name, &error);
        }
        for finding in &section.findings[earlier..] {
            eprintln!("  {}: {}", finding.case, rounded(finding.value.median));
        }
        eprintln!("  {} took {} s", case.name, started.elapsed().as_secs());
    }
}

/// Gives auto's budget, and the timed steps of each of [`RunMode::ALL`].
async fn measure(lab: &Lab, mut job: Job) -> Result<(f64, Vec<Vec<Step>>)> {
    let case = &CASES[job.case];
    let records: usize =
        case.sources(job.per_second_each, job.rounds).map(|it| it.count()).iter().sum();
    let text_bytes = (records * RECORD_BYTES * RunMode::ALL.len()) as f64;
    ensure!(
        text_bytes < proc_bytes("/proc/meminfo", "MemAvailable")? / 2.0,
        "the input would take over half of the free memory: lower --rounds or --scale"
    );

    // Loading and the first firing are not timed, so they run side by side.
    let mut stream = Contender::start(lab, RunMode::Stream, &job).await?;
    let mut batch = Contender::start(lab, RunMode::Batch, &job).await?;
    if case.kind == Kind::Mixed {
        let (most, least) = (stream.first_step().await?, batch.first_step().await?);
        job.budget_bytes = most.estimated_bytes.midpoint(least.estimated_bytes) as usize;
    }
    let mut contenders = [stream, batch, Contender::start(lab, RunMode::Auto, &job).await?];
    for contender in &mut contenders {
        contender.first_step().await?;
    }
    let steps = interleave(job.rounds, &mut contenders, Contender::step).await?;
    Ok((job.budget_bytes as f64, steps))
}

struct Contender {
    process: Process,
    socket: BufReader<UnixStream>,
    first: Option<Step>,
}

impl Contender {
    async fn start(lab: &Lab, mode: RunMode, job: &Job) -> Result<Self> {
        let name = lab.name(&flag_value(mode));
        let job = Job { mode, socket: lab.path(&name, "sock"), ..job.clone() };
        let listener = UnixListener::bind(&job.socket)?;
        let arguments = ["bench", "flow", "--contender", &serde_json::to_string(&job)?];
        let mut process = lab.spawn(&name, Core::Any, &mut roost_command(None, &arguments)?)?;
        let (socket, _) = until(&format!("{name} to start"), POLL, async || {
            process.ensure_running()?;
            Ok(listener.accept().now_or_never().transpose()?)
        })
        .await?;
        Ok(Self { process, socket: BufReader::new(socket), first: None })
    }

    /// Returns the first step, which the process takes without being asked.
    async fn first_step(&mut self) -> Result<&Step> {
        let first = match self.first.take() {
            Some(step) => step,
            None => self.receive().await?,
        };
        Ok(self.first.insert(first))
    }

    async fn step(&mut self) -> Result<Step> {
        self.process.ensure_running()?;
        self.socket.write_all(b"\n").await?;
        self.receive().await
    }

    async fn receive(&mut self) -> Result<Step> {
        let mut line = String::new();
        let read = tokio::time::timeout(LONGEST_STEP, self.socket.read_line(&mut line)).await;
        let name = self.process.name.clone();
        let read = read.with_context(|| format!("{name} took over {LONGEST_STEP:?} for a step"))?;
        if read.unwrap_or(0) == 0 {
            self.process.finish().await?;
            bail!("{name} ended before its last step");
        }
        Ok(serde_json::from_str(&line)?)
    }
}
