//! The sandbox, with real child processes.
#![allow(clippy::unwrap_used)]

mod functions;
mod limits;
mod processes;

use std::time::Duration;

use roost_sandbox::{Failure, Limits, Sandbox};

const CHILD: &str = env!("CARGO_BIN_EXE_sandbox-test-child");

/// No test of something else should pass the time limit on a busy machine.
fn patient() -> Limits {
    Limits { time: Duration::from_secs(60), ..Limits::default() }
}

fn sandbox(limits: Limits) -> Sandbox {
    Sandbox::new(vec![CHILD.into()], limits)
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// Evaluates `expression` with `r` as the record.
fn evaluate(sandbox: &Sandbox, expression: &str, record: &str) -> Result<String, Failure> {
    let source = format!("records => records.map(r => {expression})");
    sandbox.call(&source, &[record.to_owned()]).unwrap().remove(0)
}

/// Calls `source` on numbers. Those in `bad` must fail with `cause`, and the rest come back.
#[track_caller]
fn assert_only_fail(sandbox: &Sandbox, source: &str, count: usize, bad: &[usize], cause: &str) {
    let answers = sandbox.call(source, &numbers(count)).unwrap();
    assert_eq!(answers.len(), count);
    for (number, answer) in answers.into_iter().enumerate() {
        let expected = if bad.contains(&number) { Err(cause) } else { Ok(number.to_string()) };
        assert_eq!(answer.map_err(|failure| failure.cause), expected, "{number} in {source}");
    }
}

#[track_caller]
fn assert_works(sandbox: &Sandbox) {
    assert_eq!(evaluate(sandbox, "r + 1", "1").unwrap(), "2");
}
