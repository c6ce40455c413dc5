//! The admin API and the commands that call it: status, import and export.

use serde_json::json;

use crate::support::*;

/// These keys are in the form that `export` writes.
const KEYS: &str = r#"{"key":"catalogue","value":"línea \"one\"\r\n"}
{"key":"{ann}:cart","value":"shoes","flags":7,"expires_at":4102444800000}
{"key":"{ann}:photo","value_base64":"AP/+"}
{"key_base64":"e2JvYn06YSBi","value":""}
"#;

fn sorted(lines: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = lines.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn an_export_imports_into_another_cluster_unchanged() {
    let first = Up::start(Options::default().set("flush_every", "200ms"));
    // The keys are enough for several batches in and several pages out.
    let filler = "x".repeat(2000);
    let line = |n| format!("{{\"key\":\"{{user{n}}}:k\",\"value\":\"{n}{filler}\"}}\n");
    let keys = (0..700).map(line).collect::<String>() + KEYS;
    let imported = first.run(&["import", &first.dir.write("keys.jsonl", &keys)]);
    assert_contains(&imported.stderr, "imported 704 keys");
    for node in ["node-1", "node-2"] {
        assert_eq!(first.store(node).get("catalogue").unwrap(), "línea \"one\"\r\n");
        assert_eq!(first.store(node).ask("get {ann}:cart"), "VALUE {ann}:cart 7 5");
    }
    let exported = first.export();
    assert!(sorted(&exported) == sorted(&keys));
    wait_until("all is flushed", || first.view()["queue_depth"] == 0);
    assert!(first.run(&["export", "--master-only"]).success() == exported);

    let second = Up::start(Options::default().set("cluster.slots", 5));
    second.run_with_input(&["import", "-"], &second.dir.write("keys.jsonl", &exported)).success();
    assert!(sorted(&second.export()) == sorted(&keys));
}

#[test]
fn an_export_has_the_latest_writes_and_nothing_deleted_or_expired() {
    let up = Up::start(Options::default().set("flush_every", "1h"));
    let expired = "{\"key\":\"old\",\"value\":\"x\",\"expires_at\":1000000000000}\n";
    up.admin().post("/v1/keys", format!("{KEYS}{expired}")).ok();
    let mut store = up.store("node-1");
    store.script("delete {ann}:cart\r\ndelete {ann}:photo\r\nmd e2JvYn06YSBi b\r\n");
    store.set("catalogue", "new");
    assert_eq!(up.export(), "{\"key\":\"catalogue\",\"value\":\"new\"}\n");
}

#[test]
fn a_bad_line_is_named_and_nothing_is_imported() {
    let up = Up::start(Options::default());
    let long_key = json!({"key": "k".repeat(251), "value": ""}).to_string();
    let large_value = json!({"key": "k", "value": "v".repeat((1 << 20) + 1)}).to_string();
    let faults = [
        ("key,value", "JSON object"),
        (r#"{"key":"k","value":"x""#, "EOF"),
        (r#"{"key":"k","valeu":"x"}"#, "unknown field `valeu`"),
        (r#"{"key":"a\r\nflush_all","value":"x"}"#, "line break"),
        (&long_key, "250 bytes"),
        (&large_value, "1048576 bytes"),
    ];
    for (line, cause) in faults {
        let text = format!("{KEYS}\n{line}\n");
        let fault = up.run(&["import", &up.dir.write("keys.jsonl", &text)]).failure();
        assert!(fault.contains("keys.jsonl:6: ") && fault.contains(cause), "{fault}");
        up.admin().post("/v1/keys", text).refused(400, "line 6: ");
    }
    up.run(&["import", &up.dir.path("absent")]).fails_with("absent");
    assert_eq!(up.export(), "");
}

#[test]
fn status_and_a_users_page_show_what_is_there() {
    let up = Up::start(Options::default());
    up.admin().post("/v1/keys", KEYS).ok();
    let ann = up.user("ann");
    assert_eq!(ann["keys"], json!({"{ann}:cart": "shoes", "{ann}:photo": {"base64": "AP/+"}}));
    assert_eq!(up.store(ann["node"].text()).get("{ann}:cart").unwrap(), "shoes");
    up.wait_settled_on(&["node-1", "node-2"]);
    let status = up.run(&["status"]).success();
    assert!(status.contains("16 of 16 served") && status.contains("node-2"), "{status}");
    up.run(&["status", "--json"]).prints(r#""served":16"#);
    up.run(&["drain", "node-9"]).fails_with("node-1, node-2");
}

#[test]
fn probes_answer_get_and_head_as_soon_as_up_is_ready() {
    let up = Up::start(Options::default());
    let mut admin = up.admin();
    for (method, path) in [("GET", "/readyz"), ("HEAD", "/readyz"), ("HEAD", "/healthz")] {
        admin.request(method, path, &[], "").ok();
    }
}

#[test]
fn the_admin_api_is_closed_to_visitors_and_foreign_pages() {
    let up = Up::start(Options::default());
    up.browser().post("/v1/keys", KEYS).failed(404, "refused");
    let origin = ["Origin: https://other.example"];
    up.admin().request("POST", "/v1/keys", &origin, KEYS).failed(403, "refused");
    assert_eq!(up.export(), "");
}

#[test]
fn a_command_names_the_address_that_it_cannot_reach() {
    let address = reserved_address().to_string();
    run(&["status", "--admin", &address]).fails_with(&address);
}
