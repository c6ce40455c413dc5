//! Chooses the modes of a run's tasks, and switches them.

use std::io;

use super::{Observer, Run, Runner};
use crate::cost::{Candidate, Choice, Estimate, Mode, Refusal, choose};

impl Run<'_> {
    pub(super) fn choose_again(&mut self, observer: Observer) -> io::Result<()> {
        self.new_events = 0;
        if self.options.mode.is_some() {
            return Ok(());
        }
        let estimates = Vec::from_iter(self.report().into_iter().map(|run| run.estimate));
        let choices = self.choose(&estimates, true).unwrap_or_else(|refusal| refusal.choices);
        self.switch(choices, observer)
    }

    pub(super) fn choose(
        &self,
        estimates: &[Estimate],
        is_running: bool,
    ) -> Result<Vec<Choice>, Refusal> {
        let candidates =
            self.runners.iter().zip(estimates).map(|(Runner { engine, .. }, estimate)| Candidate {
                task: engine.task(),
                estimate,
                current: is_running.then(|| engine.mode()),
            });
        choose(&Vec::from_iter(candidates), self.options.memory_bytes)
    }

    /// Those that become batch go first, as they make room for the others.
    pub(super) fn switch(&mut self, choices: Vec<Choice>, observer: Observer) -> io::Result<()> {
        let is_batch = |(_, choice): &(usize, Choice)| choice.mode == Mode::Batch;
        let (batch, stream): (Vec<_>, Vec<_>) = choices.into_iter().enumerate().partition(is_batch);
        batch.into_iter().chain(stream).try_for_each(|(index, Choice { mode, reason })| {
            self.runners[index].reason = reason;
            self.drive(index, observer, |engine, _, host| engine.set_mode(mode, host))
        })
    }
}
