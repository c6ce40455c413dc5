//! Continuous SQL and declared streams on a cluster.

use serde_json::{Value, json};

use super::with_folder;
use crate::support::*;

#[test]
fn the_same_file_gives_the_same_rows_over_files_and_live() {
    let (folder, up) = with_folder();
    let rooms = folder.write("rooms.csv", "id,name\n1,Kitchen\n2,Hall\n");
    let text = "MASTER doors SELECT r.name, h.Temp FROM doors d, heat[1m] h JOIN 'ROOMS' r ON r.id = h.room
                WHERE d.room = h.room AND h.Temp > 50;";
    let (heat, doors) =
        (r#"[{"room":1,"Temp":60},{"room":1,"Temp":20},{"room":2,"Temp":70}]"#, r#"{"room":1}"#);
    let inputs = [("heat", heat), ("doors", doors)].map(|(topic, events)| {
        let timed = events.replace("{", r#"{"ts":1700000000000,"#);
        format!("--input={topic}={}", folder.write(&format!("{topic}.json"), timed))
    });
    let file = folder.write("open.sql", text.replace("ROOMS", &rooms));
    let printed = json_lines(&run(&["flow", "run", &file, &inputs[0], &inputs[1]]).success());
    let record = json!({"name": "Kitchen", "Temp": 60});
    let line = json!({"task": "open", "window_end": 1700000000000_i64, "record":record});
    assert_eq!(printed, [line]);

    folder.write("open.sql", text.replace("ROOMS", "rooms.csv"));
    up.run(&["flow", "submit", &file]).prints("running");
    up.publish("heat", heat);
    up.publish("doors", doors);
    let mut live = up.await_topic("open", 1);
    live[0].as_object_mut().unwrap().remove("ts");
    assert_eq!(live, [record]);
    let explanation = up.run(&["flow", "explain", "open"]).success();
    assert_contains_all(&explanation, &["join at line 1", "Candidates", "(chosen)"]);
    let on_flink =
        up.run(&["flow", "submit", &file, "--engine=flink", "--flink=http://127.0.0.1:1"]);
    on_flink.fails_with("only on Roost's own engine");
}

#[test]
fn a_declared_stream_takes_only_what_fits_until_it_is_removed() {
    let (dir, mut up) = (TempDir::default(), Up::start(Options::default()));
    let file = dir.write("streams.sql", "CREATE STREAM alarm (message string NOT NULL);");
    up.run(&["flow", "submit", &file]).prints("alarm (message string NOT NULL)");
    up.restart();
    up.try_publish("alarm", r#"{"message":5}"#)
        .refused(400, r#"has the type string for "message", not integer"#);
    up.submit("INSERT INTO alarm SELECT message FROM raw");
    up.publish("raw", r#"[{"message":"fire"},{"other":1}]"#);
    assert_eq!(up.await_topic("alarm", 1)[0]["message"], "fire");
    assert_contains(up.await_topic("set-aside", 1)[0]["reason"].text(), "needs a value");
    up.run(&["flow", "remove", "alarm"]).success();
    up.publish("alarm", r#"{"message":5}"#);
    up.try_submit("CREATE STREAM set-aside (n int)").refused(400, "Roost's own");
}

#[test]
fn a_query_and_a_task_work_their_common_filter_out_once() {
    let up = Up::start(Options::default());
    up.submit("CREATE QUERY hot AS SELECT n FROM heat WHERE n >= 190");
    up.submit(
        r#"register task Sum { window("heat", range 1 s, delay 1 s) -> filter $.n >= 190
           -> group into {n: count($)} -> tostream; }"#,
    );
    up.publish("heat", Value::from_iter((0..200).map(|n| json!({"user": n, "n": n}))));
    assert_eq!(up.await_topic("hot", 10).len(), 10);
    wait_until("the task has counted", || {
        up.topic("Sum").iter().map(|it| it["n"].number()).sum::<u64>() == 10
    });
    let nodes = up.get_json("/v1/nodes")["nodes"].items().to_vec();
    let total = |name: &str| nodes.iter().map(|it| it["events"][name].number()).sum::<u64>();
    // On a busy machine, a node may be too slow for a few, which then come from the log.
    assert!(total("filtered") <= 200 && total("shared") > 0, "{nodes:?}");
    assert_eq!(up.task("hot")["events"], 200);
    assert_eq!(nodes[0]["streams"][0]["schema"]["n"], "integer");
    assert!(nodes[0]["round_trips_ms"]["node-2"].as_f64().unwrap() > 0.0);
}
