use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const SUMS: &str = r#"register task Sums {
  window("t", range 200 seconds, 10 seconds) -> group by $.k into {sum: sum($.n)} -> tostream;
}"#;

/// Runs `roost flow VERB TASK` with the file `events` as the topic `t`.
fn flow_over(verb: &str, task: &str, events: &str, flags: &[&str]) -> Output {
    run(&[&["flow", verb, task, "--input", &format!("t={events}")], flags].concat())
}

#[test]
fn every_mode_prints_the_same_from_every_format() {
    let dir = TempDir::default();
    let task = dir.write("sums.jsflow", SUMS.replace("200", "20"));
    let files = [
        dir.write("t.jsonl", "{\"ts\":10000,\"n\":2}\n{\"ts\":9999,\"n\":1}\n"),
        dir.write("t.json", r#"[{"ts":"1970-01-01T00:00:09.999Z","n":1}, {"ts":10000,"n":2}]"#),
        dir.write("t.csv", "\u{feff}ts;n\r\n9999;1\r\n\r\n10000;2\r\n"),
    ];
    let row = |end, sum| json!({"task": "Sums", "window_end": end, "record": {"sum": sum}});
    let expected = format!("{}\n{}\n{}\n", row(10_000, 1), row(20_000, 3), row(30_000, 2));
    for file in &files {
        for mode in ["auto", "stream", "batch"] {
            let ran = flow_over("run", &task, file, &["--mode", mode, "--engine", "local"]);
            assert_eq!(ran.success(), expected, "{file} as {mode}");
        }
    }
    let undated = dir.write("bad.jsonl", "{\"ts\":1}\n{\"n\":1}\n");
    flow_over("run", &task, &undated, &[]).fails_with("bad.jsonl, line 2");
    run(&["flow", "run", &task]).fails_with("--input");
}

#[test]
fn check_names_the_line_of_a_mistake() {
    let dir = TempDir::default();
    run(&["flow", "check", &dir.write("ok.jsflow", SUMS)]).prints("Sums");
    let cases = [
        (SUMS.replace("group", "gruop"), "bad.jsflow:2:"),
        (SUMS.replace("-> group", "-> udf('rs => {') -> group"), "this JavaScript is not valid"),
        (SUMS.replace("-> group", "-> udf('const a = 1') -> group"), "'const'"),
        (String::new(), "has no `register task`"),
    ];
    for (text, message) in cases {
        run(&["flow", "check", &dir.write("bad.jsflow", text)]).fails_with(message);
    }
}

#[test]
fn a_failing_record_is_set_aside_whole_and_the_run_goes_on() {
    let dir = TempDir::default();
    let script = "rs => rs.map(r => { if (r.n == 2) throw Error('two'); return r })";
    let text = format!(
        r#"register task T {{ window("t", range 1 s) -> udf("{script}") -> transform $.n -> tostream }}"#
    );
    let events = dir.write("t.jsonl", "{\"ts\":0,\"n\":1}\n{\"ts\":1,\"n\":2}\n{\"ts\":2,\"n\":3}");
    let aside = dir.path("aside.jsonl");
    let ran = flow_over("run", &dir.write("t.jsflow", text), &events, &["--set-aside", &aside]);
    assert_contains(&ran.stderr, "task T set 1 record aside: udf at line 1");
    assert_eq!(column(&json_lines(&ran.success()), "record"), [1, 3]);
    let aside = json_lines(&std::fs::read_to_string(aside).unwrap());
    assert_eq!((aside.len(), &aside[0]["record"]), (1, &json!({"ts": 1, "n": 2})));
    assert_contains(aside[0]["detail"].text(), "two");
}

#[test]
fn explain_gives_estimates_actual_figures_and_the_reason() {
    let dir = TempDir::default();
    let written = dir.path("out.jsonl");
    let task = dir.write("sums.jsflow", SUMS.replace("tostream", &format!("write({written:?})")));
    run(&["flow", "explain", &task]).prints("(default)");

    let event = |at| format!("{}\n", json!({"ts": at * 100, "k": at % 5, "n": 1}));
    let events = dir.write("t.jsonl", String::from_iter((0..5000).map(event)));
    let explained = flow_over("explain", &task, &events, &[]).success();
    assert_contains_all(&explained, &["Sums runs as stream: it saves", "(measured)"]);
    assert_contains_all(&explained, &["(last firing)", "decodes k, n", "Actual: 5000 events"]);
    assert!(!std::fs::exists(written).unwrap(), "explaining writes nothing");

    let hungry =
        r#"register task Big { window("t", range 1 hour) hint(rate: 100000) -> tostream }"#;
    let refusal =
        run(&["flow", "explain", &dir.write("big.jsflow", hungry), "--memory", "64MiB"]).failure();
    assert_contains_all(&refusal, &["the budget is 64 MiB", "shorten its window"]);
}

#[test]
fn warnings_go_to_standard_error_and_the_run_goes_on() {
    let dir = TempDir::default();
    let prices = dir.write("prices.csv", "Price\n1\n");
    let text =
        format!("register task T {{ read({prices:?}) -> transform $.price == null -> tostream }}");
    let task = dir.write("t.jsflow", text);
    assert_contains(&run(&["flow", "check", &task]).stderr, "warning: a comparison with null");
    let ran = run(&["flow", "run", &task]);
    assert_contains_all(&ran.stderr, &["isnull", "did you mean `Price`?"]);
    ran.prints(r#""record":null"#);
}

#[test]
fn files_are_completed_after_the_reader_of_the_output_has_left() {
    let dir = TempDir::default();
    let (written, aside) = (dir.path("out.jsonl"), dir.path("aside.jsonl"));
    let text = format!(
        "w = window('t', range 1 s);
         register task T {{ w -> tostream; w -> group into count($) -> append({written:?}) }}"
    );
    let events = String::from_iter((0..20_000).map(|at| format!("{{\"ts\":{at}}}\n")));
    let (task, input) =
        (dir.write("t.jsflow", text), format!("t={}", dir.write("t.jsonl", events)));
    let mut command = roost(&["flow", "run", &task, "--input", &input, "--set-aside", &aside]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(std::fs::read_to_string(written).unwrap(), "1000\n".repeat(20));
    assert!(std::fs::exists(aside).unwrap());
}
