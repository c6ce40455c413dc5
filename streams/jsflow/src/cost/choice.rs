//! Which tasks run as stream within a budget of memory.

use super::{Estimate, Mode, bytes, seconds};
use crate::plan::Task;

/// A running task becomes stream only if this share of the budget is still free afterwards, and
/// stops being so only when none is. With the next two, that keeps noise from switching it.
const HEADROOM: f64 = 0.1;
/// The share of its time that a running task must save to become stream.
const MIN_SWITCH_SAVING: f64 = 0.1;
/// How much more another task must save to take a stream's place.
const HYSTERESIS: f64 = 1.3;
/// A smaller share than this is rounding.
const NO_SAVING: f64 = 0.001;

#[derive(Clone, Copy)]
pub struct Candidate<'c> {
    pub task: &'c Task,
    pub estimate: &'c Estimate,
    /// The mode that the task runs in, or `None` if it is not running yet.
    pub current: Option<Mode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub mode: Mode,
    pub reason: String,
}

/// The tasks do not fit even with all of them as batch that can be.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    message: String,
    /// The choices that take the least memory, for tasks that are running already.
    pub choices: Vec<Choice>,
}

/// A choice for each candidate, in order.
pub fn choose(candidates: &[Candidate], budget_bytes: usize) -> Result<Vec<Choice>, Refusal> {
    let budget = budget_bytes as f64;
    let mut choices = starting_point(candidates, budget);
    let least = memory_of(candidates, &choices);
    if least > budget {
        return Err(refusal(candidates, choices, least, budget));
    }
    let mut order = Vec::from_iter(0..candidates.len());
    order.sort_by(|a, b| priority(&candidates[*b]).total_cmp(&priority(&candidates[*a])));
    // A task that becomes stream no longer needs room to work, which may let an earlier one in.
    while order.iter().filter(|at| switches(candidates, &mut choices, **at, budget)).count() > 0 {}
    Ok(choices)
}

/// Makes all tasks batch that can be. If that is too much, streams smaller than batch stay.
fn starting_point(candidates: &[Candidate], budget: f64) -> Vec<Choice> {
    let choices = |keeps_streams: bool| {
        Vec::from_iter(candidates.iter().map(|Candidate { estimate, current, .. }| {
            let is_smaller = estimate.stream.memory_bytes < estimate.batch.memory_bytes;
            let (mode, reason) = match estimate.needs_stream {
                Some(reason) => (Mode::Stream, reason),
                None if keeps_streams && is_smaller && *current == Some(Mode::Stream) => {
                    (Mode::Stream, "as batch it would need more memory")
                }
                None => (Mode::Batch, "the tasks exceed the budget of memory"),
            };
            Choice { mode, reason: reason.into() }
        }))
    };
    let (all_batch, kept) = (choices(false), choices(true));
    let needed = memory_of(candidates, &all_batch);
    if needed > budget && memory_of(candidates, &kept) < needed { kept } else { all_batch }
}

/// Makes a batch task stream if that saves time and fits. Otherwise it notes why not.
fn switches(candidates: &[Candidate], choices: &mut [Choice], at: usize, budget: f64) -> bool {
    if choices[at].mode == Mode::Stream {
        return false;
    }
    let Candidate { estimate: Estimate { batch, stream, .. }, current, .. } = candidates[at];
    let (is_switch, saved) = (current == Some(Mode::Batch), batch.seconds - stream.seconds);
    if saved <= batch.seconds * if is_switch { MIN_SWITCH_SAVING } else { NO_SAVING } {
        let how_much = if saved > batch.seconds * NO_SAVING { "too little" } else { "no" };
        choices[at].reason = format!("stream would save {how_much} time");
        return false;
    }
    choices[at].mode = Mode::Stream;
    let fits =
        memory_of(candidates, choices) <= budget * if is_switch { 1.0 - HEADROOM } else { 1.0 };
    let (saved, needs, budget) = (seconds(saved), bytes(stream.memory_bytes), bytes(budget));
    choices[at] = match fits {
        true => Choice {
            mode: Mode::Stream,
            reason: format!("it saves {saved} a firing, and its {needs} fit"),
        },
        false => Choice {
            mode: Mode::Batch,
            reason: format!(
                "stream would save {saved} a firing, but its {needs} do not fit in what is left of {budget}"
            ),
        },
    };
    fits
}

/// Returns the seconds that stream saves in each second.
fn priority(candidate: &Candidate) -> f64 {
    let Estimate { batch, stream, firings_per_second, .. } = candidate.estimate;
    let saved = (batch.seconds - stream.seconds) * firings_per_second;
    saved * if candidate.current == Some(Mode::Stream) { HYSTERESIS } else { 1.0 }
}

/// Tasks fire one at a time, so of the batch ones only the largest needs room to work.
fn memory_of(candidates: &[Candidate], choices: &[Choice]) -> f64 {
    let (mut held, mut working) = (0.0, 0.0_f64);
    for (Candidate { estimate, .. }, choice) in candidates.iter().zip(choices) {
        match choice.mode {
            Mode::Stream => held += estimate.stream.memory_bytes,
            Mode::Batch => {
                held += estimate.batch_idle_bytes;
                working = working.max(estimate.batch.memory_bytes - estimate.batch_idle_bytes);
            }
        }
    }
    held + working
}

fn refusal(candidates: &[Candidate], choices: Vec<Choice>, least: f64, budget: f64) -> Refusal {
    let operators = candidates.iter().zip(&choices).flat_map(|(candidate, choice)| {
        candidate.estimate.operators.iter().map(|operator| {
            let share = if choice.mode == Mode::Stream { operator.stream } else { operator.batch };
            (candidate.task, operator.site, share.memory)
        })
    });
    let largest = operators.max_by(|a, b| a.2.total_cmp(&b.2)).map(|(task, site, memory)| {
        let advice = if task.is_every_event() { ", give it an interval instead of `every event`" } else { "" };
        format!(
            " The most, {}, is for the {} of {}: shorten its window{advice}, or filter or group earlier.",
            bytes(memory),
            task.sites[site].label,
            task.name(),
        )
    });
    let message = format!(
        "the tasks need about {} of memory, and the budget is {}.{} Or raise `flow.memory`, \
         or run the task on Apache Flink with `--engine flink`.",
        bytes(least),
        bytes(budget),
        largest.unwrap_or_default(),
    );
    Refusal { message, choices }
}
