//! The manual's examples and every function, on Flink.

use roost_jsflow::function_signatures;

use crate::docs::{LANGUAGE, check};
use crate::flink::compare_engines;
use crate::runs::{ALSO_ON_FLINK, sandbox};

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

#[test]
fn repeats_and_halves_of_surrogate_pairs_count_as_they_do_locally() {
    let text = "register task T { window('t', range 1 s) \
                -> group by $.title into [$.title, count($)] -> tostream }";
    let event = |id| format!("{{\r\n\"ts\":0,\"id\":{id},\"title\":\"Sale \\ud83d\"}}\r\n");
    let events = [1, 1, 2].map(event).concat();
    let seen = compare_engines(text, [&[("t", events.as_bytes())], &[]], &sandbox()).unwrap();
    assert_eq!(
        seen.printed,
        ["{\"task\":\"T\",\"window_end\":1000,\"record\":[\"Sale \u{fffd}\",2]}"]
    );
}
