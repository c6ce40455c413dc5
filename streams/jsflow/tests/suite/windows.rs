//! Each kind of input at its edges, over files.

use crate::runs::{events, run, run_task, run_with};
use crate::table;

#[test]
fn the_published_sample_runs_as_written() {
    let sample = r#"t = window("Source2", range 100 seconds ,10 seconds )
  -> group by $.key into {$.id, $.key, sum: sum($.num), $.text};
register task JsFlowSample {
  window("Source1", range 100 seconds ,10 seconds )
  -> filter $.num > 10
  -> join t where t.key == $.key into {$.id, $.key, t.sum, $.text}
  -> tostream;
}"#;
    let first = "85000 id=1 key=1 num=11 text='x'; 85000 id=2 key=1 num=10; \
                 86000 id=3 key='1' num=50; 87000 id=4 num=50";
    let second = "10000 key=1.0 num=0.5; 9999 key=1 num=2; 0 num=9";
    let row = |sum| format!("{{'id':1,'key':1,'sum':{sum},'text':'x'}}");
    assert_eq!(
        run(sample, &[("Source1", first), ("Source2", second)]).firings(),
        format!("90000: {}; 100000: {}; 110000: {}", row(2.5), row(2.5), row(0.5))
    );
}

#[test]
fn what_each_window_holds() {
    let cases = "
        10 ms | -1 n=1; 0 n=2; 9 n=3; 10 n=4; 45 n=5 | 0: [1]; 10: [2,3]; 20: [4]; 50: [5]
        10 ms | 5 n=1; 3 n=2; 5 n=3 | 10: [2,1,3]
        10 ms |  |
        20 ms, 10 ms | 0 n=1; 10 n=2 | 10: [1]; 20: [1,2]; 30: [2]
        15 ms, every 10 ms | 4 n=1; 5 n=2 | 10: [1,2]; 20: [2]
        3 ms, 10 ms | 6 n=1; 7 n=2; 10 n=3 | 10: [2]
        1min, 60 sec | 59999 n=1 | 60000: [1]
        2 events | 1 n=1; 2 n=2; 3 n=3; 4 n=4; 5 n=5 | 2: [1,2]; 4: [3,4]; 5: [5]
        5 rows | 1 n=1; 2 n=2; 3 n=3; 4 n=4; 5 n=5 | 5: [1,2,3,4,5]
        9 records | 1 n=1; 2 n=2; 3 n=3; 4 n=4; 5 n=5 | 5: [1,2,3,4,5]
        3 events, 2 events | 1 n=1; 2 n=2; 3 n=3; 4 n=4; 5 n=5 | 2: [1,2]; 4: [2,3,4]; 5: [4,5]
        4 events, 2 events | 1 n=1; 2 n=2; 3 n=3; 4 n=4; 5 n=5 | 2: [1,2]; 4: [1,2,3,4]; 5: [3,4,5] [5]
        1 event, 2 events | 1 n=1; 2 n=2; 3 n=3; 4 n=4; 5 n=5 | 2: [2]; 4: [4]
        2 events, every event | 1 n=1; 2 n=2; 9000 n=3 | 1: [1]; 2: [1,2]; 9000: [2,3]
        10 ms, every event | 0 n=1; 9 n=2; 10 n=3; 10 n=4 | 0: [1]; 9: [1,2]; 10: [2,3] [2,3,4]
        1 s, every event, last 2 | 1 n=1; 2 n=2; 3 n=3 | 1: [1]; 2: [1,2]; 3: [2,3]
        9 ms, every event, last 1 by $.k | 1 n=1 k=1; 2 n=2; 3 n=3 k=1.0; 11 n=4 k=2 | 1: [1]; 2: [1,2]; 3: [2,3]; 11: [3,4]
        session by $.k, gap 10 ms | 0 n=1; 9 n=2; 19 n=3 | 19: [1,2]; 29: [3]
        session by $.k, gap 10 ms | 0 n=1 k=2; 1 n=2 k=1; 5 n=3 k=1; 5 n=4 k=2 | 15: [1,4] [2,3]
        session by $.k gap 20 h | 0 n=1; 60000000 n=2; 86400000 n=3 | 86400000: [1,2]; 158400000: [3]
        session by $.k, gap 10 ms, every event | 0 n=1 k=1; 5 n=2 k=2; 9 n=3 k=1; 15 n=4 k=1 | 0: [1]; 5: [1,2]; 9: [1,2,3]; 15: [1,3,4]
    ";
    for [window, events, expected] in table(cases) {
        let outcome = run_task(window, "group into collect($.n) -> tostream", events);
        assert_eq!(outcome.firings(), expected, "{window}");
        assert_eq!(outcome.set_aside.len(), 0, "{window}");
    }
}

#[test]
fn when_one_input_fires_the_task_runs_with_all() {
    let cases = [
        ("10 ms", "20 ms", "20: [2,7]; 30: [3,7]"),
        ("20 ms", "10 ms", ""),
        ("10 ms", "1 s, every event", "10: [1,7]; 20: [2,7]; 30: [3,7]"),
        ("1 s, every event", "10 ms", "10: [1,7]; 15: [2,7]"),
        ("1 event", "10 ms", "10: [1,7]; 15: [2,7]"),
    ];
    for (left, right, expected) in cases {
        let text = format!(
            "register task T {{ window('a', range {left})
             -> join b in window('b', range {right}) where true into [$.n, b.n] -> tostream }}"
        );
        let outcome = run(&text, &[("a", "5 n=1; 15 n=2; 25 n=3"), ("b", "6 n=7")]);
        assert_eq!(outcome.firings(), expected, "{left} and {right}");
    }
}

#[test]
fn every_event_sends_only_the_rows_that_changed() {
    let cases = [
        ("filter $.n > 1 -> transform $.n", "2: 3; 3: 2"),
        ("group by $.k into [$.k, max($.n)]", "1: [1,1]; 2: [2,3]; 3: [1,2]"),
        ("group into 0", "1: 0; 2: 0; 3: 0"),
        ("top 1 by $.n -> transform $.n", "1: 1; 2: 3"),
    ];
    for (operators, expected) in cases {
        let operators = format!("{operators} -> tostream");
        let outcome = run_task("1 s, every event", &operators, "1 n=1 k=1; 2 n=3 k=2; 3 n=2 k=1");
        assert_eq!(outcome.firings(), expected, "{operators}");
    }
}

#[test]
fn a_task_with_only_reads_runs_once() {
    for pace in ["", ", once", ", every 1 minute", ", 1 minute"] {
        let text =
            format!("register task T {{ read('n.csv'{pace}) -> transform $.n -> tostream }}");
        let outcome = run_with(&text, &[], &[("n.csv", b"n\n2\n1\n")]).unwrap();
        assert_eq!(outcome.firings(), "null: 2 1", "{pace}");
    }
}

#[test]
fn a_read_does_not_keep_a_run_going() {
    let text = "register task T { read('n.csv', every 10 ms)
                -> join preserve $, w in window('in', range 20 ms) where true into [$.n, w.n] -> tostream }";
    let input = events("5 n=7");
    let outcome = run_with(text, &[("in", input.as_bytes())], &[("n.csv", b"n\n1\n")]).unwrap();
    assert_eq!(outcome.firings(), "20: [1,7]; 30: [1,7]");
}

#[test]
fn no_record_is_late_for_the_task_that_it_is_sent_to() {
    let cases = [
        ("10 ms", "filter true", "10 ms", "10: [1,2]; 20: [3]"),
        ("10 ms", "transform {$.n}", "10 ms", "20: [1,2]; 30: [3]"),
        ("2 events", "filter true", "10 ms", "10: [1,2]; 20: [3]"),
        ("2 events", "filter true", "2 events", "9: [1,2]; 12: [3]"),
        ("1 s", "filter true", "5 ms, every event", "1: [1]; 9: [2]; 12: [2,3]"),
    ];
    for (first, operators, second, expected) in cases {
        // The reader comes first in the text.
        let text = format!(
            "register task C {{ window('B', range {second}) -> group into collect($.n) -> tostream }}
             register task B {{ window('A', range 1 s, every event) -> tostream }}
             register task A {{ window('in', range {first}) -> {operators} -> tostream }}"
        );
        let mut outcome = run(&text, &[("in", "1 n=1; 9 n=2; 12 n=3")]);
        outcome.printed.drain(..outcome.printed.find(r#"{"task":"C""#).unwrap());
        assert_eq!((outcome.firings().as_str(), outcome.set_aside.len()), (expected, 0), "{text}");
    }
}

#[test]
fn a_file_and_a_task_can_feed_one_topic() {
    let text = "register task Old { read('old.csv') -> tostream('in') }
                register task T { window('in', range 10 ms) -> group into collect($.n) -> tostream }";
    let input = events("5 n=2");
    let stored: &[u8] = b"ts,n\n7,3\n-1,0\n1,1\n";
    let firings =
        run_with(text, &[("in", input.as_bytes())], &[("old.csv", stored)]).unwrap().firings();
    assert!(firings.ends_with("}; 0: [0]; 10: [1,2,3]"), "{firings}");
}

#[test]
fn a_session_may_have_several_keys() {
    let (window, events) = ("session by $.a, $.b, gap 1 s", "0 a=1 b=1; 1 a=1 b=2; 2 a=1 b=1");
    let outcome = run_task(window, "group into count($) -> tostream", events);
    assert_eq!(outcome.firings(), "1001: 1; 1002: 2");
}
