//! What killed the nodes can be taken out before they start again.

use serde_json::{Value, json};

use crate::failover::short_lease;
use crate::flows::{COUNT, Flows};
use crate::support::{Cluster, Options, Site, Up, assert_contains, project_file, wait_until};
use crate::workers::{RELAY, Workers};

fn states(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["state"].as_str().unwrap()).collect()
}

#[test]
fn tasks_workers_and_campaigns_are_listed_and_removed() {
    let mut cluster = Cluster::start(&["a"], short_lease());
    let campaigns = std::fs::read(project_file("examples/campaigns.toml")).unwrap();
    let list = |cluster: &Cluster, what: &str| {
        cluster.admin().get(&format!("/v1/{what}")).ok().json()[what].clone()
    };
    let put_campaigns =
        |cluster: &Cluster| cluster.admin().request("PUT", "/v1/campaigns", &[], &campaigns).ok();
    for name in ["Count", "Other"] {
        cluster.submit(&COUNT.replace("Count", name).replace("\"n\"", &format!("{name:?}")));
    }
    cluster.deploy("relay", RELAY);
    put_campaigns(&cluster);
    let as_a_node_lists_them = list(&cluster, "campaigns");
    cluster.kill_node("a");

    // At first the dead node is still a member.
    assert_eq!(states(&list(&cluster, "tasks")), ["waiting"; 2]);
    cluster.run(&["flow", "remove", "Other"]).success();
    wait_until("the node is gone", || cluster.view()["served"] == 0);
    assert_contains(&cluster.run(&["flow", "list"]).success(), "Count");
    assert_eq!(cluster.task("Count")["text"], COUNT.replace("\"n\"", "\"Count\""));
    assert_contains(&cluster.run(&["worker", "list"]).success(), "relay");
    assert_contains(&cluster.run(&["flow", "remove", "relay"]).failure(), "is a worker");
    cluster.run(&["flow", "remove", "Count"]).success();
    cluster.run(&["worker", "remove", "relay"]).success();

    assert_eq!(list(&cluster, "campaigns"), as_a_node_lists_them);
    let first = as_a_node_lists_them[0]["id"].as_str().unwrap();
    cluster.admin().post(&format!("/v1/campaigns/{first}/pause"), "").ok();
    cluster.admin().post("/v1/campaigns/unknown/pause", "").failed(404, "refused");
    put_campaigns(&cluster);
    assert_eq!(states(&list(&cluster, "campaigns"))[0], "paused");
    cluster.admin().request("DELETE", "/v1/campaigns", &[], "").ok();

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
    up.options = up.options.clone().set("nodes", 0);
    up.restart();
    assert_eq!(up.task("Count")["state"], "waiting");
    up.run(&["flow", "remove", "Count"]).success();
    assert!(up.process.terminate().success());

    up.options = up.options.clone().set("nodes", 1);
    up.restart();
    up.admin().get("/v1/tasks/Count").failed(404, "refused");
}
