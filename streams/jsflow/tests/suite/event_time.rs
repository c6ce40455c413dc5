//! Late, corrected, quiet and early: an engine whose clock is not its events'.

use serde_json::json;

use crate::engine::{EARLY, LATE};
use crate::live::Live;
use crate::{first_task, task};

const SUM: &str = "group into sum($.n) -> tostream";

#[test]
fn a_task_waits_as_long_as_its_slowest_window() {
    let cases = [
        ("1 s", 2000),
        ("1 s, delay 0 s", 0),
        ("1 s, every event", 0),
        ("5 events", 0),
        ("session by $.user, gap 1 s", 2000),
        ("1 s) -> join t in window('b', range 1 s, delay 30 s) where true into ($", 30_000),
    ];
    for (window, delay_ms) in cases {
        assert_eq!(first_task(&task(window, "tostream")).delay_ms(), delay_ms, "{window}");
    }
}

#[test]
fn windows_close_when_the_stream_goes_quiet() {
    let mut engine = Live::new("20 ms, 10 ms", SUM);
    assert_eq!(engine.push(9, json!({"n": 1})), "");
    assert_eq!(engine.engines.each_ref().map(|it| it.next_due()), [Some(10); 2]);
    assert_eq!(engine.advance(1000), "1 at 10; 1 at 20");
    assert_eq!(engine.engines.each_ref().map(|it| it.next_due()), [None; 2]);
}

#[test]
fn a_late_event_counts_in_the_windows_that_it_has_not_missed() {
    let mut engine = Live::new("20 ms, 10 ms", SUM);
    engine.push(1, json!({"n": 1}));
    assert_eq!(engine.push(19, json!({"n": 2, "ts": 0})), "1 at 10");
    assert_eq!(engine.push(20, json!({"n": 4, "ts": 9})), format!("3 at 20; {LATE}"));
    assert_eq!(engine.push(20, json!({"n": 8, "ts": 10})), "");
    assert_eq!(engine.advance(100), "8 at 30");
    for counts in engine.engines.map(|it| it.measures().counts) {
        assert_eq!((counts.events, counts.late, counts.failed), (4, 1, 0));
    }
}

#[test]
fn within_lateness_a_window_fires_again_with_its_whole_result() {
    let mut engine = Live::new("1 s, lateness 2 s", "transform $.n -> tostream");
    engine.push(500, json!({"n": 1}));
    assert_eq!(engine.push(1100, json!({"n": 2, "ts": 400})), "1 at 1000");
    assert_eq!(engine.push(1200, json!({"n": 3, "ts": 600})), "");
    let corrected = |records: &[i32], at: i64| {
        Vec::from_iter(records.iter().map(|n| format!("{n} at 1000 corrected at {at}"))).join("; ")
    };
    assert_eq!(engine.advance(2000), corrected(&[2, 1, 3], 2000));
    assert_eq!(engine.push(2999, json!({"n": 4, "ts": 0})), "");
    assert_eq!(engine.advance(3000), corrected(&[4, 2, 1, 3], 3000));
    assert_eq!(engine.push(3000, json!({"n": 5, "ts": 0})), LATE);
    assert_eq!(engine.advance(9000), "");
}

#[test]
fn a_correction_reaches_a_feature_only_from_the_latest_window() {
    let feature = "group by $.user into {$.user, value: count($)} -> tofeature('f')";
    let mut engine = Live::new("10 s, lateness 1 minute", feature);
    engine.push(1, json!({"user": "a"}));
    assert_eq!(engine.push(10_500, json!({"user": "a", "ts": 2})), "a=1 until 30000");
    assert_eq!(engine.advance(11_000), "a=2 until 30000");
    assert_eq!(engine.push(20_500, json!({"user": "a", "ts": 3})), "a removed");
    assert_eq!(engine.advance(99_000), "");
}

#[test]
fn an_event_from_the_future_makes_no_other_late() {
    let mut engine = Live::new("1 s", SUM);
    assert_eq!(engine.push(0, json!({"n": 1, "ts": 3_600_001})), EARLY);
    assert_eq!(engine.push(0, json!({"n": 2, "ts": 3_600_000})), "");
    assert_eq!(engine.push(1, json!({"n": 4})), "");
    assert_eq!(engine.advance(9_000_000), "4 at 1000; 2 at 3601000");
}

#[test]
fn an_event_can_join_two_open_sessions_but_not_a_closed_one() {
    let mut engine =
        Live::new("session by $.user, gap 10 ms", "group into collect($.ts) -> tostream");
    for time in [0, 15, 8] {
        assert_eq!(engine.push(9, json!({"user": "a", "ts": time})), "");
    }
    assert_eq!(engine.advance(25), "[0,8,15] at 25");
    assert_eq!(engine.push(26, json!({"user": "a", "ts": 14})), LATE);
}

#[test]
fn a_window_by_count_takes_no_notice_of_times() {
    let mut engine = Live::new("2 events", SUM);
    assert_eq!(engine.push(5000, json!({"n": 1, "ts": 99_000_000})), "");
    assert_eq!(engine.push(6000, json!({"n": 2, "ts": 0})), "3 at 6000");
}
