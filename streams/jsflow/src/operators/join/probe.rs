//! A join whose left rows are looked up in an index of the right side, as its result is sent.

use roost_memory::must_stop;
use smallvec::SmallVec;

use super::{HotKeys, Index, LEFT};
use crate::operators::{Ordered, Work, through_steps};
use crate::plan::{Flow, Joining};
use crate::row::Row;
use crate::services::Threads;

const ROWS_PER_STAGE: usize = 32;
const ROWS_PER_JOB: usize = 1024;
/// Probing goes on in rounds, so that a large result is never held whole.
const JOBS_PER_ROUND: usize = 16;

/// Takes a flow's rows, some at a time and in order.
pub(crate) type RowSink<'s> = &'s mut dyn FnMut(&[Row], &mut Work);

type Stage<T> = SmallVec<[T; ROWS_PER_STAGE]>;

impl Index {
    /// Gives the rows that `left` makes in `flow`, which is a probing join, in order.
    pub fn probe(
        &self,
        join: (&Flow, &Joining),
        left: &[Row],
        hot_keys: &HotKeys,
        threads: &Threads,
        work: &mut Work,
        sink: RowSink,
    ) {
        // A round frees the last one's rows as it goes, and reuses their memory while it is cached.
        let mut spent = Vec::<Vec<Row>>::new();
        for round in left.chunks(ROWS_PER_JOB * JOBS_PER_ROUND) {
            let jobs =
                round.chunks(ROWS_PER_JOB).map(|rows| (rows, spent.pop().unwrap_or_default()));
            let results = threads.map(jobs.collect(), |(rows, mut given), _| {
                let mut own = work.fork();
                given.clear();
                given.reserve(rows.len());
                for rows in rows.chunks(ROWS_PER_STAGE) {
                    self.probe_few(join, rows, hot_keys, &mut own, &mut given);
                }
                (given, own)
            });
            for (given, own) in results {
                work.absorb(own);
                sink(&given, work);
                spent.push(given);
            }
        }
    }

    /// Each stage goes over all rows before the next, so that their cache misses overlap.
    fn probe_few(
        &self,
        (flow, joining): (&Flow, &Joining),
        rows: &[Row],
        hot_keys: &HotKeys,
        work: &mut Work,
        given: &mut Vec<Row>,
    ) {
        let site = flow.site;
        rows.iter().for_each(Row::touch);
        let keys = rows.iter().map(|row| joining.key(LEFT, row, site, work));
        let keys = Stage::from_iter(keys.map(|key| key.filter(|key| !hot_keys.contains(key))));
        let matches = Stage::from_iter(keys.iter().map(|key| self.0.get(key.as_ref()?)));
        let firsts = matches.iter().filter_map(|&rights| rights?.iter().next());
        firsts.for_each(|first| first.row.touch());
        let mut give = |row: Option<Row>, work: &mut Work| {
            if let Some(row) = row {
                through_steps(&flow.steps, row, work, &mut |row, _| given.push(row));
            }
        };
        for ((row, key), rights) in rows.iter().zip(&keys).zip(matches) {
            work.meters[site].take();
            let mut is_unmatched = joining.preserves[LEFT] && key.is_some();
            for right in rights.into_iter().flat_map(Ordered::iter).take_while(|_| !must_stop()) {
                if let Some(paired) = joining.pair([row, &right.row], site, work) {
                    is_unmatched = false;
                    give(paired, work);
                }
            }
            if is_unmatched {
                give(joining.unmatched(LEFT, row, site, work), work);
            }
        }
    }
}
