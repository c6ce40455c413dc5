//! The input is planned as JsFlow, as SQL and as a campaign's formula. No task runs.
#![no_main]

use roost_jsflow::{Diagnostic, Expression, Task, TaskSet};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for name in ["tasks.jsflow", "tasks.sql"] {
        match parse(name, text) {
            Ok(set) => {
                set.warnings().iter().for_each(|warning| check_message(name, text, warning));
                let commented = parse(name, &format!("/* é */\n{text}\n"));
                let commented = commented.expect("a comment changes nothing");
                assert_eq!(set.tasks().len(), commented.tasks().len());
                // Each fingerprint takes a pass over the text.
                for (task, twin) in set.tasks().iter().zip(commented.tasks()).take(8) {
                    assert_eq!(task.fingerprint(), twin.fingerprint());
                    check_plan(task);
                }
            }
            Err(mistake) => check_message(name, text, &mistake),
        }
    }
    match Expression::parse("when", text) {
        Ok(formula) => drop(std::hint::black_box((formula.requirements(), formula.reads("imp")))),
        Err(mistake) => check_message("when", text, &mistake),
    }
});

fn parse(name: &str, text: &str) -> Result<TaskSet, Diagnostic> {
    TaskSet::parse(&[(name.into(), text.into())])
}

/// Asks of a plan what a node and the console do before it runs.
fn check_plan(task: &Task) {
    assert!(!task.fingerprint().is_empty() && task.sinks().next().is_some());
    assert!(task.reach_ms() >= 0 && task.delay_ms() >= 0);
    for (at, operator) in task.outline().iter().enumerate() {
        assert!(operator.inputs.iter().all(|&input| input < at), "the operators form a cycle");
    }
    assert!(task.unkeyed_features().all(|name| task.features().any(|it| it == name)));
    std::hint::black_box((task.needs_one_node(), task.needs_stream(), task.is_immediate()));
    if let Ok(sources) = task.live_flink_sources() {
        let plan = task.flink_plan("", &sources, None);
        assert_eq!(plan["outputs"].as_array().map(Vec::len), Some(task.sinks().count()));
    }
}

fn check_message(name: &str, text: &str, diagnostic: &Diagnostic) {
    let shown = diagnostic.to_string();
    assert!(text.get(diagnostic.span()).is_some(), "it points outside the text: {shown}");
    assert!(shown.contains(&format!("{name}:")) && shown.contains("Help: "), "{shown}");
    assert!(!diagnostic.message().contains('\n'), "{shown}");
    let steers = |character: char| character.is_control() && character != '\n';
    assert!(!shown.contains(steers), "it could steer a terminal: {shown:?}");
}
