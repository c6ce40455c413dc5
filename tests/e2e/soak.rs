//! The benches of endurance, briefly. Their figures are not judged here.

use serde_json::Value;

use crate::support::{Options, Site, Up, run};

#[test]
fn the_soak_does_all_its_kinds_of_work_and_watches_every_process() {
    let ran =
        run(&["bench", "soak", "--duration", "8s", "--rate", "80", "--users", "50", "--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    assert_eq!(report["stale_counts"], 0);
    assert!(
        ["visits", "moves", "flushes"].iter().all(|it| report[it].as_u64() > Some(0)),
        "{report}"
    );
    let processes = report["processes"].as_array().unwrap();
    let roles = Vec::from_iter(processes.iter().map(|it| &it["process"]));
    assert_eq!(roles, ["router", "node", "node", "redis", "master-sync"]);
    assert!(processes.iter().all(|it| it["files_at_the_end"].as_f64() > Some(3.0)), "{report}");
}

#[test]
fn slow_connections_are_held_through_a_run() {
    let up = Up::start(Options::default());
    let (router, load) = (up.router().to_string(), "--rate 20 --duration 1s --timeout 30s --json");
    let line = format!("bench bid --router {router} --slow-connections 300 {load}");
    let report: Value =
        serde_json::from_str(&run(&Vec::from_iter(line.split(' '))).stdout).unwrap();
    assert_eq!(
        (&report["slow_connections"]["open_at_the_end"], &report["requests"]),
        (&300.into(), &20.into())
    );
}
