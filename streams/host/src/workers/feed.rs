//! The rows of all of a worker's queries, in the order of their times.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use roost_client::{CallTimeouts, Target};
use roost_model::{Stored, random_u64};
use roost_streams_model::StreamsCall;
use roost_streams_model::workers::{Pull, Pulled, QueryRow};

use super::DeployedWorker;
use super::overlap::{OVERLAP_MS, Overlap};
use super::run::Run;

const PULL_EVERY: Duration = Duration::from_millis(100);
const PATIENCE: CallTimeouts =
    CallTimeouts { hold: Duration::ZERO, reply: Duration::from_secs(60) };
/// The first pulls of a query may fail while its node has yet to hear of it.
const SHOW_ERROR_AFTER: Duration = Duration::from_secs(2);

struct Lane {
    rows: VecDeque<QueryRow>,
    /// No row of this time or earlier is still to be pulled.
    through: i64,
    /// The worker gets no row of this time or earlier.
    start: i64,
    overlap: Overlap,
    number: u64,
    due: Instant,
    /// Since when, and why.
    failing: Option<(Instant, String)>,
}

impl Lane {
    fn restarts_after(&self) -> i64 {
        self.start.max(self.through - OVERLAP_MS)
    }
}

pub(super) struct Feed {
    lanes: Vec<Lane>,
    /// In order, each with the index of its query. The reader takes them from here.
    pub ready: VecDeque<(usize, QueryRow)>,
}

impl Feed {
    pub fn new(worker: &DeployedWorker, mark: Option<i64>) -> Self {
        let lanes = worker.queries.iter().map(|query| {
            // A late event counts at its query's time, which is behind the clock by the delay.
            let created = worker.spec.created_ms as i64 - 1;
            let start =
                mark.map_or(created, |mark| created.max(mark - OVERLAP_MS)) - query.task.delay_ms();
            Lane {
                rows: VecDeque::new(),
                through: start,
                start,
                overlap: Overlap::default(),
                number: random_u64(),
                due: Instant::now(),
                failing: None,
            }
        });
        Self { lanes: lanes.collect(), ready: VecDeque::new() }
    }

    /// All rows through this time have been taken.
    pub fn taken_through(&self) -> i64 {
        let waiting = self
            .lanes
            .iter()
            .filter_map(|it| it.rows.front())
            .chain(self.ready.front().map(|it| &it.1));
        waiting
            .map(|row| row.time_ms - 1)
            .chain(self.lanes.iter().map(|it| it.through))
            .min()
            .unwrap_or(0)
    }

    pub fn error(&self) -> Option<String> {
        let mut failures = self.lanes.iter().filter_map(|lane| lane.failing.as_ref());
        failures
            .find(|(since, _)| since.elapsed() >= SHOW_ERROR_AFTER)
            .map(|(_, cause)| cause.clone())
    }

    /// Says how long nothing more is to be had.
    pub fn refill(&mut self, run: &Run) -> Duration {
        let now = Instant::now();
        for (index, lane) in
            self.lanes.iter_mut().enumerate().filter(|(_, it)| it.rows.is_empty() && it.due <= now)
        {
            let pulled = pull(run, index, lane);
            let has_more = pulled.as_ref().is_ok_and(|it| it.has_more);
            lane.due = if has_more { now } else { Instant::now() + PULL_EVERY };
            match pulled {
                Ok(Pulled { rows, through, .. }) => {
                    let bytes = rows.iter().map(|row| row.id.len() + row.json.len()).sum();
                    run.worker.queries[index].outflow.lock().other.note(run.now_ms(), bytes);
                    lane.rows = rows.into_iter().filter(|row| lane.overlap.is_new(row)).collect();
                    (lane.through, lane.failing) = (lane.through.max(through), None);
                    lane.overlap.forget_through(lane.restarts_after());
                    lane.number = lane.number.wrapping_add(1);
                }
                Err(cause) => {
                    let cause = format!(
                        "query {} gives no rows: {cause}",
                        run.worker.spec.queries[index].0
                    );
                    lane.failing =
                        Some((lane.failing.take().map_or(now, |(since, _)| since), cause));
                    // Its node may have gone on, or hold an older state under the same number.
                    lane.number = random_u64();
                }
            }
        }
        self.merge();
        let empty = self.lanes.iter().filter(|lane| lane.rows.is_empty());
        empty
            .map(|lane| lane.due.saturating_duration_since(Instant::now()))
            .min()
            .unwrap_or_default()
    }

    /// A row is ready once no query can still give an earlier one.
    fn merge(&mut self) {
        loop {
            let next = |lane: &Lane| {
                lane.rows.front().map_or((lane.through + 1, true), |row| (row.time_ms, false))
            };
            let first = self.lanes.iter_mut().enumerate().min_by_key(|(_, lane)| next(lane));
            let Some(row) = first.and_then(|(index, lane)| Some((index, lane.rows.pop_front()?)))
            else {
                return;
            };
            self.ready.push_back(row);
        }
    }
}

fn pull(run: &Run, query: usize, lane: &Lane) -> Result<Pulled, String> {
    let (context, spec) = (&run.host.context, &run.worker.spec);
    let request = Pull {
        worker: spec.name.clone(),
        revision: spec.revision,
        query: query as u16,
        number: lane.number,
        after: lane.restarts_after(),
    };
    match run.placement_guard.read(|placed| placed.stages.get(query).copied()).flatten() {
        Some(node) if node != context.node.session() => {
            let call = StreamsCall::Pull(request);
            let reply =
                context.runtime.block_on(context.cluster.call(Target::Node(node), &call, PATIENCE));
            Pulled::decode(reply.map_err(|it| it.to_string())?.body()).map_err(|it| it.to_string())
        }
        _ => run.host.stages.pull(context, &request).map_err(|it| it.to_string()),
    }
}
