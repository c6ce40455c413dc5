//! A worker that fails starts again, and takes nothing with it.

use serde_json::json;

use super::{RELAY, Workers, numbered};
use crate::support::*;

/// Checks that only the result whose handler runs `fault` is set aside.
#[track_caller]
fn check_fault(options: Options, fault: &str, cause: &str) {
    let up = Up::start(options.set("flow.worker_memory", "16MiB"));
    let body = format!(r#"emit("out", row); if (row.n == 2) {{ {fault} }}"#);
    up.deploy("w", &RELAY.replace(r#"emit("out", row);"#, &body));
    up.publish("in", numbered(0..5));
    assert_eq!(up.numbers("out", 4), [0, 1, 3, 4]);
    let aside = &up.await_topic("set-aside", 1)[0];
    assert_has(aside, json!({"task": "w", "record": {"n": 2}}));
    assert_contains(&format!("{}: {}", aside["reason"], aside["detail"]), cause);
    let log = up.log_of("w").join("\n");
    assert_contains_all(&log, &["in 250ms", "in 500ms", "set aside after 3 tries"]);
    up.await_worker("w", |it| {
        it["state"] == "running" && it["results"] == 4 && it["set_aside"] == 1
    });
    assert_eq!(up.browser().count(), 1);
}

#[test]
fn a_throw_is_tried_three_times() {
    check_fault(Options::default(), "throw new Error('no')", "line 4: Error: no");
}

#[test]
fn a_rejection_counts_as_a_throw_unless_it_is_handled() {
    let fault = "const fail = async (why) => { throw new Error(why); }; fail('seen').catch(() => {}); fail('lost');";
    check_fault(Options::default(), fault, "nothing awaits: Error: lost");
}

#[test]
fn an_endless_loop_is_ended() {
    check_fault(Options::default(), "for (;;);", "onResult passed its time limit");
}

#[test]
fn endless_allocation_is_ended() {
    let fault = "const all = []; for (;;) all.push(new ArrayBuffer(1 << 20));";
    check_fault(Options::default().set("flow.worker_time", "60s"), fault, "its memory limit");
}

#[test]
fn an_emit_that_does_not_fit_its_stream_throws() {
    check_fault(Options::default(), "emit('out', {n: 'two'})", "has the type integer");
}

#[test]
fn a_worker_that_cannot_start_keeps_its_results_for_the_next_revision() {
    let up = Up::start(Options::default());
    let text = format!("{RELAY} export function start() {{ throw 'not yet'; }}");
    let failing = up.try_deploy("w", &text).ok().json();
    assert_has(&failing, json!({"state": "failing", "error": "start threw: not yet"}));
    up.publish("in", numbered([7]));
    up.await_worker("w", |it| it["restarts"].as_u64() >= Some(3));
    up.deploy("w", RELAY);
    assert_eq!(up.numbers("out", 1), [7]);
}
