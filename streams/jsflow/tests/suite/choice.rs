//! The choice between stream and batch.

use std::sync::Arc;

use roost_jsflow::Mode::{self, Batch, Stream};
use roost_jsflow::{Candidate, Choice, Cost, Estimate, Measures, Refusal, Task, Traffic, choose};

use crate::runs::{events, sandbox, start};
use crate::{explain_as_batch, first_task, task, topic};

const SUMS: &str = "group by $.k into {$.k, n: sum($.n)} hint(aggregation: 0.01) -> tostream";

struct Planned(Arc<Task>, Estimate);

fn at_rate(window: &str, events_per_second: f64) -> Planned {
    let (task, mut measures) = (first_task(&task(window, SUMS)), Measures::default());
    measures.expect(&task, &topic("in"), Traffic { events_per_second, event_bytes: 80.0 });
    let estimate = Estimate::of(&task, &measures, 1);
    Planned(task, estimate)
}

/// A task that fires each second, with these bytes as batch and as stream.
fn costing(batch_bytes: f64, stream_bytes: f64, seconds_saved: f64) -> Planned {
    let mut planned = at_rate("10 s, 1 s", 1.0);
    planned.1.batch = Cost { memory_bytes: batch_bytes, seconds: 10.0 };
    planned.1.stream = Cost { memory_bytes: stream_bytes, seconds: 10.0 - seconds_saved };
    planned
}

fn decide(tasks: &[Planned], current: &[Mode], budget: usize) -> Result<Vec<Choice>, Refusal> {
    let candidates = tasks.iter().enumerate().map(|(at, Planned(task, estimate))| Candidate {
        task,
        estimate,
        current: current.get(at).copied(),
    });
    choose(&Vec::from_iter(candidates), budget)
}

/// As a running cluster does, it takes the least if the tasks are refused.
fn modes(tasks: &[Planned], current: &[Mode], budget: usize) -> Vec<Mode> {
    let choices = decide(tasks, current, budget).unwrap_or_else(|refusal| refusal.choices);
    choices.iter().map(|choice| choice.mode).collect()
}

#[track_caller]
fn assert_shows(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part}\n{text}"));
}

#[test]
fn the_window_decides_what_stream_can_save() {
    let cases = [
        ("10 minutes, 1 minute", Stream, "it saves "),
        ("100 events, 10 events", Stream, "it saves "),
        ("10 minutes", Batch, "stream would save no time"),
        ("1 minute, 10 minutes", Batch, "stream would save no time"),
        ("100 events", Batch, "stream would save no time"),
        ("10 minutes, every event", Stream, "`every event` is always stream"),
        ("session by $.k, gap 1 minute", Stream, "sessions are always stream"),
    ];
    for (window, mode, reason) in cases {
        let choice = decide(&[at_rate(window, 10_000.0)], &[], usize::MAX).unwrap().remove(0);
        assert!(choice.mode == mode && choice.reason.starts_with(reason), "{window}: {choice:?}");
    }
}

#[test]
fn tasks_become_stream_in_order_of_time_saved_while_they_fit() {
    let tasks = [costing(10.0, 50.0, 2.0), costing(10.0, 100.0, 3.0), costing(10.0, 20.0, 1.0)];
    let cases = [
        (10, [Batch, Batch, Batch]),
        (30, [Batch, Batch, Stream]),
        (109, [Stream, Batch, Stream]),
        (110, [Batch, Stream, Batch]),
        (130, [Batch, Stream, Stream]),
        (169, [Stream, Stream, Batch]),
        (170, [Stream, Stream, Stream]),
    ];
    for (budget, expected) in cases {
        assert_eq!(modes(&tasks, &[], budget), expected, "{budget}");
    }
    assert_eq!(
        decide(&tasks, &[], 110).unwrap()[0].reason,
        "stream would save 2 s a firing, but its 50 B do not fit in what is left of 110 B"
    );
}

#[test]
fn room_that_one_switch_frees_is_used() {
    let tasks = [costing(10.0, 50.0, 2.0), costing(90.0, 20.0, 1.0)];
    assert_eq!(modes(&tasks, &[], 100), [Stream, Stream]);
}

#[test]
fn tasks_that_do_not_fit_as_batch_are_refused_with_advice() {
    assert!(decide(&[costing(10.0, 1.0, 1.0), costing(10.0, 1.0, 1.0)], &[], 10).is_ok());
    assert!(decide(&[costing(11.0, 1.0, 1.0)], &[], 10).is_err());
    let cases = [
        ("1 hour, 1 minute", "of T: shorten its window, or filter or group earlier."),
        (
            "1 hour, every event",
            "of T: shorten its window, give it an interval instead of `every event`, or",
        ),
    ];
    for (window, advice) in cases {
        let message = decide(&[at_rate(window, 10_000.0)], &[], 1 << 20).unwrap_err().to_string();
        assert_shows(&message, &["the tasks need about ", "the budget is 1 MiB", " at line 1 "]);
        assert_shows(&message, &[advice, "`flow.memory`"]);
    }
}

#[test]
fn figures_that_wobble_switch_a_task_at_most_once() {
    type Tasks = fn(f64) -> Vec<Planned>;
    let cases: [(&str, Tasks); 4] = [
        ("stream's memory", |noise| vec![costing(10.0, 1000.0 * noise, 5.0)]),
        ("batch's memory", |noise| vec![costing(1000.0 * noise, 500.0, 5.0)]),
        ("the time saved", |noise| vec![costing(10.0, 10.0, noise - 1.0)]),
        ("two rivals", |noise| vec![costing(10.0, 800.0, 5.0 * noise), costing(10.0, 800.0, 5.0)]),
    ];
    for (what, tasks) in cases {
        let (mut current, mut switches) = (modes(&tasks(0.96), &[], 1000), 0);
        for noise in [1.04, 0.96].repeat(5) {
            let next = modes(&tasks(noise), &current, 1000);
            switches += usize::from(std::mem::replace(&mut current, next) != current);
        }
        assert!(switches <= 1, "{what}: {switches}");
    }
}

#[test]
fn a_rate_that_wobbles_round_the_budget_does_not_flap() {
    let tasks = |rate| [at_rate("10 minutes, 10 seconds", rate)];
    let (budget, mut current) = (tasks(1000.0)[0].1.stream.memory_bytes as usize, Vec::new());
    let history = [990.0, 1010.0, 990.0, 1010.0, 950.0, 500.0, 990.0].map(|rate| {
        current = modes(&tasks(rate), &current, budget);
        current[0]
    });
    assert_eq!(history, [Stream, Batch, Batch, Batch, Batch, Stream, Stream]);
}

#[test]
fn a_real_change_switches_a_running_task() {
    assert_eq!(modes(&[costing(10.0, 800.0, 5.0)], &[Batch], 1000), [Stream]);
    assert_eq!(modes(&[costing(10.0, 800.0, 0.0)], &[Stream], 1000), [Batch]);
    let rivals = [costing(10.0, 800.0, 2.0), costing(10.0, 800.0, 5.0)];
    assert_eq!(modes(&rivals, &[Stream, Batch], 1000), [Batch, Stream]);
}

#[test]
fn measured_beats_hinted_beats_default() {
    let text = |rate: &str, selectivity: &str| {
        format!(
            "register task T {{ window('in', range 1 s) {rate} -> filter $.n > 3 {selectivity} -> tostream }}"
        )
    };
    let hinted = text("hint(rate: 500, size: 80)", "hint(selectivity: 0.9)");
    let unmeasured = |text: &str| explain_as_batch(&first_task(text), &Measures::default(), 1);
    let (input, sandbox) = (events("1 n=1; 2 n=2; 3 n=3; 4 n=4"), sandbox());
    let mut run = start(&hinted, &[("in", input.as_bytes())], (None, 1 << 20), &sandbox).unwrap();
    run.finish(&mut |_, _| Ok(())).unwrap();
    let (plain, measured) = (unmeasured(&text("", "")), run.report()[0].explain());
    assert_shows(&plain, &["T runs as batch: a test says so."]);
    assert_shows(&plain, &["rate 1 (default)", "selectivity 0.500 (default)"]);
    assert_shows(&unmeasured(&hinted), &["rate 500 (hinted)", "selectivity 0.900 (hinted)"]);
    assert_shows(&measured, &["rate 4 (measured)", "selectivity 0.250 (measured)", "4 -> 1"]);
    assert_shows(&measured, &["Actual: 4 events, 1 firings, 1 records out, 0 late, 0 failed."]);
}

#[test]
fn a_run_chooses_from_its_files() {
    let input = events(&String::from_iter((0..1000).map(|time| format!("{time} k=1 n=1;"))));
    let (inputs, sandbox) = ([("in", input.as_bytes())], sandbox());
    let chosen = |window, budget| {
        start(&task(window, SUMS), &inputs, (None, budget), &sandbox)
            .map(|run| run.report()[0].choice.mode)
    };
    assert_eq!(chosen("1 s, 100 ms", 1 << 20).unwrap(), Stream);
    assert_eq!(chosen("1 s", 1 << 20).unwrap(), Batch);
    assert!(chosen("1 s", 100).unwrap_err().to_string().contains("the budget is 100 B"));
}
