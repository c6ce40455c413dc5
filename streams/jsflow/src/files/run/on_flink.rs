//! A run whose tasks Flink computes. The results then take the same way as the local engine's.

use std::collections::BTreeMap;
use std::io;

use super::{FileJob, Observer, Run};
use crate::cost::Mode;
use crate::engine::{Firing, Output};
use crate::flink::FlinkResult;

/// A streaming job runs all its operators at once, and each holds network buffers. So further tasks
/// get a job of their own, after it.
const MAX_SITES_PER_JOB: usize = 100;

impl Run<'_> {
    /// As [`finish`](Self::finish). `execute` returns once Flink has run a job to its end.
    pub fn finish_on_flink(
        &mut self,
        execute: &dyn Fn(&FileJob) -> io::Result<()>,
        observer: Observer,
    ) -> io::Result<()> {
        let mut tasks = self.runners.iter().map(|runner| runner.engine.task());
        tasks.try_for_each(|task| task.check_for_flink()).map_err(io::Error::other)?;
        self.finish_with(observer, |run, observer| {
            let mut results = Vec::new();
            for mode in [Mode::Batch, Mode::Stream] {
                // Flink can run in batches what the local engine cannot.
                let is_in_mode =
                    |at: &usize| run.options.mode.unwrap_or(run.runners[*at].engine.mode()) == mode;
                let chosen = Vec::from_iter(run.active.iter().copied().filter(is_in_mode));
                for together in run.jobs_of(chosen) {
                    let runners = together.iter().map(|&at| &run.runners[at]);
                    let job = FileJob::new(runners, &run.log, mode, run.options.scripts);
                    execute(&job)?;
                    for (runner, own) in together.into_iter().zip(job.into_results()) {
                        results.extend(own.into_iter().map(|result| (runner, result)));
                    }
                }
            }
            run.deliver(results, observer)
        })
    }

    /// Splits the runners into those that share a job.
    fn jobs_of(&self, runners: Vec<usize>) -> Vec<Vec<usize>> {
        let (mut jobs, mut room) = (Vec::<Vec<usize>>::new(), 0);
        for runner in runners {
            let sites = self.runners[runner].engine.task().sites.len();
            match jobs.last_mut().filter(|_| sites <= room) {
                Some(job) => job.push(runner),
                None => {
                    jobs.push(vec![runner]);
                    room = MAX_SITES_PER_JOB;
                }
            }
            room = room.saturating_sub(sites);
        }
        jobs
    }

    fn deliver(
        &mut self,
        mut results: Vec<(usize, FlinkResult)>,
        observer: Observer,
    ) -> io::Result<()> {
        results.sort_by(|a, b| a.1.rank(a.0).cmp(&b.1.rank(b.0)));
        // A part of a job that restarts sends its results again.
        results.dedup_by(|a, b| a.1.rank(a.0) == b.1.rank(b.0));
        let mut last_writes = BTreeMap::new();
        for (runner, result) in &results {
            if let Some((sink, moment)) = result.replaces_file(self.runners[*runner].engine.task())
            {
                last_writes.insert((*runner, sink), (moment, result.time()));
            }
        }
        for (runner, result) in &results {
            let write = result.replaces_file(self.runners[*runner].engine.task());
            if write.is_none_or(|(sink, moment)| last_writes[&(*runner, sink)].0 == moment) {
                self.drive(*runner, observer, |engine, _, host| {
                    result.deliver(engine.task(), host.deliver);
                    Ok(())
                })?;
            }
        }
        last_writes.into_iter().try_for_each(|((runner, sink), (_, time))| {
            self.drive(runner, observer, |_, _, host| {
                (host.deliver)(Output::Written { sink, firing: &Firing::external(time) });
                Ok(())
            })
        })
    }
}
