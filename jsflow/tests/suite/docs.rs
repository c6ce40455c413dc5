//! Runs the examples in the manual, and the example tasks.

use roost_jsflow::{Engine, Output};
use roost_model::Event;
use serde_json::{Value, json};

use crate::expressions::evaluate;
use crate::{json_lines, parse, run, tasks, topic};

const MANUAL: &str = include_str!("../../../docs/jsflow.md");

/// The fenced blocks, each with the words after its opening fence.
fn blocks(manual: &str) -> impl Iterator<Item = (&str, &str)> {
    manual.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// The features after the last of `events`, as the manual shows them.
fn features(program: &str, events: &str) -> Vec<Value> {
    let tasks = tasks(program);
    tasks.check_per_user().unwrap();
    let mut engine = Engine::new(tasks.clone());
    for (offset, line) in (0..).zip(events.lines()) {
        let event = Event::from_json(line, None, 0).unwrap();
        engine.push(&tasks.tasks()[0].topics()[0], offset, &event, event.time_ms, &mut Vec::new());
    }
    Vec::from_iter(engine.features().into_iter().map(|feature| match feature {
        Output::Feature { user, name, value: Some(value), .. } => {
            json!({roost_model::feature_key(&user, &name): json_lines(&value)[0]})
        }
        other => panic!("{other:?}"),
    }))
}

/// How many results the manual shows, or the first that is wrong.
fn check(manual: &str) -> Result<usize, String> {
    let (mut program, mut events, mut checked) = ("", "", 0);
    for (kind, body) in blocks(manual) {
        let right = match kind {
            "jsflow" | "jsonl events" => {
                *(if kind == "jsflow" { &mut program } else { &mut events }) = body;
                continue;
            }
            "jsonl output" => {
                let input = tasks(program).tasks()[0].topics()[0].clone();
                run(program, &[(input.as_str(), events.as_bytes())]).unwrap().0 == json_lines(body)
            }
            "jsonl features" => features(program, events) == json_lines(body),
            "text message" => parse(program).unwrap_err().to_string() == body.trim_end(),
            "text values" => body.lines().all(|line| {
                let (expression, value) = line.split_once(" // ").unwrap();
                evaluate(expression, &json_lines(events)[0]) == Ok(json_lines(value).remove(0))
            }),
            _ => continue,
        };
        if !right {
            return Err(body.into());
        }
        checked += 1;
    }
    Ok(checked)
}

#[test]
fn the_manual_shows_true_results() {
    assert_eq!(check(MANUAL), Ok(5));
}

#[test]
fn a_wrong_result_in_the_manual_is_caught() {
    assert!(check(&MANUAL.replace(r#""shoes":2"#, r#""shoes":3"#)).is_err());
}

#[test]
fn the_example_tasks_keep_their_features() {
    let events = "{\"user\":\"a\",\"campaign\":\"c\",\"ts\":0}\n{\"user\":\"a\",\"campaign\":\"c\",\"ts\":600000}";
    let impressions = include_str!("../../../examples/tasks/impressions.jsflow");
    let clicks = include_str!("../../../examples/tasks/clicks.jsflow");
    assert_eq!(features(impressions, events), [json!({"{a}:f:impressions_24h": {"c": 2}})]);
    assert_eq!(features(clicks, events), [json!({"{a}:f:clicks_10m": 1})]);
    assert_eq!(tasks(clicks).tasks()[0].topics(), [topic("clicks")]);
}
