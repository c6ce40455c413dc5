//! A worker from its deployment to its removal.

use serde_json::json;

use super::{RELAY, Workers, numbered};
use crate::support::*;

const ECHO: &str = r#"
let base;
export default {
  queries: { big: 'SELECT n FROM "in" WHERE n > 1', other: "SELECT n FROM other" },
  streams: [{ create: "CREATE STREAM sums (n integer NOT NULL)", rate: 0.5 }],
  init() { base = 0; console.log("init"); },
  start() { console.log("start", Object.keys(this.queries)); },
  async onResult(row, id) { console.log(id, row); emit("sums", { n: base + await row.n }); },
  stop() { console.log("stop\u001b[2J"); emit("sums", { n: 1000 + base }); },
};"#;

#[test]
fn hooks_run_in_order_and_an_edit_or_a_restart_emits_nothing_twice() {
    let (dir, mut up) = (TempDir::default(), Up::start(Options::default().set("nodes", 1)));
    up.publish("in", json!({"n": 50, "ts": now_ms() - 60_000}));
    let file = dir.write("echo.js", ECHO);
    up.run(&["worker", "deploy", &file]).prints("echo    running  node-1  big,other  sums");
    up.publish("in", json!([{"n": 1}, {"n": 2, "ts": now_ms() - 60_000}]));
    up.numbers("sums", 1);
    up.publish("other", numbered([5]));
    assert_eq!(up.numbers("sums", 2), [2, 5]);

    up.run(&["worker", "deploy", &file]).success();
    up.deploy("echo", &ECHO.replace("base = 0", "base = 100"));
    up.publish("other", numbered([1]));
    assert_eq!(up.numbers("sums", 4), [2, 5, 101, 1000]);
    let start = ["(starting)", "init", r#"start ["big","other"]"#];
    let first = [r#"big {"n":2}"#, r#"other {"n":5}"#, "stop\u{1b}[2J", "(stopped)"];
    assert_eq!(up.log_of("echo")[..10], [&start[..], &first, &start].concat());
    up.run(&["worker", "logs", "echo"]).prints(" node-1 stop\\u001b[2J\n");

    assert!(up.process.terminate().success());
    up.restart();
    up.publish("other", numbered([3]));
    assert_eq!(up.numbers("sums", 6), [2, 5, 101, 103, 1000, 1100]);
    up.run(&["worker", "remove", "echo"]).success();
    assert_eq!(up.run(&["worker", "list"]).success(), "no workers\n");
    assert_eq!(up.numbers("sums", 7)[6], 1100);
    for verb in ["remove", "logs", "explain"] {
        up.run(&["worker", verb, "echo"]).fails_with("no worker is named");
    }
}

#[test]
fn one_workers_output_feeds_another_but_never_itself() {
    let up = Up::start(Options::default());
    let relay = |from: &str, to: &str| RELAY.replace("out", to).replace("\"in\"", from);
    up.deploy("first?node=node-1", RELAY);
    up.deploy("second?node=node-2", &relay("out", "last"));
    up.publish("in", numbered(0..2000));
    assert_eq!(up.numbers("last", 2000), Vec::from_iter(0..2000));

    let third = relay("last", "in").replace("STREAM in", "STREAM \\\"in\\\"");
    up.try_deploy("third", &third).refused(409, "in a cycle");
    let closing = up.try_submit("INSERT INTO \"in\" SELECT n FROM last");
    closing.refused(409, "in a cycle");
    let namesake = up.admin().put("/v1/tasks/first", "SELECT n FROM other");
    namesake.refused(409, "both be named first");
    let rival = up.try_deploy("third", &RELAY.replace("integer", "string"));
    rival.refused(409, "worker first declares the stream out (n integer)");
}

#[test]
fn a_wrong_file_is_refused_with_its_cause_and_the_running_worker_stays() {
    let up = Up::start(Options::default().set("flow.worker_time", "5s"));
    up.deploy("w", RELAY);
    let queries = "export const queries";
    let cases = [
        ("emit(\"out\", row);", "emit(\"out\", row;", "line 4: SyntaxError"),
        (queries, "const queries", "must export its queries"),
        ("export function onResult", "export function onresult", "must export onResult"),
        (", rate: 1", "", "events a second"),
        ("SELECT n", "SELECT n n n", "w.all.sql:1:12"),
        ("SELECT n", "INSERT INTO x SELECT n", "use `emit`"),
        ("SELECT n", "CREATE QUERY q AS INSERT INTO qq SELECT n", "use `emit`"),
        ("(n integer)", "(n intger)", "did you mean `integer`"),
        ("all:", "'a b':", "a query's id is"),
        (queries, "import fs from 'fs'; export const queries", "could not load module"),
        (queries, "emit('out', {}); export const queries", "only inside a hook"),
        (queries, "for (;;); export const queries", "passed its time limit"),
        ("\"in\"", "\"in\"[30 days]", "retains"),
    ];
    for (right, wrong, cause) in cases {
        up.try_deploy("w", &RELAY.replace(right, wrong)).refused(400, cause);
    }
    up.try_deploy("w?node=far", RELAY).refused(400, "node-1, node-2");
    up.try_deploy("a%20b", RELAY).refused(400, "a worker's name is");
    up.publish("in", numbered([1]));
    assert_eq!((up.numbers("out", 1), &up.worker("w")["restarts"]), (vec![1], &json!(0)));
    let warned = up.deploy("w", &format!("{RELAY} export function onStop() {{}}"));
    assert_contains(warned["warnings"][0].text(), "onStop");
}

#[test]
fn an_erased_user_leaves_the_windows_of_a_workers_query() {
    let up = Up::start(Options::default());
    let query = "MASTER ticks SELECT e.user, e.n, ticks.n AS tick FROM ticks, events[1h] e";
    let text = format!(
        "export const queries = {{ q: '{query}' }}; export const onResult = (r) => console.log(r.tick, r.user);"
    );
    up.deploy("w", &text);
    up.publish("events", r#"[{"user":"ann","n":1},{"user":"bob","n":2}]"#);
    up.publish("ticks", numbered([1]));
    wait_until("both are seen", || up.log_of("w").len() == 3);
    up.erase("ann");
    up.publish("ticks", numbered([2]));
    wait_until("bob is seen again", || up.log_of("w").contains(&"2 bob".into()));
    assert!(!up.log_of("w").contains(&"2 ann".into()));
}

#[test]
fn an_edit_that_raises_the_delay_misses_no_late_event() {
    let up = Up::start(Options::default());
    up.deploy("w", RELAY);
    up.publish("in", numbered([1]));
    up.numbers("out", 1);
    up.deploy("w", &RELAY.replace("n >= 0", "n >= 0 DELAY 7s"));
    up.publish("in", json!({"n": 2, "ts": now_ms() - 60_000}));
    assert_eq!(up.numbers("out", 2), [1, 2]);
}

#[test]
fn two_queries_of_one_name_give_rows_of_their_own() {
    let up = Up::start(Options::default());
    let twice = RELAY
        .replace("all: '", r#"a: 'CREATE QUERY q AS SELECT n FROM "in"', b: 'CREATE QUERY q AS "#);
    up.deploy("w", &twice);
    up.publish("in", numbered([1]));
    assert_eq!(up.numbers("out", 2), [1, 1]);
}
