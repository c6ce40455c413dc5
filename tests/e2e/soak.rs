//! The benches of endurance, briefly. Their figures are not judged here.

use crate::support::*;

#[test]
fn the_soak_does_all_its_kinds_of_work_and_watches_every_process() {
    let shared_folder = TempDir::default();
    let line = ["bench", "soak", "--duration", "8s", "--rate", "80", "--users", "50", "--json"];
    let report = finish(roost(&line).env("TMPDIR", shared_folder.path(""))).json();
    let left = std::fs::read_dir(shared_folder.path("")).unwrap().map(|it| it.unwrap().path());
    let kept = report["logs"].as_str().map(std::path::PathBuf::from);
    assert_eq!(Vec::from_iter(left), Vec::from_iter(kept), "a later run would meet these");
    assert_eq!(report["stale_counts"], 0);
    assert!(["visits", "moves", "flushes"].iter().all(|it| report[it].number() > 0), "{report}");
    let processes = report["processes"].items();
    assert_eq!(column(processes, "process"), ["router", "node", "node", "redis", "master-sync"]);
    assert!(processes.iter().all(|it| it["files_at_the_end"].as_f64() > Some(3.0)), "{report}");
}

#[test]
fn slow_connections_are_held_through_a_run() {
    let up = Up::start(Options::default());
    let (router, load) = (up.router().to_string(), "--rate 20 --duration 1s --timeout 30s --json");
    let line = format!("bench bid --router {router} --slow-connections 300 {load}");
    let report = run_line(&line).json();
    assert_eq!([&report["slow_connections"]["open_at_the_end"], &report["requests"]], [300, 20]);
}
