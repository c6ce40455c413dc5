use serde_json::json;

use crate::{run, task};

const SUM: &str = "group into {sum: sum($.n)} -> tostream";

#[test]
fn order_and_spelling_do_not_change_the_result() {
    let program = task("2 seconds, 1 second", SUM);
    let clean = "{\"ts\":-1,\"n\":1}\n{\"ts\":0,\"n\":2}\n{\"ts\":1000,\"n\":4}\n";
    let untidy = "\u{feff}{\"ts\":\"1970-01-01T01:00:01+01:00\",\"n\":4}\r\n\r\n  \n{\"ts\":\"0\",\"n\":2}\r\n{\"ts\":-1,\"n\":1}";
    let expected = [(0, 1), (1000, 3), (2000, 6), (3000, 4)]
        .map(|(end, sum)| json!({"task": "T", "window_end": end, "record": {"sum": sum}}));
    for text in [clean, untidy] {
        assert_eq!(run(&program, &[("in", text.as_bytes())]).unwrap().0, expected);
    }
}

#[test]
fn a_bad_line_is_named() {
    let long = format!("{{\"ts\":0,\"text\":\"{}\"}}", "x".repeat(70_000));
    let cases: [(&[u8], &str); 6] = [
        (b"{\"n\":1}", "the event has no `ts`"),
        (b"{\"ts\":\"01/02/2024\"}", "`ts` must be epoch milliseconds or an RFC 3339"),
        (b"{\"ts\":", "invalid JSON"),
        (b"[{\"ts\":0}]", "an event must be a JSON object; the file must be JSON Lines"),
        (b"{\"ts\":0,\"a\":\"\xe9\"}", "the text is not UTF-8"),
        (long.as_bytes(), "the event is larger than"),
    ];
    for (line, cause) in cases {
        let error =
            run(&task("1 s", SUM), &[("in", &[b"{\"ts\":0}\n\n", line].concat())]).unwrap_err();
        assert!(error.to_string().starts_with(&format!("in.jsonl, line 3: {cause}")), "{error}");
    }
}

#[test]
fn inputs_must_match_the_topics() {
    let error = |inputs| run(&task("1 s", SUM), inputs).unwrap_err().to_string();
    assert_eq!(error(&[]), "task T reads the topic in, which has no input; add --input in=FILE");
    assert_eq!(error(&[("in", b""), ("x", b"")]), "no task reads the topic x, given for x.jsonl");
}

#[test]
fn failures_are_counted_and_the_run_goes_on() {
    let events = b"{\"ts\":0,\"n\":\"a\"}\n{\"ts\":1,\"n\":[]}\n{\"ts\":2,\"n\":5}";
    let (lines, report) = run(&task("1 s", SUM), &[("in", events)]).unwrap();
    assert_eq!(lines, [json!({"task": "T", "window_end": 1000, "record": {"sum": 5}})]);
    let reason = "group at line 1: `sum` and `avg` need numbers, not a string";
    assert_eq!(report.failed, [("T".into(), reason.into(), 2)]);
}

#[test]
fn one_task_reads_what_another_sends() {
    let program = task("1 s", SUM)
        + "register task Peak { window('T', range 10 s) -> group into max($.sum) -> tostream }";
    let (first, second) = (b"{\"ts\":0,\"n\":1}\n{\"ts\":5000,\"n\":2}", b"{\"ts\":1,\"n\":2}");
    let (lines, _) = run(&program, &[("in", first), ("in", second)]).unwrap();
    assert_eq!(lines[2..], [json!({"task": "Peak", "window_end": 10_000, "record": 3})]);
}
