//! Compressed bodies, and methods that come in a header.

use serde_json::json;

use crate::support::*;

const GZIP: &str = "Content-Encoding: gzip";
const TOPIC: &str = "/v1/projects/p/topics/orders";

#[test]
fn every_route_inflates_its_body_up_to_a_limit() {
    let options = Options::default().set("topics.public", "orders");
    let up = Up::start(options.set("limits.inflated_bytes", 50_000));
    let task = "register task T { window('orders', range 1 s) -> tostream }";
    let subscription = "/v1/projects/p/subscriptions/billing";
    let (publish, pull) = (format!("{TOPIC}:publish"), format!("{subscription}:pull"));
    let worker = "export const queries = { all: 'SELECT n FROM orders' };\n\
                  export function onResult() {}";
    let calls = [
        ("PUT", TOPIC, r#"{"labels":{"team":"shop"}}"#, "shop"),
        ("PUT", subscription, r#"{"topic":"projects/p/topics/orders"}"#, "billing"),
        ("POST", &publish, r#"{"messages":[{"data":"eyJuIjoxfQ=="}]}"#, "messageIds"),
        ("POST", &pull, r#"{"maxMessages":1}"#, "eyJuIjoxfQ=="),
        ("POST", "/v1/events/orders", r#"{"n":2}"#, r#""accepted":1"#),
        ("POST", "/v1/topics/orders/tail", r#"{"last":1}"#, "cursor"),
        ("POST", "/v1/keys", r#"{"key":"k","value":"v"}"#, r#""imported":1"#),
        ("POST", "/v1/tasks?check", task, r#""valid":["T"]"#),
        ("PUT", "/v1/workers/w", worker, "running"),
        ("PUT", "/v1/campaigns", "campaign = []", "unconfirmed"),
    ];
    // Each member is valid, and together they pass every route's limit.
    let bomb = gzip(vec![b' '; 1 << 20]).repeat(40);
    for (method, path, body, answer) in calls {
        let send = |coding, body: &[u8]| up.admin().request(method, path, &[coding], body);
        assert_contains(&send(GZIP, &gzip(body)).ok().text(), answer);
        assert_contains(&send(GZIP, body.as_bytes()).expect(400).text(), "not valid gzip");
        assert_contains(&send("Content-Encoding: br", b"x").text(), "reads is gzip");
        if !path.contains("/tasks") && !path.contains("/workers") {
            assert_contains(&send(GZIP, &bomb).text(), "inflates to more than");
        }
    }
    let public = |body| up.browser().request("POST", "/_roost/events/orders", &[GZIP], body);
    public(gzip(r#"{"n":3}"#)).ok();
    public(gzip(" ".repeat(50_001))).failed(413, "refused");
    assert_eq!(up.topic("orders").len(), 3);
}

#[test]
fn a_post_may_name_its_method_in_a_header() {
    let up = Up::start(Options::default());
    let post_as = |method: &str, path: &str, body: &str| {
        let method = format!("X-HTTP-Method-Override: {method}");
        up.admin().request("POST", path, &[&method, GZIP], gzip(body))
    };
    post_as("PUT", TOPIC, "{}").ok();
    let update = json!({"topic": {"labels": {"team": "shop"}}, "updateMask": "labels"});
    post_as("PATCH", TOPIC, &update.to_string()).ok();
    assert_eq!(up.get_json(TOPIC)["labels"]["team"], "shop");

    let page = post_as("GET", "/v1/projects/p/topics", "pageSize=1&pageToken=ordera").ok().json();
    assert_eq!(page["topics"], json!([up.admin().get(TOPIC).json()]));
    up.admin().request("GET", TOPIC, &["X-HTTP-Method-Override: DELETE"], "").ok();
    post_as("DELETE", TOPIC, "").ok();
    up.admin().get(TOPIC).expect(404);
}
