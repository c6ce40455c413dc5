//! Files as people save them, given as a topic's events and to `read`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::runs::{Files, run, run_task, run_with};
use crate::task;

const SUM: &str = "group into {sum: sum($.n)} -> tostream";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn error_for(inputs: Files) -> String {
    run_with(&task("1 s", SUM), inputs, &[]).unwrap_err()
}

#[test]
fn order_and_spelling_do_not_change_the_result() {
    let clean = "{\"ts\":-1,\"n\":1}\n{\"ts\":0,\"n\":2.5}\n{\"ts\":1000,\"n\":4}\n";
    let table = "ts,n\n-1,1\n0,2.5\n1000,4\n";
    let untidy = "\u{feff}{\"ts\":\"1970-01-01T01:00:01+01:00\",\"n\":4}\r\n\r\n  \n{\"ts\":\"0\",\"n\":2.5}\r\n{\"ts\":-1,\"n\":1}";
    let files: Files = &[
        ("in.jsonl", clean.as_bytes()),
        ("in.jsonl", untidy.as_bytes()),
        ("in.jsonl.gz", &gzip(clean)),
        ("in.json", b"[\n  {\"ts\": 1e3, \"n\": 4},\n  {\n    \"ts\": -1,\n    \"n\": 1\n  }, {\"ts\":0.0,\"n\":2.5}\n]"),
        ("in.csv", table.as_bytes()),
        ("in.csv.gz", &gzip(table)),
        ("in.tsv", b"ts\tn\n-1\t1\n0\t2.5\n1000\t4"),
        ("in.csv", b"\xef\xbb\xbfts;n\r\n\r\n1000;4\r\n;\r\n-1;1\r\n0;2,5\r\n"),
        ("in.csv", b"Orders of January\n\nn, ts\n1, 1969-12-31T23:59:59.999Z\n2.5, 1970-01-01 00:00:00+00:00\n4, 1000\n"),
    ];
    let sums = "0: {'sum':1}; 1000: {'sum':3.5}; 2000: {'sum':6.5}; 3000: {'sum':4}";
    for &file in files {
        let windowed = run_with(&task("2 seconds, 1 second", SUM), &[file], &[]);
        assert_eq!(windowed.map(|it| it.firings()).as_deref(), Ok(sums), "{file:?}");
        let text = format!(
            "register task T {{ read('{}') -> sort by time($.ts) -> transform $.n -> tostream }}",
            file.0
        );
        assert_eq!(run_with(&text, &[], &[file]).unwrap().firings(), "null: 1 2.5 4", "{file:?}");
    }
}

#[test]
fn a_bad_line_is_named() {
    let long = format!("{{\"ts\":0,\"text\":\"{}\"}}", "x".repeat(70_000));
    let deep = format!("{{\"ts\":0,\"a\":{}{}}}", "[".repeat(64), "]".repeat(64));
    let bad_time = "`ts` must be epoch milliseconds or an RFC 3339";
    let cases: [(&[u8], &str); 10] = [
        (b"{\"n\":1}", "the event has no `ts`"),
        (b"{\"ts\":\"01/02/2024\"}", bad_time),
        (b"{\"ts\":\"2024-02-01 09:00:00\"}", bad_time),
        (b"{\"ts\":1700000000000000}", "`ts` looks like epoch microseconds"),
        (b"{\"ts\":", "invalid JSON"),
        (b"[{\"ts\":0}]", "an event must be a JSON object"),
        (b"7", "an event must be a JSON object"),
        (b"{\"ts\":0,\"a\":\"\xe9\"}", "the text is not UTF-8"),
        (long.as_bytes(), "the event is larger than"),
        (deep.as_bytes(), "the event nests deeper"),
    ];
    for (line, cause) in cases {
        let error = error_for(&[("in.jsonl", &[b"{\"ts\":0}\n\n", line].concat())]);
        assert!(error.starts_with(&format!("in.jsonl, line 3: {cause}")), "{error}");
    }
}

#[test]
fn epoch_seconds_are_not_taken_for_1970() {
    let error = error_for(&[("in.csv", b"ts,n\n1700000000,1\n1700000001.5,2\n")]);
    assert!(error.starts_with("in.csv, line 2: every `ts` looks like epoch seconds"), "{error}");
    let mixed = run_task("100 days", SUM, "0 n=1; 1700000000 n=2");
    assert_eq!(mixed.firings(), "8640000000: {'sum':3}");
}

#[test]
fn a_stored_file_that_cannot_be_read_is_named() {
    let text = "register task T { read('a.jsonl') -> tostream }";
    let deep = "[".repeat(65) + &"]".repeat(65);
    let (broken, deep) = (b"{}\n{\"a\":}", [b"{}\n", deep.as_bytes()].concat());
    let cases: [(Files, &str); 3] = [
        (&[], "a.jsonl: "),
        (&[("a.jsonl", broken)], "a.jsonl, line 2: invalid JSON: expected value at column 6"),
        (&[("a.jsonl", &deep)], "a.jsonl, line 2: the record nests deeper"),
    ];
    for (stored, message) in cases {
        let error = run_with(text, &[], stored).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn inputs_must_match_the_topics() {
    let missing = error_for(&[]);
    assert_eq!(missing, "task T reads the topic in, which has no input; add --input in=FILE");
    let unread = error_for(&[("in.jsonl", b""), ("x.jsonl", b"")]);
    assert_eq!(unread, "no task reads the topic x, given for x.jsonl");
}

#[test]
fn failures_are_counted_and_the_run_goes_on() {
    let outcome = run_task("2 s, 1 s", SUM, "0 n='a'; 1 n=[]; 2 n=5");
    assert_eq!(outcome.firings(), "1000: {'sum':5}; 2000: {'sum':5}");
    let reason = |kind| format!("group at line 1: `sum` and `avg` need numbers, not {kind}");
    assert_eq!(outcome.set_aside, [reason("a string"), reason("an array")]);
}

#[test]
fn one_task_reads_what_another_sends() {
    let text = task("1 s", SUM)
        + "register task Peak { window('T', range 10 s) -> group into max($.sum) -> tostream }";
    let outcome = run(&text, &[("in", "0 n=1; 5000 n=2"), ("in", "1 n=2")]);
    assert_eq!(outcome.firings(), "1000: {'sum':3}; 6000: {'sum':2}; 10000: 3");
    assert!(outcome.printed.ends_with("{\"task\":\"Peak\",\"window_end\":10000,\"record\":3}\n"));
}
