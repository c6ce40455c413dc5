//! Models and keys in formulas, on nodes of separate processes.

use std::process::Command;

use super::*;

/// 2 for news.example and else 1, and then 0 for no views, 0.5 for some, or 0.25 if that is missing.
const MODEL: &str = include_str!("../../../bidding/bidder/tests/bidder/tiny_model.txt");

fn computed(formula: &str) -> String {
    campaign("a", 2.0, "max_price = 9").replace("price = 2", &format!("price = '{formula}'"))
}

fn price(site: &impl Site, user: &str) -> Value {
    let request = banner(json!({"user": {"id": user}, "site": {"domain": "news.example"}}));
    bid_in(auction(site, &[], request)).map_or(Value::Null, |mut bid| bid["price"].take())
}

#[test]
fn a_model_is_in_force_on_every_node_once_it_is_put_and_stays_in_step_with_the_campaigns() {
    let (mut cluster, folder) =
        (Cluster::start(&["a", "b"], Options::default()), TempDir::default());
    let put = |cluster: &Cluster, text: &[u8]| {
        cluster.run(&["model", "put", "m", &folder.write("m.txt", text)])
    };
    let calling =
        |inputs| computed(&format!("model(\"m\", {{site: $.request.site.domain{inputs}}})"));
    put_campaigns(&cluster, &calling(", views: 0")).refused(400, "which does not exist");
    put(&cluster, b"tree").fails_with("m.txt: it is not a LightGBM text model");
    put(&cluster, &utf_16(&MODEL.replace('\n', "\r\n"))).prints("site views");
    put_campaigns(&cluster, &calling("")).refused(
        400,
        "campaigns.toml:3:9: campaign \"a\" calls the model \"m\" without its input `views`",
    );
    put_campaigns(&cluster, &calling(", views: 0")).ok();
    let users = ["a", "b"].map(|node| cluster.user_on(node));
    let prices = |cluster: &Cluster| users.each_ref().map(|user| price(cluster, user));
    assert_eq!(prices(&cluster), [2.0, 2.0]);

    put(&cluster, MODEL.replace("views", "clicks").as_bytes())
        .fails_with("without its input `clicks`");
    cluster.run(&["model", "remove", "m"]).fails_with("campaign \"a\" calls the model");
    put(&cluster, MODEL.replace("leaf_value=2", "leaf_value=3").as_bytes()).success();
    assert_eq!(prices(&cluster), [3.0, 3.0]);
    cluster.add_node("c");
    cluster.wait_settled();
    assert_eq!(price(&cluster, &cluster.user_on("c")), 3.0);

    let listed = cluster.run(&["model", "list", "--json"]).success_json();
    assert_has(&listed["models"][0], json!({"name": "m", "trees": 2, "inputs": ["site", "views"]}));
    put_campaigns(&cluster, "campaign = []").ok();
    cluster.run(&["model", "remove", "m"]).success();
    cluster.run(&["model", "remove", "m"]).fails_with("no model has the name");
    cluster.run(&["model", "list"]).prints("no models");
}

#[test]
fn a_file_may_name_a_model_before_it_is_put_which_then_outlasts_a_restart() {
    let folder = TempDir::default();
    let file = folder.write("campaigns.toml", computed(r#"model("m", {site: null, views: null})"#));
    let mut up = Up::start(Options::default().set("campaigns", file));
    assert_contains(up.get_json("/v1/campaigns")["error"].text(), "which does not exist");
    assert_eq!(price(&up, "ann"), Value::Null);
    up.admin()
        .put("/v1/models/m", MODEL.replace("views", "clicks"))
        .refused(409, "without its input `clicks`");
    up.admin().put("/v1/models/m", MODEL).ok();
    up.restart();
    assert_eq!(price(&up, "ann"), 1.25);

    folder.write("campaigns.toml", computed(r#"model("m", {site: null})"#));
    wait_until("the edit is refused", || up.get_json("/v1/campaigns")["error"].is_string());
    assert_eq!(price(&up, "ann"), 1.25);
}

#[test]
fn every_node_follows_a_tasks_key_without_a_gap_and_reads_no_users_key() {
    let cluster = Cluster::start(&["a", "b"], Options::default());
    cluster.submit(&blocks("docs/pricing.md", "Keys", "jsflow")[0]);
    let users = ["a", "b"].map(|node| cluster.user_on(node));
    cluster.store("a").set(&format!("{{{}}}:secret", users[0]), "5");
    let formula = format!(
        r#"coalesce(key("{{{}}}:secret"), key("site_ctr", $.request.site.domain), 0.1)"#,
        users[0]
    );
    put_campaigns(&cluster, &computed(&formula)).ok();
    let prices = || users.each_ref().map(|user| price(&cluster, user));
    assert_eq!(prices(), [0.1, 0.1]);

    let event = json!({"site": "news.example"});
    cluster.publish("impressions", json!([event, event]));
    cluster.publish("clicks", &event);
    wait_until("both have the key", || prices() == [0.5, 0.5]);
    cluster.publish("clicks", &event);
    wait_until("both have its new value", || {
        let prices = prices();
        assert!(prices.iter().all(|price| price != 0.1));
        prices == [1.0, 1.0]
    });
}

#[test]
fn the_example_learns_a_model_that_pays_less_for_a_click() {
    let mut command = Command::new(project_file("examples/learn/run"));
    command.env("ROOST", env!("CARGO_BIN_EXE_roost")).env("PYTHON", interpreter().get_program());
    // These suit a debug build on a busy machine.
    command.env("ROOST_CLUSTER_LEASE", "10s").env("ROOST_BIDDER_DEADLINE", "30s");
    let printed = finish(command.env("ROOST_CLUSTER_SLOTS", "16")).success();
    let numbers = |start: &str| {
        let line = printed.lines().find_map(|line| line.strip_prefix(start)).expect(&printed);
        Vec::from_iter(line.split([' ', ',', '$']).filter_map(|word| word.parse::<f64>().ok()))
    };
    assert!(
        numbers("Greatest difference")[0] <= 1e-9 && numbers("Predictions")[1] > 100.0,
        "{printed}"
    );
    let [flat, model] = ["flat:", "model:"].map(numbers);
    assert!(model[3] < 0.8 * flat[3] && model[2] > 0.8 * flat[2], "{printed}");
}
