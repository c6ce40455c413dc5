//! File subscriptions.

use std::fs;

use super::*;

fn files(suffix: &str, mut config: Value) -> Value {
    (config["bucket"], config["filenameSuffix"]) = ("out".into(), suffix.into());
    json!({ "cloudStorageConfig": config })
}

/// The drafts' paths, and then the finished files'.
fn listing(up: &Up) -> (Vec<String>, Vec<String>) {
    let entries = fs::read_dir(up.dir.path("data/files/out")).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.map(|it| it.unwrap().path().display().to_string()));
    paths.sort();
    paths.into_iter().partition(|path| path.ends_with(".draft"))
}

fn contents(up: &Up) -> Vec<String> {
    listing(up).1.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The rows of a query, in which `files` is every Parquet file in the folder.
pub fn duckdb(folder: &str, query: &str) -> Value {
    let mut script = python("tests/e2e/topics/duckdb_query.py");
    finish(script.args([folder, query])).success_json()
}

#[test]
fn files_roll_by_count_and_an_open_one_is_closed_on_a_stop_and_written_again_after_a_kill() {
    on_both_backends(Options::default().set("cluster.lease", "3s"), |up| {
        let bus = Bus::with(up, files(".txt", json!({ "maxMessages": 2, "maxDuration": "3600s" })));
        bus.publish("ann", &["a", "b", "c", "d", "e"]);
        let has_open_file = |up: &Up, other_than: &str| {
            let (drafts, finished) = listing(up);
            let is_new = |draft: &String| {
                draft != other_than && fs::read(draft).is_ok_and(|it| it == b"e\n")
            };
            drafts.into_iter().find(is_new).filter(|_| finished.len() == 2)
        };
        let killed = wait_for("the third file is open", || has_open_file(up, ""));
        assert_eq!(bus.report("subscriptions", "s")["backlog"], 1);

        up.restart();
        wait_for("it is open again", || has_open_file(up, &killed));
        assert!(up.process.terminate().success());
        assert_eq!(contents(up), ["a\nb\n", "c\nd\n", "e\n"]);
        assert_eq!(listing(up).0, [""; 0]);
    });
}

#[test]
fn json_lines_and_parquet_hold_the_same_columns() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, files(".jsonl", json!({ "maxMessages": 2 })));
    bus.subscribe("table", "t", files(".parquet", json!({ "maxDuration": "1s" }))).ok();
    let mut event = message(r#"{"ts":1000,"note":"é\n"}"#, "ann");
    event["attributes"] = json!({ "kind": "a" });
    let ids = bus.publish_to("t", &[event, message(b"\xff", "ann")]);
    wait_until("both files are there", || listing(&up).1.len() == 2);

    let path = listing(&up).1.into_iter().find(|path| path.ends_with(".jsonl")).unwrap();
    let rows = json_lines(&fs::read_to_string(path).unwrap());
    let expected = json!({
        "message_id": ids[0],
        "publish_time": rows[0]["publish_time"],
        "user": "ann",
        "ts": "1970-01-01T00:00:01.000Z",
        "attributes": { "kind": "a" },
        "event": { "ts": 1000, "note": "é\n", "user": "ann" },
        "data": null,
    });
    assert_eq!(rows[0], expected);
    assert_has(&rows[1], json!({ "event": null, "data": "/w==" }));

    let query = "SELECT message_id, user, epoch_ms(ts) = 1000, publish_time > '2020-01-01', \
                 attributes ->> 'kind', event ->> 'note', to_base64(data) FROM files";
    let expected = json!([
        [ids[0], "ann", true, true, "a", "é\n", null],
        [ids[1], "ann", false, true, null, null, "/w=="]
    ]);
    assert_eq!(duckdb(&up.dir.path("data/files/out"), query), expected);

    let copy = r#"register task T { window("t", range 1 hour) -> tostream; }"#;
    let input = format!("t={}", up.dir.path("data/files/out"));
    let replayed = run(&["flow", "run", &up.dir.write("t.jsflow", copy), "--input", &input]);
    assert_eq!(replayed.success_json()["record"], rows[0]["event"], "the files replay as events");
}

#[test]
fn a_seek_starts_the_open_file_again_and_a_deletion_leaves_no_draft() {
    let up = Up::start(Options::default());
    let bus = Bus::of(&up);
    bus.call("PUT", "topics/t", json!({})).ok();
    bus.publish("ann", &["{ }"]);
    bus.subscribe("s", "t", files(".txt", json!({ "maxDuration": "3600s" }))).ok();
    bus.publish("ann", &["b"]);
    let await_drafts = |expected: &[&str]| {
        wait_until(&format!("the drafts hold {expected:?}"), || {
            Vec::from_iter(listing(&up).0.iter().flat_map(fs::read_to_string)) == expected
        });
    };
    await_drafts(&["b\n"]);
    bus.call("POST", "subscriptions/s:seek", json!({ "time": "2000-01-01T00:00:00Z" })).ok();
    await_drafts(&["{ }\nb\n"]);
    bus.call("DELETE", "subscriptions/s", Value::Null).ok();
    await_drafts(&[]);
    assert_eq!(contents(&up), [""; 0]);
}

#[test]
fn a_folder_that_cannot_be_written_is_shown_and_loses_nothing() {
    let dir = TempDir::default();
    let obstacle = dir.write("out", "not a folder");
    let up = Up::start(Options::default().set("topics.folder", dir.path("")));
    let bus = Bus::with(&up, files(".txt", json!({ "maxMessages": 1 })));
    bus.publish("", &["patient"]);
    assert_contains(&bus.await_error("s"), "cannot write a file");

    fs::remove_file(&obstacle).unwrap();
    let written = wait_for("the file is there", || {
        let mut paths = fs::read_dir(&obstacle).ok()?.map(|entry| entry.unwrap().path());
        paths.find(|path| path.extension().unwrap() == "txt")
    });
    assert_eq!(fs::read_to_string(written).unwrap(), "patient\n");
    assert_eq!(bus.report("subscriptions", "s")["error"], Value::Null);
}
