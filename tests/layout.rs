//! Checks the "must not know" of docs/architecture.md against the dependency graph.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

/// A folder's crates must not link these, not even through others. One that ends in `/` is a folder.
const RULES: &[(&str, &[&str])] = &[
    (
        "support/",
        &[
            "cluster/",
            "config/",
            "node/",
            "streams/",
            "bidding/",
            "router/",
            "master-sync/",
            "console/",
        ],
    ),
    (
        "config/",
        &["cluster/", "node/", "streams/", "bidding/", "router/", "master-sync/", "console/"],
    ),
    ("cluster/", &["node/", "streams/", "bidding/", "router/", "master-sync/", "console/"]),
    ("cluster/model/", &["tokio"]),
    ("router/", &["node/", "streams/", "bidding/bidder/", "bidding/service/", "redis"]),
    ("node/", &["streams/", "bidding/", "router/", "redis"]),
    ("node/store/", &["tokio"]),
    ("node/core/", &["hyper", "support/http/"]),
    ("master-sync/", &["hyper", "support/http/", "redis"]),
    ("streams/", &["router/", "bidding/", "node/server/", "redis"]),
    ("streams/jsflow/", &["cluster/backend/", "node/"]),
    ("bidding/", &["router/", "node/server/", "streams/host/", "redis"]),
    ("bidding/bidder/", &["cluster/backend/", "node/", "hyper"]),
    ("console/", &["node/", "router/", "master-sync/", "streams/host/", "bidding/service/"]),
    ("examples/demo/", &["bench/"]),
    ("bench/", &["node/", "router/", "master-sync/", "console/"]),
];

/// Plugins reach these only through `node/plugin`.
const BEHIND_THE_PLUGIN_INTERFACE: [&str; 2] = ["node/core/", "node/store/"];

/// Maps each of our crates, by its folder, to what it depends on: folders, and other crates' names.
type Graph = BTreeMap<String, Vec<String>>;

fn workspace() -> Graph {
    let root = env!("CARGO_MANIFEST_DIR");
    let arguments = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(root).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let root = format!("{}/", metadata["workspace_root"].as_str().unwrap());
    let relative = |path: &str| path.strip_prefix(&root).unwrap().replace("Cargo.toml", "");
    let name_of = |dependency: &Value| match dependency["path"].as_str() {
        Some(path) => relative(&format!("{path}/")),
        None => dependency["name"].as_str().unwrap().into(),
    };
    let packages = metadata["packages"].as_array().unwrap().iter().map(|package| {
        let linked =
            package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"].is_null());
        (relative(package["manifest_path"].as_str().unwrap()), linked.map(name_of).collect())
    });
    packages.collect()
}

fn is_in(name: &str, pattern: &str) -> bool {
    name == pattern || pattern.ends_with('/') && name.starts_with(pattern)
}

fn breaches(graph: &Graph) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for (from, direct) in graph {
        let (mut reached, mut unvisited) = (BTreeSet::new(), Vec::from_iter(direct));
        while let Some(next) = unvisited.pop() {
            if reached.insert(next) {
                unvisited.extend(graph.get(next).into_iter().flatten());
            }
        }
        let banned = RULES.iter().filter(|(folder, _)| is_in(from, folder)).flat_map(|rule| rule.1);
        let known = reached.into_iter().filter(|to| banned.clone().any(|it| is_in(to, it)));
        let bypassed = direct.iter().filter(|to| {
            !from.starts_with("node/") && BEHIND_THE_PLUGIN_INTERFACE.contains(&to.as_str())
        });
        found.extend(known.chain(bypassed).map(|to| format!("{from} knows {to}")));
    }
    found
}

#[test]
fn no_crate_links_what_it_must_not_know() {
    let graph = workspace();
    assert_eq!(breaches(&graph), BTreeSet::new());
    // A rule with an outdated name would check nothing.
    let names = Vec::from_iter(graph.keys().chain(graph.values().flatten()));
    for pattern in RULES.iter().flat_map(|(folder, banned)| banned.iter().chain([folder])) {
        assert!(names.iter().any(|name| is_in(name, pattern)), "nothing is named {pattern}");
    }
}

#[test]
fn a_planted_dependency_is_found() {
    for (from, to, breach) in [
        ("bidding/openrtb/", "streams/sandbox/", "router/ knows streams/sandbox/"),
        ("support/failure/", "hyper", "node/core/ knows hyper"),
        ("streams/host/", "node/core/", "streams/host/ knows node/core/"),
    ] {
        let mut graph = workspace();
        graph.get_mut(from).unwrap().push(to.into());
        assert!(breaches(&graph).contains(breach), "{breach}");
    }
}

#[test]
fn the_files_that_the_guides_name_exist() {
    let guides = [include_str!("../docs/architecture.md"), include_str!("../CONTRIBUTING.md")];
    let quoted = guides.iter().flat_map(|guide| guide.split('`').skip(1).step_by(2));
    let is_path =
        |it: &&str| it.ends_with(".rs") || it.ends_with('/') && it.matches('/').count() > 1;
    let paths = Vec::from_iter(quoted.filter(is_path));
    assert!(paths.len() > 30, "{paths:?}");
    for path in paths {
        assert!(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path).exists(), "{path}");
    }
}
