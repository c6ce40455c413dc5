//! The manual's examples, every function and large programs, on task managers of the default size.

use std::cell::RefCell;

use roost_jsflow::{FileJob, Mode, function_signatures};

use crate::docs::{LANGUAGE, check};
use crate::flink::compare_engines;
use crate::runs::{ALSO_ON_FLINK, sandbox, start};

const EXPRESSIONS: &str = include_str!("expressions.txt");

#[test]
fn the_manuals_examples_give_the_same_results() {
    ALSO_ON_FLINK.set(true);
    assert!(check(LANGUAGE).unwrap() > 0);
}

/// One task takes an event for each expression, so that each can fail by itself.
#[test]
fn every_function_gives_the_same_results_and_failures() {
    let expressions =
        Vec::from_iter(EXPRESSIONS.lines().filter(|it| !it.is_empty() && !it.starts_with("//")));
    for call in function_signatures().filter_map(|it| it.split_inclusive('(').next()) {
        assert!(expressions.iter().any(|it| it.contains(call)), "nothing calls {call})");
    }
    let task = |(index, some): (usize, &[&str])| {
        let choices = some.iter().enumerate().map(|(at, it)| format!("(if ($.ts == {at}) ({it}))"));
        let choices = Vec::from_iter(choices).join(",\n");
        format!(
            "register task T{index} {{ window('t', range 1 ms) -> transform [{choices}][$.ts] -> tostream; }}\n"
        )
    };
    let text = String::from_iter(expressions.chunks(40).enumerate().map(task));
    let events = String::from_iter((0..40).map(|time| format!("{{\"ts\":{time}}}\n")));
    let seen = compare_engines(&text, [&[("t", events.as_bytes())], &[]], &sandbox()).unwrap();
    assert!(seen.printed.len() > 100 && seen.set_aside.len() > 20, "{seen:?}");
}

/// Each way to grow would take a task manager's buffers by itself: inputs that share a topic,
/// outputs that hear of every input's firings, and steps that can set a row aside.
#[test]
fn a_large_task_fits_the_network_buffers() {
    let flows = "window('t', range 1 s) -> expand [$.n, 0] -> filter 1 / $ > 0 -> tostream;";
    let text = format!("register task T {{ {} }}", flows.repeat(9));
    let events = b"{\"ts\":0,\"n\":1}\n";
    let seen = compare_engines(&text, [&[("t", events)], &[]], &sandbox()).unwrap();
    assert_eq!((seen.printed.len(), seen.set_aside.len()), (9, 1), "{seen:?}");
}

#[test]
fn tasks_past_a_hundred_operators_get_another_job() {
    let task = |(name, tops): (usize, usize)| {
        let tops = "top 1 -> ".repeat(tops);
        format!("register task T{name} {{ window('t', range 1 s) -> {tops}tostream }}")
    };
    let text = String::from_iter([48, 48, 0, 150, 0, 0].into_iter().enumerate().map(task));
    let (jobs, scripts) = (RefCell::new(Vec::new()), sandbox());
    let execute = |job: &FileJob| {
        jobs.borrow_mut()
            .push(job.plan("")["name"].as_str().unwrap().replace("roost flow run: ", ""));
        Ok(())
    };
    let mut run =
        start(&text, &[("t", b"{\"ts\":0}")], (Some(Mode::Stream), 1 << 30), &scripts).unwrap();
    run.finish_on_flink(&execute, &mut |_, _| Ok(())).unwrap();
    assert_eq!(jobs.into_inner(), ["T0, T1", "T2", "T3", "T4, T5"]);
}

#[test]
fn repeats_and_halves_of_surrogate_pairs_count_as_they_do_locally() {
    let text = "register task T { window('t', range 1 s) \
                -> group by $.title into [$.title, count($)] -> tostream }";
    let event = |id| format!("{{\r\n\"ts\":0,\"id\":{id},\"title\":\"Sale \\ud83d\"}}\r\n");
    let events = [1, 1, 2].map(event).concat();
    let seen = compare_engines(text, [&[("t", events.as_bytes())], &[]], &sandbox()).unwrap();
    let line = "{\"task\":\"T\",\"window_end\":1000,\"record\":[\"Sale \u{fffd}\",2]}";
    assert_eq!(seen.printed, [line]);
}
