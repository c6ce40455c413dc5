//! Changing campaigns on a running cluster, and asking why they bid.

use rustix::process::Signal;

use super::*;

/// Who wins on each of the two nodes.
fn winners(site: &impl Site) -> [Value; 2] {
    let winner = |node| bid_for(site, &site.user_on(node)).unwrap_or_default()["cid"].take();
    ["node-1", "node-2"].map(winner)
}

#[test]
fn a_submission_and_a_pause_are_in_force_everywhere_when_they_answer_and_outlast_a_restart() {
    let mut cluster = Cluster::start(&["node-1", "node-2"], Options::default());
    let toml = campaign("dear one", 3.0, "daily_budget = 50") + &campaign("cheap", 1.0, "");
    let reply = put_campaigns(&cluster, &toml).ok().json();
    assert_eq!(reply, json!({"campaigns": 2, "warnings": [], "unconfirmed": []}));
    assert_eq!(winners(&cluster), ["dear one"; 2]);

    let faulty = campaign("new", 9.0, "") + &campaign("bad", 1.0, "categories = 'shoes'");
    put_campaigns(&cluster, &faulty).refused(400, "campaigns.toml:15:");
    put_campaigns(&cluster, "").failed(400, "refused");
    cluster.admin().post("/v1/campaigns/new/pause", "").failed(404, "refused");
    assert_eq!(winners(&cluster), ["dear one"; 2]);

    cluster.admin().post("/v1/campaigns/dear%20one/pause", "").ok();
    assert_eq!(winners(&cluster), ["cheap"; 2]);
    put_campaigns(&cluster, "campaign = []").ok();
    put_campaigns(&cluster, &toml).ok();
    cluster.take_node("node-2").terminate();
    cluster.add_node("node-2");
    cluster.wait_settled();
    assert_eq!(winners(&cluster), ["cheap"; 2]);
    assert_eq!(cluster.get_json("/v1/campaigns")["campaigns"][0]["state"], "paused");

    cluster.admin().post("/v1/campaigns/dear%20one/resume", "").ok();
    assert_eq!(winners(&cluster), ["dear one"; 2]);
    cluster.admin().delete("/v1/campaigns").ok();
    assert_eq!(winners(&cluster), [Value::Null, Value::Null]);
}

#[test]
fn a_changed_file_is_read_again_unless_it_has_a_fault() {
    let dir = TempDir::default();
    let path = dir.write("c.toml", campaign("first", 1.0, ""));
    let up = Up::start(Options::default().set("campaigns", &path));
    dir.write("c.toml", campaign("second", 1.0, ""));
    wait_until("both nodes have the change", || winners(&up) == ["second"; 2]);

    dir.write("c.toml", campaign("third", 1.0, "") + &campaign("bad", 1.0, "prise = 1"));
    up.process.signal(Signal::HUP);
    let error = || up.get_json("/v1/campaigns")["error"].take();
    wait_until("the fault shows", || error().is_string());
    assert_contains(error().text(), "c.toml:15:1");
    assert_eq!(winners(&up), ["second"; 2]);

    dir.write("c.toml", campaign("second", 1.0, "paused = true"));
    wait_until("it is paused", || winners(&up) == [Value::Null, Value::Null]);
    up.admin().post("/v1/campaigns/second/resume", "").failed(409, "refused");
    assert_eq!(error(), Value::Null);
}

#[test]
fn no_bids_are_counted_by_reason_and_explained_with_the_users_features() {
    let up = Up::start(Options::default());
    for _ in 0..3 {
        notify(&up, burl(&bid_for(&up, "ann").unwrap())).expect(204);
    }
    assert_eq!(bid_for(&up, "ann"), None);
    auction(&up, &[], banner(json!({"badv": "shop.example"}))).expect(204);
    auction(&up, &[], "{").expect(400);

    let explain =
        |query: &str, fields| up.admin().post(&format!("/v1/bids/explain{query}"), banner(fields));
    let ann = json!({"user": {"buyeruid": "ann"}});
    let explained = explain("", ann.clone()).ok().json();
    let verdicts = explained["impressions"][0]["campaigns"].items();
    let verdicts = verdicts.iter().map(|it| json!([it["campaign"], it["reason"], it["features"]]));
    let expected = json!([
        ["shoes", "cap", {"impressions_24h": {"shoes": 3}}],
        ["come-back", "when", {"clicks_10m": null}],
    ]);
    assert_eq!((Value::from_iter(verdicts), &explained["user"]), (expected, &json!("ann")));
    let private = json!({"user": {"buyeruid": "ann"}, "device": {"lmt": 1}});
    let explained = explain("?campaign=shoes", private).ok().json();
    assert_has(&explained, json!({"user": null, "context_only": "lmt", "bids": 1}));
    explain("?campaign=none", ann).failed(404, "refused");
    explain("", json!({"imp": []})).failed(400, "refused");

    let counts = up.get_json("/v1/bids");
    assert_has(&counts["requests"], json!({"bid": 3, "no_bid": 2, "refused": 1}));
    assert_has(&counts["no_bids"], json!({"cap": 1, "badv": 1}));
    assert_eq!(counts["notices"]["bill"], 3);
}

#[test]
fn the_features_of_a_nodes_own_files_are_known_before_any_task_is_submitted() {
    let up = Up::start(Options::default());
    let warnings = |feature: &str| {
        let cap = format!("frequency_cap = {{ feature = '{feature}', max = 1 }}");
        put_campaigns(&up, &campaign("capped", 1.0, &cap)).ok().json()["warnings"].take()
    };
    assert_eq!(warnings("impressions_24h"), json!([]));
    assert!(warnings("other").to_string().contains("which no task keeps"));
}
