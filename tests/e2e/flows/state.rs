//! A task's state outlives the log, its node, and its users' time in memory.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const LIFETIME: &str = r#"register task Lifetime {
  window("t", range forever, every event)
  -> group by $.user into {$.user, value: sum($.n)} -> tofeature("total");
}"#;

const EVERY_KIND: &str = r#"
register task Month {
  window("t", range 30 days, every event, last 2 by $.user)
  -> group by $.user into {$.user, value: collect($.n)} -> tofeature("latest");
  window("t", session by $.user, gap 1 hour, every event)
  -> group by $.user into {$.user, value: count($)} -> tofeature("visit");
}
register task Hops {
  window("t", range 1 day, 200 ms, delay 0 s)
  -> group by $.user into {$.user, value: count($)} -> tofeature("hops");
}
register task Six { window("t", range 6 events, every event) -> group into {value: count($)} -> tokey("six") }
register task Who {
  window("t", range forever, every event) -> group into {value: sort(collect($.user))} -> tokey("who")
}
register task Copy { window("t", range 1 s, every event) -> tostream("copies") }
register task Copies {
  window("copies", range forever, every event)
  -> group by $.user into {$.user, value: count($)} -> tofeature("copies");
}"#;

pub fn short_lived() -> Options {
    Options::default().set("topics.retention", "1s").set("cluster.slots", 8)
}

pub fn await_trimmed(site: &impl Site, topic: &str) {
    wait_until("the log is trimmed", || site.topic(topic).is_empty());
}

fn await_key(up: &Up, key: &str, value: &str) {
    wait_until(&format!("{key} is {value}"), || {
        up.store("node-1").get(key).as_deref() == Some(value)
    });
}

#[test]
fn every_kind_of_window_goes_on_after_a_crash_and_an_erasure_with_the_log_gone() {
    let (_redis, mut up) = Up::on_redis(short_lived().set("cluster.lease", "1s"));
    up.submit(&[LIFETIME, EVERY_KIND].concat());
    let event = |user, n| json!({ "user": user, "n": n });
    up.publish("t", json!([event("ann", 1), event("ann", 2), event("bob", 5), event("ann", 3)]));
    await_trimmed(&up, "t");
    await_trimmed(&up, "copies");
    // No checkpoint has this one, or only a part of them do.
    up.publish("t", event("ann", 4));
    up.restart();
    wait_until("it is ready", || up.admin().get("/readyz").status() == 200);
    assert_eq!(up.feature("ann", "total"), 10);

    up.publish("t", event("ann", 5));
    assert_eq!(up.feature("ann", "total"), 15);
    let all = json!({ "total": 15, "latest": [4, 5], "visit": 5, "hops": 5, "copies": 5 });
    wait_until("each window has all five", || up.user("ann")["features"] == all);
    await_key(&up, "six", "6");

    up.erase("ann");
    up.publish("t", event("ann", 7));
    await_key(&up, "who", r#"["ann","bob"]"#);
    await_trimmed(&up, "t");
    up.restart();
    up.publish("t", event("bob", 1));
    await_key(&up, "who", r#"["ann","bob","bob"]"#);
    let anew = json!({ "total": 7, "latest": [7], "visit": 1, "hops": 1, "copies": 1 });
    wait_until("only the new history is left", || up.user("ann")["features"] == anew);
    assert_eq!(up.feature("bob", "total"), 6);
}

#[test]
fn a_cold_user_is_right_when_they_return_and_a_removal_reaches_them() {
    let up = Up::start(short_lived().set("nodes", 1).set("memory", "16MiB"));
    let recent = LIFETIME
        .replace("Lifetime", "Recent")
        .replace("forever", "1 hour")
        .replace("total", "recent");
    up.submit(&[LIFETIME, &recent].concat());
    let (users, leaves_at) = (Vec::from_iter((0..300).map(|it| format!("u{it}"))), now_ms() + 5000);
    let for_all = |n, ts: i64| {
        Value::from_iter(users.iter().map(|user| json!({ "user": user, "n": n, "ts": ts })))
    };
    up.publish("t", for_all(1, leaves_at - 3_600_000));
    up.publish("t", for_all(10, now_ms()));
    let (mut store, mut fillers) = (up.store("node-1"), 0..);
    let mut push_out = || {
        wait_until("they have left memory", || {
            (0..10).for_each(|_| {
                store.set(&format!("{{other{}}}:x", fillers.next().unwrap()), [0; 100_000])
            });
            let metrics = up.metrics();
            let keys = metrics.lines().find(|line| line.starts_with("roost_store_keys"));
            keys.unwrap().split(' ').nth(1).unwrap().parse::<u64>().unwrap() < 300
        });
    };
    await_trimmed(&up, "t");
    push_out();
    wait_until("their older event has left its window", || now_ms() > leaves_at);

    let (readers, publishers) = users.split_at(150);
    let mut reader = up.store("node-1");
    for user in readers {
        assert_eq!(reader.get(&format!("{{{user}}}:f:recent")).as_deref(), Some("10"), "{user}");
    }
    for user in &publishers[..50] {
        up.publish("t", json!({ "user": user, "n": 100 }));
        assert_eq!(up.user(user)["features"], json!({ "total": 111, "recent": 110 }), "{user}");
    }
    push_out();
    up.run(&["flow", "remove", "Lifetime"]).success();
    assert!(!up.export().contains(":f:total"));
    assert_eq!(up.user("u299")["features"], json!({ "recent": 10 }));
}

#[test]
fn a_state_of_several_parts_survives_a_crash_between_them_and_a_flush() {
    let mut up = Up::start(short_lived().set("nodes", 1));
    up.submit(&LIFETIME.replace("sum($.n)", "count(distinct $.n)"));
    let event = |n: usize| json!({ "user": "ann", "n": format!("{n}{}", "x".repeat(50_000)) });
    (0..30).for_each(|n| up.publish("t", event(n)));
    await_trimmed(&up, "t");
    assert_eq!(up.user("ann")["keys"], json!({}));
    assert!(!up.export().contains("roost:state"));
    assert_eq!(up.store("node-1").ask("flush_all"), "OK");
    wait_until("the feature is back", || up.feature("ann", "total") == 30);
    for round in 0..2 {
        // The next checkpoint writes its parts and then its head, and the crash falls anywhere.
        up.publish("t", event(30 + round));
        up.restart();
        up.publish("t", event(0));
        assert_eq!(up.feature("ann", "total"), 31 + round);
        await_trimmed(&up, "t");
    }
}

#[test]
fn an_edit_keeps_its_state_or_says_what_is_gone() {
    let mut up = Up::start(short_lived());
    up.submit(LIFETIME);
    up.publish("t", json!([{ "user": "ann", "n": 3 }, { "user": "bob", "n": 4 }]));
    await_trimmed(&up, "t");

    // A longer retention brings nothing back.
    up.restart_with("topics.retention", "48h");
    let most = LIFETIME.replace("sum(", "max(").replace("forever", "1 hour");
    up.try_submit(&most).refused(409, "needs events of t that the log no longer has");
    up.submit(&LIFETIME.replace("sum($.n)", "2 * sum($.n)").replace("total", "twice"));
    wait_until("only the new feature is left", || {
        up.user("ann")["features"] == json!({ "twice": 6 })
    });

    let other = up.try_submit(&most.replace("Lifetime", "Other").replace("total", "other")).ok();
    assert_contains(&other.text(), "it starts without them");
    up.run(&["flow", "submit", &up.dir.write("t.jsflow", most), "--allow-gaps"]).success();
    up.publish("t", json!({ "user": "ann", "n": 1 }));
    assert_eq!(up.feature("ann", "total"), 1);
    wait_until("the old values are gone", || up.user("bob")["features"] == json!({}));
}

/// Edits a task twice while events come. Returns the counts that it sent, and the last.
fn counts_sent_through(ranges: [&str; 3]) -> (Vec<Value>, i64) {
    let up = Up::start(Options::default().set("cluster.slots", 2));
    let mut count = 0;
    for (version, range) in ranges.iter().enumerate() {
        let text = format!(
            "register task T {{ window('t', range {range}, every event)
             -> group by $.user into {{$.user, n: count($), version: {version}}} -> tostream }}"
        );
        std::thread::scope(|scope| {
            let submission = scope.spawn(|| up.submit(&text));
            wait_until("the version runs", || {
                up.publish("t", json!({ "user": "ann" }));
                count += 1;
                submission.is_finished()
            });
        });
    }
    let sent = wait_for("the last is out", || {
        Some(column(&up.topic("T"), "n")).filter(|sent| sent.last() == Some(&json!(count)))
    });
    (sent, count)
}

#[test]
fn an_edit_that_keeps_the_state_sends_each_record_once() {
    let (sent, last) = counts_sent_through(["1 hour"; 3]);
    assert_eq!(json!(sent), Value::from_iter(1..=last));
}

#[test]
fn a_window_that_is_longer_than_the_retention_skips_no_record_at_an_edit() {
    let (sent, last) = counts_sent_through(["7 days", "8 days", "9 days"]);
    assert_eq!(json!(sent), Value::from_iter(sent[0].as_i64().unwrap()..=last));
}

#[test]
fn users_who_return_just_after_their_erasure_are_kept_by_a_task_that_the_log_does_not_cover() {
    let up = Up::start(short_lived().set("nodes", 1));
    up.submit(
        "register task N { window('t', range forever, every event)
         -> group into {value: length(collect($.n))} -> tokey('n') }",
    );
    // An engine that is slow to restore runs on for a while after an erasure.
    let mut count = 5000;
    up.publish("t", Value::from_iter((0..count).map(|n| json!({ "user": n % 8, "n": n }))));
    await_trimmed(&up, "t");
    let until = now_ms() + 5000;
    wait_until("several checkpoints were due", || {
        up.erase(&format!("u{count}"));
        up.publish("t", json!({ "user": format!("u{count}"), "n": 0 }));
        count += 1;
        now_ms() > until
    });
    await_trimmed(&up, "t");
    await_key(&up, "n", &count.to_string());
}

#[test]
fn a_log_that_loses_its_end_counts_nothing_twice() {
    let (redis, mut up) = Up::on_redis(
        Options::default().set("cluster.slots", 1).set("nodes", 1).set("cluster.lease", "1s"),
    );
    let all = "register task All { window('t', range forever, every event) -> group into {value: sum($.n)} -> tokey('all') }";
    up.submit(&[LIFETIME, all].concat());
    [1, 10, 100].into_iter().for_each(|n| up.publish("t", json!({ "user": "ann", "n": n })));
    await_key(&up, "all", "111");
    wait_until("both checkpoints have all three", || {
        redis.command(&["HGET", "roost:{m0}:checkpoints", "holds:0"]).contains("t\u{3}")
    });
    up.process.kill();
    let keep_first_two = "
        redis.call('SETRANGE', KEYS[1], 0, struct.pack('>I8', 2))
        local kept = redis.call('XRANGE', KEYS[2], '-', '2')
        redis.call('DEL', KEYS[2])
        for _, it in ipairs(kept) do redis.call('XADD', KEYS[2], it[1], unpack(it[2])) end";
    let (heads, log) = ("roost:{q0}:topic:t:heads", "roost:{q0}:topic:t:0");
    redis.command(&["EVAL", keep_first_two, "2", heads, log]);
    assert_eq!(redis.command(&["XLEN", log]), "2");
    up.restart();
    wait_until("it is ready", || up.admin().get("/readyz").status() == 200);
    up.erase("bob");
    up.publish("t", json!({ "user": "ann", "n": 1000 }));
    assert_eq!(up.feature("ann", "total"), 1111);
    await_key(&up, "all", "1111");
    up.try_submit(&LIFETIME.replace("sum(", "max(")).refused(409, "the log no longer has");
}

#[test]
fn a_task_of_a_file_keeps_its_state_through_a_start_without_it_and_refuses_a_lossy_edit() {
    let dir = TempDir::default();
    let (file, none) = (dir.write("t.jsflow", LIFETIME), dir.write("none.jsflow", ""));
    let mut up = Up::start(short_lived().set("tasks", &file));
    up.publish("t", json!({ "user": "ann", "n": 3 }));
    await_trimmed(&up, "t");

    up.process.kill();
    let edited =
        up.options.clone().set("tasks", dir.write("e.jsflow", LIFETIME.replace("sum(", "max(")));
    Process::spawn(&["up"], &edited).finish().fails_with("the edit of task Lifetime in --tasks");
    up.restart_with("tasks", none);
    up.wait_settled_on(&["node-1", "node-2"]);
    up.restart_with("tasks", file);
    up.publish("t", json!({ "user": "ann", "n": 1 }));
    assert_eq!(up.feature("ann", "total"), 4);

    let removal = |text: String| {
        up.run(&["flow", "submit", &dir.write("s.jsflow", text), "--allow-gaps"]).success();
        up.run(&["flow", "remove", "Lifetime"]).stderr
    };
    assert_eq!(removal(LIFETIME.replace("total", "other")), "removed Lifetime\n");
    assert_contains(&removal(LIFETIME.replace("sum(", "max(")), "it starts without them");
}

#[test]
fn failures_of_a_backfill_count_and_a_feature_shows_its_age_and_nulls() {
    let up = Up::start(Options::default().set("cluster.slots", 8));
    let ts = now_ms() - 7_200_000;
    let events = [json!("x"), json!(null), json!(1), json!("y")].into_iter().enumerate();
    up.publish(
        "t",
        Value::from_iter(events.map(|(user, n)| json!({ "user": user, "n": n, "ts": ts }))),
    );
    let hopping = r#"register task Sum { window("t", range 1 day, 1 s) -> group into {value: sum($.n)} -> tokey("sum") }"#;
    up.submit(&[LIFETIME, hopping].concat());
    for name in ["Lifetime", "Sum"] {
        wait_until("both failures count", || up.task(name)["failed"] == 2);
    }
    assert_eq!(up.await_topic("set-aside", 4).len(), 4);
    let feature = &up.task("Lifetime")["features"][0];
    assert_has(feature, json!({ "name": "total", "null_share": 0.5 }));
    assert!(feature["age_ms"].as_u64() >= Some(7_200_000), "{feature}");
    assert_contains(
        &up.metrics(),
        r#"roost_feature_null_ratio{task="Lifetime",feature="total"} 0.5"#,
    );
    let cause = "Sum: its latest failed record: group at line";
    assert_contains_all(&up.run(&["flow", "list"]).success(), &["50.0%", cause]);
}

#[test]
fn a_task_that_has_just_caught_up_still_holds_its_publishers_after_a_crash() {
    let (redis, mut up) = Up::on_redis(Options::default().set("cluster.lease", "2s"));
    assert_eq!(up.submit(LIFETIME)["state"], "running");
    up.publish("t", json!({ "user": "ann", "n": 1, "note": "replayed" }));

    // The log is slow to give that event back, so that the replay outlasts the start.
    let delay_replay = |sender, piece: &[u8]| {
        if matches!(sender, Sender::Server) && String::from_utf8_lossy(piece).contains("replayed") {
            std::thread::sleep(Duration::from_secs(2));
        }
        true
    };
    let address = redis.address();
    up.restart_with("redis", format!("redis://{}", relay(move || (address, delay_replay))));
    up.publish("t", json!({ "user": "ann", "n": 2 }));
    assert_eq!(up.feature("ann", "total"), 3);
}
