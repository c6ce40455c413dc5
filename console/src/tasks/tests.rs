use roost_streams_model::tasks::{NodeTasks, TaskReport};

use super::*;

/// Running and caught up, with each figure a multiple of `scale`.
fn task(name: &str, scale: u64) -> TaskReport {
    TaskReport {
        warning: None,
        features: Vec::new(),
        operators: Vec::new(),
        name: name.into(),
        submitted: true,
        per_user: true,
        text: scale as usize,
        running: true,
        caught_up: true,
        mode: "stream".into(),
        reason: format!("reason {scale}"),
        memory_bytes: 6 * scale,
        events: scale,
        firings: 2 * scale,
        records: 3 * scale,
        late: 4 * scale,
        failed: 5 * scale,
        lag_ms: 7 * scale,
        error: None,
        explanation: format!("plan {scale}"),
    }
}

fn node(name: &str, catalog_version: u64, tasks: &[TaskReport]) -> (String, Option<NodeTasks>) {
    (
        name.into(),
        Some(NodeTasks {
            catalog_version,
            tasks: tasks.to_vec(),
            texts: (0..3).map(|place| format!("text {place}")).collect(),
            streams: Vec::new(),
            is_sweeping: false,
        }),
    )
}

/// A word for each node: its catalog's version, then how the task T does there.
fn survey(words: &str) -> Survey {
    let reply = |(index, word): (usize, &str)| {
        let name = format!("n{index}");
        let Some((version, how)) = word.split_once(':') else { return (name, None) };
        let report = TaskReport {
            running: !how.contains("idle"),
            caught_up: how == "ready",
            error: how.contains("broken").then(|| "no such file".into()),
            ..task("T", 1)
        };
        node(&name, version.parse().unwrap(), (how != "absent").then_some(report).as_slice())
    };
    words.split_whitespace().enumerate().map(reply).collect()
}

#[test]
fn a_list_adds_up_the_nodes_where_each_task_runs() {
    let single = TaskReport { submitted: false, per_user: false, ..task("A", 1) };
    let elsewhere = TaskReport { running: false, mode: "batch".into(), ..single.clone() };
    let survey = Survey::from_iter([
        node("n3", 1, &[TaskReport { mode: "batch".into(), ..task("B", 1) }, single]),
        ("n2".into(), None),
        node("n1", 1, &[task("B", 10), elsewhere]),
    ]);
    let expected = json!({
        "tasks": [
            {
                "name": "A", "source": "file", "scope": "one node", "state": "running",
                "mode": "stream", "events": 1, "firings": 2, "records": 3, "late": 4, "failed": 5,
                "memory_bytes": 6, "lag_ms": 7, "error": null, "nodes": ["n3"],
                "warning": null, "features": [],
            },
            {
                "name": "B", "source": "submitted", "scope": "per user", "state": "running",
                "mode": "mixed", "events": 11, "firings": 22, "records": 33, "late": 44,
                "failed": 55, "memory_bytes": 66, "lag_ms": 70, "error": null, "nodes": ["n1", "n3"],
                "warning": null, "features": [],
            },
        ],
        "unreachable": ["n2"],
    });
    assert_eq!(json!(survey.sorted_by_node().list()), expected);
}

#[test]
fn a_tasks_state_is_the_worst_of_its_nodes() {
    let cases = [
        ("1:ready 1:idle", State::Running),
        ("1:ready 1:behind", State::Backfilling),
        ("1:behind 1:broken", State::Failing),
        ("1:idle 1:idle", State::Waiting),
        ("1:idle 1:idle,broken", State::Failing),
    ];
    for (nodes, state) in cases {
        let view = survey(nodes).list().tasks.remove(0);
        assert_eq!((view.state, view.error.is_some()), (state, state == State::Failing), "{nodes}");
    }
}

#[test]
fn a_submission_waits_for_every_node() {
    let receipt = Receipt { version: 5, tasks: vec!["T".into()], ..Receipt::default() };
    let cases = [
        ("5:ready 6:ready", true, State::Running),
        ("5:ready 5:idle", true, State::Running),
        ("5:ready 5:broken", true, State::Failing),
        ("6:absent 7:absent", true, State::Waiting),
        ("5:ready 5:behind", false, State::Backfilling),
        ("5:ready 4:ready", false, State::Backfilling),
        ("5:ready 4:broken", false, State::Backfilling),
        ("5:ready silent", false, State::Backfilling),
        ("5:idle 5:idle", false, State::Backfilling),
        ("5:behind 5:broken", false, State::Failing),
        ("4:absent 4:absent", false, State::Backfilling),
        ("5:absent 6:absent", false, State::Backfilling),
        ("", false, State::Backfilling),
    ];
    for (nodes, has_settled, state) in cases {
        let survey = survey(nodes);
        let view = survey.outcome(&receipt).remove(0);
        let got = (survey.has_settled("T", &receipt), view.state, view.name.as_str());
        assert_eq!(got, (has_settled, state, "T"), "{nodes}");
    }
}

#[test]
fn a_detail_has_the_newest_text_and_the_plans_in_use() {
    let idle = TaskReport { running: false, ..task("T", 2) };
    let nodes = vec![node("n1", 1, &[task("T", 1)]), node("n2", 2, &[idle]), node("n3", 1, &[])];
    let detail = json!(Survey::from_iter(nodes).detail("T", &[]).unwrap());
    assert_eq!((&detail["text"], &detail["events"]), (&json!("text 2"), &json!(1)));
    let plan = json!({
        "node": "n1", "mode": "stream", "reason": "reason 1", "explanation": "plan 1",
        "memory_bytes": 6, "lag_ms": 7, "error": null,
    });
    assert_eq!(detail["explanations"], json!([plan]));
    assert_eq!(survey("1:idle 1:idle").detail("T", &[]).unwrap().explanations.len(), 2);
}

#[test]
fn a_missing_task_is_told_from_a_silent_cluster() {
    let cases = [
        ("1:ready silent", 404, r#"no task is named "t\n"; there are: T"#),
        ("1:absent", 404, r#"no task is named "t\n"; there are none"#),
        ("silent", 503, "no node answers"),
    ];
    for (nodes, status, message) in cases {
        let failure = survey(nodes).detail("t\n", &[]).unwrap_err();
        assert_eq!(roost_http::status_of(failure.kind).as_u16(), status);
        assert_eq!(failure.message, message);
    }
}

#[test]
fn bad_text_and_names_are_refused_with_their_cause() {
    assert_eq!(text_of("a.jsflow", "é\r\n".as_bytes()), Ok("é\r\n".into()));
    let refusal = Failure::bad_request(format!("a.jsflow:3: {}", roost_text::MALFORMED));
    assert_eq!(text_of("a.jsflow", b"1\n2\n\xe9"), Err(refusal));
    assert_eq!(check_label("it", "é /", 4), Ok(()));
    for label in ["", "12345", "a\n", "\u{9b}"] {
        let refusal = Failure::bad_request("it must be 1 to 4 bytes, with no control characters");
        assert_eq!(check_label("it", label, 4), Err(refusal));
    }
}
