//! A little of all that Roost stores. Old fixtures hold it too, so it must last: its window is the longest, ten years.

use serde_json::{Value, json};

use crate::support::*;

const TASK: &str = r#"register task Orders {
  window("orders", range 3650 days, every event)
  -> group by u = $.user into {user: u, value: sum($.amount)}
  -> tofeature("spent");
}"#;
const WORKER: &str = r#"export const queries = { all: "SELECT user FROM orders" };
export function onResult() {}"#;
const CAMPAIGNS: &str = r#"campaign = [
  { id = "open", price = 2.0, adomain = "a.example", daily_budget = 900.0, creative = [{ id = "c", kind = "banner", w = 1, h = 1, markup = "x" }] },
  { id = "paused", price = 1.0, adomain = "a.example", creative = [{ id = "d", kind = "banner", w = 1, h = 1, markup = "x" }] },
]"#;
const BID: &str =
    r#"{"id":"1","imp":[{"id":"1","banner":{"w":1,"h":1}}],"user":{"buyeruid":"cy"}}"#;
const SUBSCRIPTION: &str = "/v1/projects/p/subscriptions/billing";

fn order(up: &Up, user: &str, amount: u64) -> Value {
    let event = json!({ "user": user, "amount": amount, "id": amount.to_string() });
    up.try_publish("orders", event).ok().json()
}

fn pull(up: &Up) -> Value {
    wait_for("a message", || {
        let reply = up.admin().post(&format!("{SUBSCRIPTION}:pull"), r#"{"maxMessages":9}"#);
        reply.ok().json().get("receivedMessages").cloned()
    })
}

pub fn store(up: &mut Up) {
    let mut store = up.store("node-1");
    ["{ann}:flushed", "{ann}:deleted", "{bob}:erased"].iter().for_each(|key| store.set(key, "1"));
    store.sync();
    let mut flushing = up.options.clone().set("flush_every", "100ms");
    for _ in 0..2 {
        assert!(up.process.terminate().success());
        up.process = Process::spawn(&["up"], &flushing);
        wait_until("the queue is flushed", || up.view()["queue_depth"] == 0);
        flushing = up.options.clone();
    }

    let put = |path, body| up.admin().put(path, body).ok();
    put("/v1/tasks/Orders", TASK);
    put("/v1/workers/watcher", WORKER);
    put("/v1/campaigns", CAMPAIGNS);
    up.admin().post("/v1/campaigns/paused/pause", "").ok();
    order(up, "bob", 9);
    assert!(up.admin().delete("/v1/users/bob").status() < 300);
    put(SUBSCRIPTION, r#"{"topic":"projects/p/topics/orders"}"#);
    order(up, "ann", 1);
    let acknowledged = json!({ "ackIds": [pull(up)[0]["ackId"]] });
    up.admin().post(&format!("{SUBSCRIPTION}:acknowledge"), acknowledged.to_string()).ok();
    order(up, "ann", 2);

    let bid = wait_for("a bid", || {
        Some(up.browser().post("/openrtb2/bid", BID)).filter(|it| it.status() == 200)
    });
    let url = bid.json()["seatbid"][0]["bid"][0]["burl"].text().replace("${AUCTION_PRICE}", "2");
    assert!(up.browser().get(&url[url.find("/openrtb2").unwrap()..]).status() < 300);
    let day = up.get_json("/v1/spend")["day"].clone();
    let mut store = up.store("node-2");
    store.set("day", day.text());
    store.set("{ann}:queued", "2");
    assert_eq!(store.ask("delete {ann}:deleted"), "DELETED");
    store.sync();
}

pub fn check(up: &Up) {
    assert_eq!(up.user("ann")["keys"], json!({ "{ann}:flushed": "1", "{ann}:queued": "2" }));
    assert_eq!(order(up, "ann", 2)["duplicates"], 1);
    let waiting = pull(up);
    assert_eq!(waiting.items().len(), 1, "{waiting}");
    order(up, "ann", 4);
    wait_until("the window is rebuilt", || up.user("ann")["features"] == json!({ "spent": 7 }));
    assert_eq!([&up.user("bob")["keys"], &up.user("bob")["features"]], [&json!({}); 2]);
    wait_until("the worker runs", || up.get_json("/v1/workers/watcher")["state"] == "running");
    let campaigns = &up.get_json("/v1/campaigns")["campaigns"];
    assert_eq!([&campaigns[0]["id"], &campaigns[1]["state"]], ["open", "paused"]);
    let day = wait_for("the task's key is here", || up.store("node-1").get("day"));
    let spend = up.get_json(&format!("/v1/spend?day={day}"));
    assert_eq!(spend["campaigns"][0]["spend"], "0.002000000");
    assert_eq!(up.get_json("/v1/spend?day=all")["campaigns"][0]["spend"], "0.002000000");
}
