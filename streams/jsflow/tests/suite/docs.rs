//! Runs the examples in the manual, and the example tasks.

use roost_jsflow::{Value, function_signatures};

use crate::expressions::evaluate;
use crate::runs::{Outcome, run, run_with};
use crate::{first_task, parse, topic};

pub const LANGUAGE: &str = include_str!("../../../../docs/jsflow.md");
const SQL: &str = include_str!("../../../../docs/sql.md");
const EXPRESSIONS: &str = include_str!("../../../../docs/expressions.md");

/// The fenced blocks, each with the words after its opening fence.
fn blocks(manual: &str) -> impl Iterator<Item = (&str, &str)> {
    manual.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

#[derive(Default)]
struct Example<'m> {
    text: &'m str,
    inputs: Vec<(&'m str, &'m [u8])>,
    stored: Vec<(&'m str, &'m [u8])>,
    is_unchecked: bool,
}

impl Example<'_> {
    fn run(&self) -> Outcome {
        let outcome = run_with(self.text, &self.inputs, &self.stored).unwrap();
        assert_eq!(outcome.set_aside, [""; 0], "{}", self.text);
        outcome
    }
}

fn compact(json: &str) -> String {
    serde_json::from_str::<Value>(json).unwrap().to_string()
}

/// How many results the manual shows, or the first that is wrong.
pub fn check(manual: &str) -> Result<usize, String> {
    let (mut example, mut checked) = (Example::default(), 0);
    for (kind, body) in blocks(manual) {
        let actual = match Vec::from_iter(kind.split(' '))[..] {
            ["jsflow"] | ["sql"] | ["jsonl", "record"] if !example.is_unchecked => {
                example = Example { text: body, is_unchecked: true, ..Example::default() };
                continue;
            }
            ["jsonl", "topic", name] => {
                example.inputs.push((name, body.as_bytes()));
                continue;
            }
            ["text", "file", name] => {
                example.stored.push((name, body.as_bytes()));
                continue;
            }
            ["jsonl", "output"] => example.run().printed,
            ["jsonl", "keys"] => {
                let keys = example.run().keys.into_iter();
                keys.map(|(key, json)| format!("{{\"{key}\": {json}}}\n")).collect()
            }
            ["text", "written", name] => example.run().written[name].clone(),
            ["text", "message"] => format!("{}\n", parse(example.text).unwrap_err()),
            ["text", "values"] => String::from_iter(body.lines().map(|line| {
                let expression = line.split_once(" // ").unwrap().0;
                let value = evaluate(expression, &compact(example.text)).unwrap_or_else(|it| it);
                format!("{expression} // {value}\n")
            })),
            _ => return Err(format!("`{kind}` is unknown, or follows an example with no result")),
        };
        if actual != body {
            return Err(format!("the manual shows\n{body}but the result is\n{actual}"));
        }
        (example.is_unchecked, checked) = (false, checked + 1);
    }
    if example.is_unchecked { Err("the last example has no result".into()) } else { Ok(checked) }
}

#[test]
fn the_manual_shows_true_results() {
    for (page, results) in [(LANGUAGE, 10), (SQL, 2), (EXPRESSIONS, 5)] {
        assert_eq!(check(page).unwrap_or_else(|wrong| panic!("{wrong}")), results);
    }
}

#[test]
fn a_wrong_result_in_the_manual_is_caught() {
    let faults = [
        (LANGUAGE, r#""shoes":2"#, r#""shoes":3"#),
        (LANGUAGE, r#""sum":4"#, r#""sum":4.0"#),
        (LANGUAGE, "tea,7.5", "tea,7"),
        (LANGUAGE, "jsflow:2:44", "jsflow:2:45"),
        (LANGUAGE, "```jsonl keys", "```json"),
        (EXPRESSIONS, r#"// "FR""#, r#"// "DE""#),
    ];
    for (page, right, wrong) in faults {
        assert!(check(&page.replace(right, wrong)).is_err(), "{wrong}");
    }
}

#[test]
fn every_function_has_an_example() {
    let without_example = |page: &str| {
        let examples = blocks(page).filter(|(kind, _)| *kind == "text values");
        let lines = Vec::from_iter(examples.flat_map(|(_, body)| body.lines()));
        let calls = function_signatures().filter_map(|it| it.split_inclusive('(').next());
        Vec::from_iter(calls.filter(|call| !lines.iter().any(|line| line.starts_with(call))))
    };
    assert_eq!(without_example(EXPRESSIONS), [""; 0]);
    assert_eq!(without_example(&EXPRESSIONS.replace("\nsqrt(", "\nabs(")), ["sqrt("]);
}

#[test]
fn the_example_tasks_keep_their_features() {
    let events = "0 user='a' campaign='c'; 600000 user='a' campaign='c'";
    let impressions = include_str!("../../../../examples/tasks/impressions.jsflow");
    let clicks = include_str!("../../../../examples/tasks/clicks.jsflow");
    let cases = [
        (impressions, "impressions", "{a}:f:impressions_24h", r#"{"c":2}"#),
        (clicks, "clicks", "{a}:f:clicks_10m", "1"),
    ];
    for (text, name, key, value) in cases {
        assert_eq!(run(text, &[(name, events)]).keys, [(key.into(), value.into())].into());
        let task = first_task(text);
        assert_eq!((task.topics(), task.needs_one_node()), (vec![&topic(name)], None));
    }
}
