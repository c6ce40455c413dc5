//! Every kind of file may have a byte order mark, and none may be malformed.

use serde_json::{Value, json};

use crate::support::*;

const TASK: &str = "register task Cafe { window('t', range 1 s) -> tostream }";
const WORKER: &str = "export const queries = { all: 'SELECT n FROM t' };\n\
                      export function onResult() {} // é";

#[test]
fn settings_tasks_and_campaigns_are_read_in_utf_16() {
    let dir = TempDir::default();
    let files = [
        ("roost.toml", "tasks = 'a.sql'\ncampaigns = 'c.toml'\n"),
        ("a.sql", "CREATE STREAM heat (n integer)\n"),
        ("c.toml", "campaign = []\n"),
    ];
    let check = || run(&["config", "check", &dir.path("roost.toml")]);
    files.iter().for_each(|(name, text)| drop(dir.write(name, utf_16(text))));
    check().prints("is valid");
    for (name, text) in files {
        // Half a surrogate pair.
        dir.write(name, [utf_16(text), vec![0x3d, 0xd8]].concat());
        let refusal = check().failure();
        assert!(refusal.contains(name) && refusal.contains("the text is not UTF-8"), "{refusal}");
        dir.write(name, utf_16(text));
    }
}

#[test]
fn bodies_are_read_with_any_mark() {
    let up = Up::start(Options::default());
    let bid = project_text("examples/bid-request.json");
    let messages = r#"{"messages":[{"data":"AA"}]}"#;
    let calls = [
        ("POST", "/v1/events/t", r#"{"name":"é"}"#, r#""accepted":1"#),
        ("POST", "/v1/keys", r#"{"key":"k","value":"é"}"#, r#""imported":1"#),
        ("POST", "/v1/tasks?check", TASK, "Cafe"),
        ("PUT", "/v1/workers/w", WORKER, "running"),
        ("POST", "/v1/projects/p/topics/t:publish", messages, "messageIds"),
        ("POST", "/v1/topics/t/tail", r#"{"last":1}"#, "cursor"),
        ("PUT", "/v1/campaigns", "campaign = []", "unconfirmed"),
    ];
    for marked in [utf_16, |text: &str| format!("\u{feff}{text}").into()] {
        assert_contains(&up.browser().post("/openrtb2/bid", marked(&bid)).ok().text(), "seatbid");
    }
    for (method, path, body, answer) in calls {
        let send = |body: Vec<u8>| up.admin().request(method, path, &[], body);
        assert_contains(&send(utf_16(body)).ok().text(), answer);
        assert_contains(&send(format!("\u{feff}{body}").into()).ok().text(), answer);
        let malformed = send([body.as_bytes(), b"\xe9"].concat());
        assert_contains(&malformed.expect(400).text(), "the text is not UTF-8");
    }
    assert_eq!(column(&up.topic("t"), "name"), ["é", "é"]);
    assert_eq!(up.store("node-1").get("k").unwrap(), "é");
    up.run(&["worker", "deploy", &up.dir.write("w2.js", utf_16(WORKER))]).success();
}

#[test]
fn an_import_may_be_an_array_in_any_layout() {
    let up = Up::start(Options::default());
    let keys = |round: usize| json!([{"key": "a", "value": format!("é{round}")}, {"key": "b", "value": {"n": [round]}}]);
    let forms: [fn(Value) -> Vec<u8>; 4] = [
        |keys| keys.to_string().into(),
        |keys| format!("{keys:#}").into(),
        |keys| utf_16(&format!("{keys:#}").replace('\n', "\r\n")),
        |keys| gzip(format!("{}\r{}", keys[0], keys[1])),
    ];
    let assert_imported = |round: usize| {
        assert_eq!(up.store("node-1").get("a").unwrap(), format!("é{round}"));
        assert_eq!(up.store("node-1").get("b").unwrap(), format!(r#"{{"n":[{round}]}}"#));
    };
    for (round, form) in forms.into_iter().enumerate() {
        up.run(&["import", &up.dir.write("keys.json", form(keys(round)))]).success();
        assert_imported(round);
    }
    up.admin().post("/v1/keys", keys(7).to_string()).ok();
    assert_imported(7);
    let input = up.dir.write("keys.json", utf_16(&keys(8).to_string()));
    up.run_with_input(&["import", "-"], &input).success();
    let cut = up.dir.write("cut.json", keys(9).to_string().trim_end_matches(']'));
    up.run(&["import", &cut]).fails_with("cut short");
    assert_imported(8);
}

#[test]
fn a_task_has_the_same_lines_with_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let dir = TempDir::default();
        let task = dir.write("t.jsflow", format!("// Counts.{end}{end}{TASK}"));
        run(&["flow", "explain", &task]).prints("window at line 3");
    }
}
