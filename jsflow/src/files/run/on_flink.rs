//! A run whose tasks Flink computes. The results then take the same way as the local engine's.

use std::collections::BTreeMap;
use std::io;

use super::{FileJob, Run, Watcher};
use crate::cost::Mode;
use crate::engine::{Firing, Output};
use crate::flink::FlinkResult;

impl Run<'_> {
    /// As [`finish`](Self::finish). `execute` returns once Flink has run a job to its end.
    pub fn finish_on_flink(
        &mut self,
        execute: &dyn Fn(&FileJob) -> io::Result<()>,
        watcher: Watcher,
    ) -> io::Result<()> {
        let mut tasks = self.runners.iter().map(|runner| runner.engine.task());
        tasks.try_for_each(|task| task.check_for_flink()).map_err(io::Error::other)?;
        self.finish_with(watcher, |run, watcher| {
            let mut results = Vec::new();
            for mode in [Mode::Batch, Mode::Stream] {
                // Flink can run in batches what the local engine cannot.
                let is_in_mode =
                    |at: &usize| run.options.mode.unwrap_or(run.runners[*at].engine.mode()) == mode;
                let chosen = Vec::from_iter(run.active.iter().copied().filter(is_in_mode));
                if chosen.is_empty() {
                    continue;
                }
                let runners = chosen.iter().map(|&at| &run.runners[at]);
                let job = FileJob::new(runners, &run.log, mode, run.options.scripts);
                execute(&job)?;
                for (runner, own) in chosen.into_iter().zip(job.into_results()) {
                    results.extend(own.into_iter().map(|result| (runner, result)));
                }
            }
            run.deliver(results, watcher)
        })
    }

    fn deliver(
        &mut self,
        mut results: Vec<(usize, FlinkResult)>,
        watcher: Watcher,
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
                self.drive(*runner, watcher, |engine, _, host| {
                    result.deliver(engine.task(), host.deliver);
                    Ok(())
                })?;
            }
        }
        last_writes.into_iter().try_for_each(|((runner, sink), (_, time))| {
            self.drive(runner, watcher, |_, _, host| {
                (host.deliver)(Output::Written { sink, firing: &Firing::elsewhere(time) });
                Ok(())
            })
        })
    }
}
