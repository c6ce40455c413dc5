//! What killed the nodes can be taken out before they start again.

use serde_json::json;

use crate::failover::short_lease;
use crate::flows::COUNT;
use crate::support::*;
use crate::workers::{RELAY, Workers};

#[test]
fn tasks_workers_and_campaigns_are_listed_and_removed() {
    let mut cluster = Cluster::start(&["a"], short_lease());
    let campaigns = project_text("examples/campaigns.toml");
    let list = |site: &Cluster, kind: &str| site.get_json(&format!("/v1/{kind}"))[kind].take();
    let put_campaigns = |cluster: &Cluster| cluster.admin().put("/v1/campaigns", &campaigns).ok();
    for name in ["Count", "Other"] {
        cluster.submit(&COUNT.replace("Count", name).replace("\"n\"", &format!("{name:?}")));
    }
    cluster.deploy("relay", RELAY);
    put_campaigns(&cluster);
    let as_a_node_lists_them = list(&cluster, "campaigns");
    cluster.kill_node("a");

    // At first the dead node is still a member.
    assert_eq!(column(list(&cluster, "tasks").items(), "state"), ["waiting"; 2]);
    cluster.run(&["flow", "remove", "Other"]).success();
    wait_until("the node is gone", || cluster.view()["served"] == 0);
    cluster.run(&["flow", "list"]).prints("Count");
    assert_eq!(cluster.task("Count")["text"], COUNT.replace("\"n\"", "\"Count\""));
    cluster.run(&["worker", "list"]).prints("relay");
    cluster.run(&["flow", "remove", "relay"]).fails_with("is a worker");
    cluster.run(&["flow", "remove", "Count"]).success();
    cluster.run(&["worker", "remove", "relay"]).success();

    assert_eq!(list(&cluster, "campaigns"), as_a_node_lists_them);
    let first = as_a_node_lists_them[0]["id"].text();
    cluster.admin().post(&format!("/v1/campaigns/{first}/pause"), "").ok();
    cluster.admin().post("/v1/campaigns/unknown/pause", "").failed(404, "refused");
    put_campaigns(&cluster);
    assert_eq!(list(&cluster, "campaigns")[0]["state"], "paused");
    cluster.admin().delete("/v1/campaigns").ok();

    cluster.add_node("a");
    cluster.wait_settled();
    for what in ["tasks", "workers", "campaigns"] {
        assert_eq!(list(&cluster, what), json!([]));
    }
}

#[test]
fn roost_up_starts_with_no_node_so_that_a_task_can_be_removed() {
    let mut up = Up::start(Options::default());
    up.submit(COUNT);
    up.restart_with("nodes", 0);
    assert_eq!(up.task("Count")["state"], "waiting");
    up.run(&["flow", "remove", "Count"]).success();
    assert!(up.process.terminate().success());

    up.restart_with("nodes", 1);
    up.admin().get("/v1/tasks/Count").failed(404, "refused");
}
