//! Functions that take too much time, memory or stack.

use std::time::Duration;

use roost_sandbox::Limits;

use crate::{assert_only_fail, assert_works, evaluate, numbers, patient, sandbox};

const OUT_OF_TIME: &str = "the function passed its time limit";
const OUT_OF_MEMORY: &str = "the function passed its memory limit";

/// A source that runs `statements` for the record 2.
fn for_one_record(statements: &str) -> String {
    format!("all => all.map(r => {{ if (r === 2) {{ {statements} }} return r }})")
}

#[test]
fn an_endless_loop_fails_its_record() {
    let sandbox = sandbox(Limits::default());
    assert_only_fail(&sandbox, &for_one_record("for (;;) {}"), 5, &[2], OUT_OF_TIME);
    let error = sandbox.check("(() => { for (;;) {} })()").unwrap().unwrap_err();
    assert_eq!(error.to_string(), OUT_OF_TIME);
    assert_works(&sandbox);
}

#[test]
fn a_long_built_in_call_fails_its_record() {
    let sandbox = sandbox(Limits::default());
    for statements in [
        "/(a+)+$/.test('a'.repeat(64) + '!')",
        "Array.prototype.join.call({length: 2 ** 32 - 1}, '')",
    ] {
        assert_only_fail(&sandbox, &for_one_record(statements), 5, &[2], OUT_OF_TIME);
    }
    assert_works(&sandbox);
}

#[test]
fn a_function_that_always_hangs_is_given_up() {
    let sandbox = sandbox(Limits { time: Duration::from_millis(50), ..Limits::default() });
    let answers = sandbox.call("() => { for (;;) {} }", &numbers(20_000)).unwrap();
    let failures: Vec<_> = answers.into_iter().map(Result::unwrap_err).collect();
    assert_eq!(failures.len(), 20_000);
    assert!(failures.iter().all(|failure| failure.cause == OUT_OF_TIME));
    let tried_alone = failures.iter().filter(|failure| failure.detail.is_empty()).count();
    assert!(tried_alone < 10, "{tried_alone}");
}

#[test]
fn endless_allocation_fails_its_record() {
    let sandbox = sandbox(Limits { memory_bytes: 4 << 20, ..patient() });
    for statements in [
        "const kept = []; for (;;) kept.push('x'.repeat(1000) + kept.length)",
        "let list; for (;;) list = {list}",
        "for (globalThis.kept = null; ; ) kept = [kept]",
        "const kept = new Map(); for (let i = 0; ; i++) kept.set(i, {})",
        "new Uint8Array(8 << 20)",
        "return Array(100).fill('x'.repeat(1e5))",
    ] {
        assert_only_fail(&sandbox, &for_one_record(statements), 5, &[2], OUT_OF_MEMORY);
    }
    assert_works(&sandbox);
}

#[test]
fn a_function_may_use_most_of_its_memory() {
    let expression = "Array.from({length: 56}, () => new Uint8Array(1 << 20)).length";
    assert_eq!(evaluate(&sandbox(patient()), expression, "1").unwrap(), "56");
}

#[test]
fn a_batch_too_heavy_as_a_whole_loses_no_record() {
    let sandbox = sandbox(Limits { memory_bytes: 4 << 20, ..patient() });
    let source = "all => all.map(r => [r, new Uint8Array(1 << 20)]).map(([r]) => r)";
    assert_only_fail(&sandbox, source, 20, &[], "");
}

#[test]
fn deep_recursion_is_a_failure() {
    let sandbox = sandbox(patient());
    let deep_record = "[".repeat(200_000) + &"]".repeat(200_000);
    for (expression, record) in [
        ("(function down() { return down() + 1 })()", "1"),
        ("({toJSON() { return [{...this}] }})", "1"),
        ("r", &deep_record),
    ] {
        let failure = evaluate(&sandbox, expression, record).unwrap_err();
        assert!(failure.detail.contains("call stack size exceeded"), "{expression}: {failure}");
    }
    let moderate = "(function down(n) { return n && down(n - 1) + 1 })(r)";
    assert_eq!(evaluate(&sandbox, moderate, "500").unwrap(), "500");
}
