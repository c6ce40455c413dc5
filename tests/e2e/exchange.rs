//! `roost bench bid` as validator and as exchange, against the real bidder.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// With these flags, no bid is lost to a slow machine.
const LONG_TIMEOUTS: &str = "--tmax 60s --timeout 120s --server-env ROOST_BIDDER_DEADLINE=5s \
    --server-env ROOST_CLUSTER_SLOTS=16";

fn bench(flags: &str) -> Output {
    run_line(&format!("bench bid --json {flags}"))
}

#[test]
fn the_books_agree_and_budgets_and_caps_hold_across_a_kill() {
    check_exchange("", "/notices/losses");
}

#[test]
fn they_also_do_with_only_wins_and_pixels_that_are_never_sent_again() {
    check_exchange("--pixels --server-env ROOST_TIMEOUTS_HOLD=30s", "/notices/wins");
}

fn check_exchange(more_flags: &str, also_tried: &str) {
    // No hold on a budget lapses during the run, however long a notice takes.
    let flags = format!(
        "--exchange --start-cluster --rate 150 --duration 8s --users 40 --late 2s {LONG_TIMEOUTS} \
         --server-env ROOST_BIDDER_FLIGHT_TIME=10m {more_flags}"
    );
    let report = bench(&flags).success_json();
    let failovers = report["failovers"].items();
    assert!(failovers.iter().any(|window| window["cause"] == "kill -9"), "{report:#}");
    let tried = [
        "/auctions/anonymous",
        "/auctions/opted_out",
        also_tried,
        "/notices/clicks",
        "/notices/of_tests",
        "/notices/late",
        "/notices/repeated_after_the_ack",
        "/caps/offered_again",
    ];
    for pointer in tried {
        assert!(report.pointer(pointer).unwrap().as_u64() > Some(0), "{pointer} in {report:#}");
    }
    let campaigns = report["spend"]["campaigns"].items();
    let has_spent = |row: &Value| row["percent_of_budget"].as_f64() > Some(0.0);
    assert!(campaigns.iter().any(has_spent), "{report:#}");
}

#[test]
fn generated_campaigns_load_and_their_bids_are_valid() {
    let flags = "--start-cluster --validate --campaigns 300 --users 100 --rate 200 --duration 1s";
    let shop = Path::new(env!("CARGO_BIN_EXE_roost")).with_file_name("examples/shop");
    let report =
        bench(&format!("{flags} --model --shop {} {LONG_TIMEOUTS}", shop.display())).json();
    let findings = report["rows"][0]["findings"].items();
    for case in [
        "requests with a bid, %",
        "violations",
        "events in the auction log",
        "requests that the app priced",
    ] {
        let is_reached = |it: &Value| it["case"] == case && it["outcome"] == "reached";
        assert!(findings.iter().any(is_reached), "{case} in {report:#}");
    }
}

#[test]
fn bids_on_sloppy_requests_are_valid() {
    let banner = json!({"w": 300, "h": 250});
    let plain = json!([{"id": "1", "banner": banner}]);
    let user = json!({"buyeruid": "a-known-visitor"});
    let listed = json!({"format": {"w": "728", "h": "90"}, "battr": null});
    let with_bids = [
        json!({"id": 1, "imp": {"id": 1, "banner": listed, "bidfloor": "1.50"}, "cur": "USD"}),
        json!({"id": "2", "imp": plain, "bcat": "IAB1", "badv": ["myshop.example"], "user": user}),
        json!({"id": "3", "imp": plain, "user": user, "regs": {"ext": {"gdpr": "1"}}}),
        json!({"id": "4", "imp": plain, "user": user, "device": {"lmt": 1}}),
    ];
    let without = [
        json!({"id": "5", "imp": [{"id": "1", "banner": banner, "bidfloor": "cheap"}]}),
        json!({"id": "6", "imp": plain, "badv": "SHOP.example"}),
    ];
    let folder = TempDir::default();
    for (number, request) in with_bids.iter().chain(&without).enumerate() {
        folder.write(&format!("{number}.json"), request.to_string());
    }
    let up = Up::start(Options::default().set("bidder.deadline", "5s"));
    up.wait_settled_on(&["node-1", "node-2"]);
    let (router, requests) = (up.router(), folder.path(""));
    let flags = format!("--validate --router {router} --requests {requests} --duration 6ms");
    let report = bench(&format!("{flags} --timeout 60s")).success_json();
    let counts = [&report["validation"]["responses"], &report["no_bids"]];
    assert_eq!(counts, [with_bids.len(), without.len()], "{report:#}");
}
