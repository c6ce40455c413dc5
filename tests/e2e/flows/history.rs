//! One definition gives the same features from a warehouse's file, live, and in a training set.

use serde_json::{Value, json};

use super::state::await_trimmed;
use crate::support::*;

const TASKS: &str = r#"
register task Mine {
  window("t", range 30 days, every event)
  -> group by $.user into {$.user, value: sum($.n)} -> tofeature("sum");
}
register task All { window("t", range forever, every event) -> group into {value: sum($.n)} -> tokey("all") }
register task News { window("t", range 1 day, every event) -> tostream }"#;

const DAY_MS: i64 = 86_400_000;

#[test]
fn a_history_joins_the_log_with_no_gap_or_repeat() {
    let mut up = Up::start(Options::default().set("cluster.slots", 8));
    // Each event is a bit of its own, so a sum says which have counted, and how often.
    let now = now_ms();
    let event = |bit: i64, days: i64| json!({ "user": "ann", "n": 1 << (2 * bit), "ts": now - days * DAY_MS });
    let named = |bit, days| {
        let mut event = event(bit, days);
        event["id"] = bit.into();
        event
    };
    let (too_old, past, both, late, live) =
        (event(0, 40), event(1, 20), event(2, 2), event(3, 10), event(5, 0));
    // The log stamps this one later than the file's last.
    let stamped = json!({ "user": "ann", "n": named(4, 1)["n"], "id": 4 });
    up.publish("t", json!([both, late, stamped, live]));
    let file = json!([named(4, 1), both, past, too_old]);
    let (tasks, history) = (
        up.dir.write("t.jsflow", TASKS),
        format!("t={}", up.dir.write("past.json", file.to_string())),
    );
    up.run(&["flow", "submit", &tasks, "--history", &history]).success();

    assert_eq!(up.feature("ann", "sum"), 0b0101_0101_0100);
    assert_eq!(up.store("node-1").get("all"), Some(0b0101_0101_0101.to_string()));
    assert_eq!((up.topic("t").len(), up.topic("News").len()), (4, 0));
    assert!(!up.run(&["topic", "list"]).success().contains("history"));
    up.try_submit(&TASKS.replace("sum($.n)", "max($.n)"))
        .refused(409, "came from a --history file");

    up.restart_with("topics.retention", "1s");
    await_trimmed(&up, "t");
    up.publish("t", event(6, 0));
    assert_eq!(up.feature("ann", "sum"), 0b01_0101_0101_0100);
    wait_until("the total goes on", || {
        up.store("node-1").get("all") == Some(0b01_0101_0101_0101.to_string())
    });

    up.run(&["flow", "submit", &tasks, "--history", &history])
        .fails_with("before the log begins. Nothing was changed");
    let timeless = format!("t={}", up.dir.write("bad.jsonl", "{\"user\":\"ann\"}"));
    up.run(&["flow", "submit", &tasks, "--history", &timeless])
        .fails_with("needs its time in `ts`");
    let unread = history.replacen("t=", "other=", 1);
    up.run(&["flow", "submit", &tasks, "--history", &unread])
        .fails_with("no task here reads other");
}

const SHORT: &str = r#"
register task Short {
  window("t", range 1500 ms, every event)
  -> group by $.user into {$.user, value: [count($), stddev($.n), approx_quantile($.n, 0.5)]} -> tofeature("exact");
  window("t", range 1 s, every event, precision 500 ms)
  -> group by $.user into {$.user, value: approx_distinct($.n)} -> tofeature("tiled");
  window("t", range forever, every event)
  -> group by $.user into {$.user, value: decayed_sum($.n, 16 s)} -> tofeature("decayed");
  window("t", range 1 hour, every event, last 3 by $.user)
  -> group by $.user into {$.user, value: collect($.n)} -> tofeature("latest");
}"#;

/// Events and changes fall on multiples of this, so the features stand still in between.
const STEP_MS: i64 = 500;

#[test]
fn features_read_live_equal_a_training_set_of_those_moments() {
    let up = Up::start(Options::default().set("cluster.slots", 8));
    up.submit(SHORT);
    let (mut random, users) = (fastrand::Rng::with_seed(5), ["ann", "bob", "cy"]);
    let (mut events, mut reads) = (Vec::new(), Vec::<(i64, Vec<Value>)>::new());
    while reads.len() < 8 {
        let last = reads.last().map_or(0, |(step, _)| *step);
        let step = wait_for("the next step", || {
            Some(now_ms() / STEP_MS * STEP_MS).filter(|it| *it > last)
        });
        let new =
            users.iter().map(|user| json!({ "user": user, "n": random.u8(1..9), "ts": step }));
        let new = Vec::from_iter(new.take(3 - reads.len() / 3));
        up.publish("t", json!(new));
        events.extend(new);
        // A change shows within a tick of its time, so all the step's reads are kept.
        let mut seen = Vec::new();
        wait_until("the step is over", || {
            seen.push(
                up.admin().post("/v1/features", json!({ "users": users }).to_string()).ok().json()
                    ["users"]
                    .take(),
            );
            now_ms() >= step + STEP_MS - 50
        });
        reads.push((step, seen));
    }
    let rows = reads
        .iter()
        .flat_map(|(step, _)| users.map(|user| json!({ "user": user, "ts": step + STEP_MS / 2 })));
    let [events, rows] = [("e.json", json!(events)), ("r.json", Value::from_iter(rows))]
        .map(|(name, all)| up.dir.write(name, all.to_string()));
    let input = format!("t={events}");
    let made = json_lines(
        &run(&[
            "flow",
            "features",
            &up.dir.write("t.jsflow", SHORT),
            "--input",
            &input,
            "--at",
            &rows,
        ])
        .success(),
    );
    let is_read = |seen: &Value, row: &Value| {
        ["exact", "tiled", "decayed", "latest"]
            .iter()
            .all(|name| seen[row["user"].text()][name] == row[name])
    };
    let agree = reads.iter().zip(made.chunks(users.len())).filter(|((_, seen), rows)| {
        seen.iter().any(|seen| rows.iter().all(|row| is_read(seen, row)))
    });
    // A machine that stalls for a whole step has no read within it.
    assert!(agree.count() >= 6, "{reads:?}\n{made:?}");
    assert!(made[23]["exact"].is_null() && !made[23]["decayed"].is_null(), "{made:?}");
}
