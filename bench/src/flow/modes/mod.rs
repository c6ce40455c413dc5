//! Stream, batch and auto on the same records: three processes that take their steps in turn.

mod child;
mod memory;
mod verdicts;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

pub use self::child::contend;
use self::child::{Orders, Step};
use super::cases::{CASES, Kind};
use super::events::{RECORD_BYTES, RECORDS_PER_SECOND};
use super::options::{Options, Way};
use crate::args::name_of;
use crate::experiment::interleave;
use crate::lab::{Core, Lab, size_field};
use crate::launch::{POLL, Process, roost_command, until};
use crate::report::{Section, number};

/// Where the budget is not the subject. It is the default of `flow.memory`.
const BYTES_FOR_A_TASK: usize = 2 << 30;
const LONGEST_STEP: Duration = Duration::from_secs(15 * 60);

/// A case that fails spares the others.
pub async fn run(lab: &Lab, options: &Options, section: &mut Section) {
    let threads = options.threads.unwrap_or(lab.numbers_of(Core::Any).len());
    let per_second_each = options.scaled(RECORDS_PER_SECOND / 2);
    section.notes.push(format!(
        "{per_second_each} records a second from each source; threads for batch work: {threads}"
    ));
    for (index, case) in CASES.iter().enumerate() {
        if !options.cases.is_empty() && !options.cases.iter().any(|name| name == case.name) {
            continue;
        }
        let orders = Orders {
            socket: String::new(),
            case: index,
            way: Way::Auto,
            per_second_each,
            rounds: options.rounds.unwrap_or(case.rounds),
            threads,
            budget_bytes: BYTES_FOR_A_TASK * case.windows.len(),
        };
        let (started, earlier) = (Instant::now(), section.findings.len());
        let measured = measure(lab, orders).await;
        let judged =
            measured.and_then(|(budget, steps)| verdicts::judge(section, case, budget, &steps));
        if let Err(error) = judged {
            section.fail(case.name, &error);
        }
        for finding in &section.findings[earlier..] {
            eprintln!("  {}: {}", finding.case, number(finding.value.median));
        }
        eprintln!("  {} took {} s", case.name, started.elapsed().as_secs());
    }
}

/// Gives auto's budget, and the timed steps of each of [`Way::ALL`].
async fn measure(lab: &Lab, mut orders: Orders) -> Result<(f64, Vec<Vec<Step>>)> {
    let case = &CASES[orders.case];
    let records: usize =
        case.sources(orders.per_second_each, orders.rounds).map(|it| it.count()).iter().sum();
    let text_bytes = (records * RECORD_BYTES * Way::ALL.len()) as f64;
    ensure!(
        text_bytes < size_field("/proc/meminfo", "MemAvailable")? / 2.0,
        "the input would take over half of the free memory: lower --rounds or --scale"
    );

    // Loading and the first firing are not timed, so they run side by side.
    let mut stream = Contender::start(lab, Way::Stream, &orders).await?;
    let mut batch = Contender::start(lab, Way::Batch, &orders).await?;
    if case.kind == Kind::Mixed {
        let (most, least) = (stream.first_step().await?, batch.first_step().await?);
        orders.budget_bytes = most.estimated_bytes.midpoint(least.estimated_bytes) as usize;
    }
    let mut contenders = [stream, batch, Contender::start(lab, Way::Auto, &orders).await?];
    for contender in &mut contenders {
        contender.first_step().await?;
    }
    let steps = interleave(orders.rounds, &mut contenders, Contender::step).await?;
    Ok((orders.budget_bytes as f64, steps))
}

struct Contender {
    process: Process,
    link: BufReader<UnixStream>,
    first: Option<Step>,
}

impl Contender {
    async fn start(lab: &Lab, way: Way, orders: &Orders) -> Result<Self> {
        let name = lab.name(&name_of(way));
        let orders = Orders { way, socket: lab.path(&name, "sock"), ..orders.clone() };
        let listener = UnixListener::bind(&orders.socket)?;
        let arguments = ["bench", "flow", "--contender", &serde_json::to_string(&orders)?];
        let mut process = lab.spawn(&name, Core::Any, &mut roost_command(None, &arguments)?)?;
        let (link, _) = until(&format!("{name} to start"), POLL, async || {
            process.ensure_running()?;
            Ok(listener.accept().now_or_never().transpose()?)
        })
        .await?;
        Ok(Self { process, link: BufReader::new(link), first: None })
    }

    /// The process takes it unasked.
    async fn first_step(&mut self) -> Result<&Step> {
        let first = match self.first.take() {
            Some(step) => step,
            None => self.receive().await?,
        };
        Ok(self.first.insert(first))
    }

    async fn step(&mut self) -> Result<Step> {
        self.process.ensure_running()?;
        self.link.write_all(b"\n").await?;
        self.receive().await
    }

    async fn receive(&mut self) -> Result<Step> {
        let mut line = String::new();
        let read = tokio::time::timeout(LONGEST_STEP, self.link.read_line(&mut line)).await;
        let name = self.process.name.clone();
        let read = read.with_context(|| format!("{name} took over {LONGEST_STEP:?} for a step"))?;
        if read.unwrap_or(0) == 0 {
            self.process.finish().await?;
            bail!("{name} ended before its last step");
        }
        Ok(serde_json::from_str(&line)?)
    }
}
