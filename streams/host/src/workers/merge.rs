//! The rows of all of a worker's queries, in the order of their times.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use roost_client::{CallTimeouts, Target};
use roost_model::{Stored, random_u64};
use roost_streams_model::StreamsCall;
use roost_streams_model::workers::{Pull, Pulled, QueryRow};

use super::instance::Instance;
use super::overlap::{OVERLAP_MS, Overlap};
use crate::deployment::DeployedWorker;

const PULL_EVERY: Duration = Duration::from_millis(100);
const TIMEOUTS: CallTimeouts =
    CallTimeouts { hold: Duration::ZERO, reply: Duration::from_secs(60) };
/// The first pulls of a query may fail while its node has yet to hear of it.
const SHOW_ERROR_AFTER: Duration = Duration::from_secs(2);

struct QueryCursor {
    rows: VecDeque<QueryRow>,
    /// No row of this time or earlier is still to be pulled.
    through: i64,
    /// The worker gets no row of this time or earlier.
    start: i64,
    overlap: Overlap,
    number: u64,
    due: Instant,
    /// Says since when its pulls fail, and why.
    failing: Option<(Instant, String)>,
}

impl QueryCursor {
    fn restarts_after(&self) -> i64 {
        self.start.max(self.through - OVERLAP_MS)
    }
}

pub(super) struct RowMerge {
    cursors: Vec<QueryCursor>,
    /// The reader takes the rows from here, in order. Each comes with the index of its query.
    pub ready: VecDeque<(usize, QueryRow)>,
}

impl RowMerge {
    pub fn new(worker: &DeployedWorker, watermark: Option<i64>) -> Self {
        let cursors = worker.queries.iter().map(|query| {
            // A late event counts at its query's time, which is behind the clock by the delay.
            let created = worker.spec.created_ms as i64 - 1;
            let start = watermark.map_or(created, |watermark| created.max(watermark - OVERLAP_MS))
                - query.task.delay_ms();
            QueryCursor {
                rows: VecDeque::new(),
                through: start,
                start,
                overlap: Overlap::default(),
                number: random_u64(),
                due: Instant::now(),
                failing: None,
            }
        });
        Self { cursors: cursors.collect(), ready: VecDeque::new() }
    }

    /// All rows through this time have been taken.
    pub fn taken_through(&self) -> i64 {
        let waiting = self.cursors.iter().filter_map(|it| it.rows.front());
        let waiting = waiting.chain(self.ready.front().map(|it| &it.1)).map(|row| row.time_ms - 1);
        waiting.chain(self.cursors.iter().map(|it| it.through)).min().unwrap_or(0)
    }

    pub fn error(&self) -> Option<String> {
        let mut failures = self.cursors.iter().filter_map(|cursor| cursor.failing.as_ref());
        let lasting = failures.find(|(since, _)| since.elapsed() >= SHOW_ERROR_AFTER);
        lasting.map(|(_, cause)| cause.clone())
    }

    /// Says how long nothing more is to be had.
    pub fn refill(&mut self, instance: &Instance) -> Duration {
        let now = Instant::now();
        let cursors = self.cursors.iter_mut().enumerate();
        for (index, cursor) in cursors.filter(|(_, it)| it.rows.is_empty() && it.due <= now) {
            let pulled = pull(instance, index, cursor);
            let has_more = pulled.as_ref().is_ok_and(|it| it.has_more);
            cursor.due = if has_more { now } else { Instant::now() + PULL_EVERY };
            match pulled {
                Ok(Pulled { rows, through, .. }) => {
                    let bytes = rows.iter().map(|row| row.id.len() + row.json.len()).sum();
                    instance.worker.queries[index]
                        .outflow
                        .lock()
                        .other
                        .note(instance.now_ms(), bytes);
                    cursor.rows =
                        rows.into_iter().filter(|row| cursor.overlap.is_new(row)).collect();
                    (cursor.through, cursor.failing) = (cursor.through.max(through), None);
                    cursor.overlap.forget_through(cursor.restarts_after());
                    cursor.number = cursor.number.wrapping_add(1);
                }
                Err(cause) => {
                    let id = &instance.worker.spec.queries[index].0;
                    let since = cursor.failing.take().map_or(now, |(since, _)| since);
                    cursor.failing = Some((since, format!("query {id} gives no rows: {cause}")));
                    // Its node may have gone on, or hold an older state under the same number.
                    cursor.number = random_u64();
                }
            }
        }
        self.merge();
        let empty = self.cursors.iter().filter(|cursor| cursor.rows.is_empty());
        let due = empty.map(|cursor| cursor.due).min();
        due.map_or(Duration::ZERO, |due| due.saturating_duration_since(Instant::now()))
    }

    /// A row is ready once no query can still give an earlier one.
    fn merge(&mut self) {
        let next = |cursor: &QueryCursor| {
            cursor.rows.front().map_or((cursor.through + 1, true), |row| (row.time_ms, false))
        };
        while let Some((index, cursor)) =
            self.cursors.iter_mut().enumerate().min_by_key(|it| next(it.1))
            && let Some(row) = cursor.rows.pop_front()
        {
            self.ready.push_back((index, row));
        }
    }
}

fn pull(
    instance: &Instance,
    query: usize,
    cursor: &QueryCursor,
) -> Result<Pulled, Box<dyn std::error::Error>> {
    let (context, spec) = (&instance.host.context, &instance.worker.spec);
    let request = Pull {
        worker: spec.name.clone(),
        revision: spec.revision,
        query: query as u16,
        number: cursor.number,
        after: cursor.restarts_after(),
    };
    match instance.guard.read(|placed| placed.stages.get(query).copied()).flatten() {
        Some(node) if node != context.node.session() => {
            let call = StreamsCall::Pull(request);
            let reply = context.cluster.call(Target::Node(node), &call, TIMEOUTS);
            Ok(Pulled::decode(context.block_on(reply)?.body())?)
        }
        _ => Ok(instance.host.stages.pull(context, &request)?),
    }
}
