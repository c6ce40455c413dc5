//! Metrics, alerts, readiness and logs.

use std::collections::BTreeSet;

use crate::kafka::{Broker, await_readers};
use crate::support::*;

fn promtool(arguments: &str, dir: &TempDir) -> Output {
    run_shell(&format!("promtool {arguments}"), dir)
}

fn lint(metrics: &str) -> Output {
    let dir = TempDir::default();
    promtool(&format!("check metrics < {}", dir.write("metrics", metrics)), &dir)
}

fn metric_names(text: &str) -> BTreeSet<String> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let names = words.filter(|it| it.starts_with("roost_") || it.starts_with("process_"));
    let parts = ["_bucket", "_sum", "_count"];
    let stem = |name| parts.into_iter().fold(name, str::trim_end_matches).to_owned();
    names.map(stem).collect()
}

#[test]
fn the_metrics_are_those_of_the_manual_and_cover_the_alerts() {
    let broker = Broker::start(1);
    let (_app, up) = behind_roost(broker.options("").set("demo", true), echo);
    await_readers(&up, 1);
    up.browser().get("/").ok();
    let topic = r#"{"topic":"projects/p/topics/views"}"#;
    up.admin().put("/v1/projects/p/subscriptions/all", topic).ok();
    let metrics =
        wait_for("a flush", || Some(up.metrics()).filter(|it| it.contains("roost_flushed")));
    lint(&metrics).success();
    assert_eq!(metric_names(&metrics), metric_names(&project_text("docs/monitoring.md")));
    assert!(metric_names(&project_text("deploy/alerts.yml")).is_subset(&metric_names(&metrics)));
    assert_ne!(lint(&metrics.replace("roost_requests_total", "roost_requests")).code, Some(0));
}

#[test]
fn each_alert_fires_when_it_should() {
    let dir = TempDir::default();
    let (rules, cases) =
        (project_text("deploy/alerts.yml"), project_text("deploy/alerts-test.yml"));
    for (_, rest) in rules.lines().filter_map(|line| line.split_once("- alert: ")) {
        assert_contains(&cases, &format!("alertname: {rest}\n"));
    }
    dir.write("cases.yml", cases);
    dir.write("alerts.yml", &rules);
    promtool("test rules cases.yml", &dir).success();
    dir.write("alerts.yml", rules.replace("> 0.5 *", "> 0.9 *"));
    assert_ne!(promtool("test rules cases.yml", &dir).code, Some(0), "a planted fault is caught");
}

#[test]
fn every_role_has_metrics_and_is_ready_only_while_it_can_serve() {
    let options = Options::default().set("admin", "127.0.0.1:0").set("cluster.lease", "3s");
    let mut cluster = Cluster::start(&["a", "b"], options.set("backend.timeout", "1s"));
    let admins =
        [&cluster.router, cluster.node("a"), &cluster.master_sync].map(|it| it.address("/admin"));
    let get = |role: usize, path| Client::new(admins[role]).get(path);
    let become_ready = |wanted: [u16; 3]| {
        wait_until(&format!("{wanted:?}"), || {
            [0, 1, 2].map(|it| get(it, "/readyz").status()) == wanted
        });
    };
    become_ready([200; 3]);
    cluster.browser().count();
    let own = [
        r#"roost_requests_total{route="count",status="2xx"} 1"#,
        r#"roost_node_slots{node="a"} 8"#,
        "roost_master_sync_leads 1",
    ];
    for (role, line) in own.into_iter().enumerate() {
        let metrics = get(role, "/metrics").ok().text();
        assert_contains(&metrics, line);
        lint(&metrics).success();
    }

    cluster.redis.stop();
    become_ready([503; 3]);
    assert_contains(&get(0, "/metrics").ok().text(), "roost_backend_up 0");
    get(1, "/healthz").ok();
    cluster.redis.restart();
    become_ready([200; 3]);
    cluster.wait_settled();
    cluster.run(&["drain", "a"]).success();
    become_ready([200, 503, 200]);
    assert_eq!(get(1, "/readyz").failed(503, "refused"), "a serves no slots");
}

#[test]
fn logs_follow_a_request_by_its_id_and_hold_no_values_or_secrets() {
    const PRIVATE: &str = "private-0123456789";
    let app = App::start(|exchange| {
        exchange.store().set(&exchange.key(PRIVATE), PRIVATE);
        exchange.respond(500, &[&format!("X-Note: {PRIVATE}")], PRIVATE);
    });
    let options = Options::default().set("log", "trace").set("log_format", "json");
    let up = Up::start(options.set("app", &app.address).set("admin_token", PRIVATE));
    let bearer = format!("Authorization: Bearer {PRIVATE}");
    let post = |path, body: String| up.admin().request("POST", path, &[&bearer], body);
    let task = r#"register task T { window("t", range 1 minute, every event)
        -> group by u = $.user into {user: u, value: sum($.n)} -> tofeature("f"); }"#;
    post("/v1/tasks", task.into()).ok();
    post("/v1/events/t", format!(r#"{{"user":"{PRIVATE}","n":"{PRIVATE}"}}"#)).ok();
    up.browser().post("/openrtb2/bid", PRIVATE).expect(400);
    up.store("node-1").ask(PRIVATE);
    let mut visitor = up.browser();
    let reply =
        visitor.request("GET", &format!("/{PRIVATE}?{PRIVATE}"), &[&bearer], "").expect(500);

    let (id, log) = (reply.header("x-request-id").unwrap(), up.process.stderr());
    assert_eq!(app.requests()[0].header("x-request-id"), Some(id));
    let mut lines = json_lines(&log);
    lines.retain(|line| line["request_id"] == id);
    assert_eq!(column(&lines, "message"), ["called the app", "a request failed"]);
    assert!(!log.contains(PRIVATE) && !log.contains(visitor.user()), "{log}");
}
