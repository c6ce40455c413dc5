//! JsFlow as users meet it: over files, and submitted to a cluster.

mod edits;
mod erasure;
mod failover;
mod files;
mod flink;
mod flink_catalog;
mod history;
mod live;
mod modes;
mod queries;
mod state;
mod training;
mod warnings;
mod workload;

use crate::support::*;

pub const COUNT: &str = r#"register task Count {
  window("pings", range 1 hour, every event)
  -> group by $.user into {$.user, value: count($)} -> tofeature("n");
}"#;

pub fn with_folder() -> (TempDir, Up) {
    let folder = TempDir::default();
    let up = Up::start(Options::default().set("flow.folder", folder.path("")));
    (folder, up)
}
