//! Warnings of topics and fields that no event has, and of features that campaigns would lose.

use serde_json::{Value, json};

use crate::support::*;

fn summing(topic: &str, field: &str, feature: &str) -> String {
    format!(
        "register task Sum {{ window('{topic}', range 1 hour, every event)
         -> group by $.user into {{$.user, value: sum($.{field})}} -> tofeature('{feature}') }}"
    )
}

#[track_caller]
fn checked(up: &Up, text: &str) -> Value {
    up.admin().post("/v1/tasks?check", text).ok().json()["warnings"].take()
}

#[track_caller]
fn assert_one(warnings: &Value, parts: &[&str]) {
    assert_eq!(warnings.items().len(), 1, "{warnings}");
    assert_contains_all(warnings[0].text(), parts);
}

#[test]
fn a_cluster_warns_of_topics_and_fields_that_no_event_has() {
    let up = Up::start(Options::default().set("topics.public", "visits"));
    let events = Vec::from_iter((0..200).map(|user| json!({"user": user, "price": 1})));
    up.publish("views", json!(events));
    up.publish("views", json!({"user": 5, "cart": {"total": 2}}));
    up.admin().post("/v1/tasks?file=s.sql", "CREATE STREAM orders (amount number)").ok();
    up.submit("register task Big { window('orders', range 1 hour, every event) -> transform {$.user, paid: $.amount} -> tostream('big') }");
    for (topic, field, parts) in [
        ("views", "prise", ["topic `views` has the field `prise`", "did you mean `price`?"]),
        ("views", "cart.totl", ["`cart.totl`", "did you mean `total`?"]),
        ("veiws", "price", ["the topic `veiws`", "did you mean `views`?"]),
        ("orders", "amont", ["stream `orders` has no column", "did you mean `amount`?"]),
        ("big", "payd", ["of task Big gives no field", "did you mean `paid`?"]),
        ("impressions", "prise", ["the bidder's events", "did you mean `price`?"]),
    ] {
        assert_one(&checked(&up, &summing(topic, field, "sum")), &parts);
    }
    let right = [("views", "cart.total"), ("orders", "amount"), ("big", "paid"), ("visits", "any")];
    for (topic, field) in right {
        assert_eq!(checked(&up, &summing(topic, field, "sum")), Value::Null, "{topic}");
    }

    let worker =
        "export const queries = { q: 'SELECT prise FROM views' }; export function onResult() {}";
    let deployed = up.admin().put("/v1/workers/w", worker).ok().json();
    assert_one(&deployed["warnings"], &["`prise`", "did you mean `price`?"]);

    let file = up.dir.write("t.jsflow", summing("views", "prise", "sum"));
    for command in ["check", "submit"] {
        let ran = up.run(&["flow", command, &file]);
        assert_eq!(
            ran.stderr.matches("warning: no event in a sample of 201").count(),
            1,
            "{}",
            ran.stderr
        );
        ran.prints("Sum");
        up.admin().get("/v1/tasks/Sum").expect(if command == "check" { 404 } else { 200 });
    }
}

#[test]
fn check_compares_tasks_with_files() {
    let dir = TempDir::default();
    let input = format!("views={}", dir.write("v.json", r#"[{"ts":1,"user":"a","price":1}]"#));
    let said = |topic, field| {
        let task = dir.write("t.jsflow", summing(topic, field, "sum"));
        let ran = run(&["flow", "check", &task, "--input", &input]);
        assert_eq!(ran.code, Some(0));
        ran.stderr
    };
    assert_contains_all(&said("views", "prise"), &["v.json has the field `prise`", "`price`?"]);
    assert_contains(&said("veiws", "price"), "has no --input; did you mean `views`?");
    assert_eq!(said("views", "price"), "");
}

#[test]
fn taking_away_a_feature_names_the_campaigns_that_read_it() {
    let up = Up::start(Options::default());
    let campaigns = project_text("examples/campaigns.toml").replace("clicks_10m", "sum");
    up.admin().put("/v1/campaigns", campaigns).ok();
    let text = |feature| summing("clicks", "price", feature);
    assert_eq!(up.try_submit(&text("sum")).ok().json()["warnings"], Value::Null);
    assert_eq!(checked(&up, &text("sum").replace("1 hour", "2 hours")), Value::Null);
    let moved = text("total") + &text("sum").replace("task Sum", "task Other");
    assert_eq!(checked(&up, &moved), Value::Null);
    let lost = "the feature `sum`, which campaign \"come-back\" reads";
    assert_one(&checked(&up, &text("total")), &[lost]);
    assert_contains(&up.run(&["flow", "remove", "Sum"]).stderr, lost);

    let uncapping = text("other").replace("task Sum", "task Impressions");
    let reply = up.admin().put("/v1/tasks/Impressions", uncapping).ok().json();
    assert_one(&reply["warnings"], &["`impressions_24h`", "\"shoes\""]);
    assert_eq!(up.admin().delete("/v1/tasks/Impressions").ok().json()["warnings"], Value::Null);
}

#[test]
fn the_demo_and_the_examples_give_no_warning() {
    let up = Up::start(Options::default().set("demo", true));
    up.await_topic("views", 1);
    for (name, path) in
        [("fraud", "click-fraud/click-fraud.js"), ("readers", "demo/src/readers.js")]
    {
        let text = project_text(&format!("examples/{path}"));
        let deployed = up.admin().put(&format!("/v1/workers/{name}"), text).ok().json();
        assert!(deployed["warnings"][0].is_null(), "{deployed}");
    }
    for path in ["tasks", "demo/src/tasks.jsflow", "click-fraud/suspects.jsflow"] {
        let path = project_file(&format!("examples/{path}"));
        let ran = up.run(&["flow", "check", path.to_str().unwrap()]);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    }
}
