//! JsFlow as users meet it: over files, and submitted to a cluster.

mod edits;
mod erasure;
mod failover;
mod files;
mod flink;
mod flink_catalog;
mod live;
mod modes;
mod queries;

use serde_json::Value;

use crate::support::{Options, Site, TempDir, Up, wait_for};

pub const COUNT: &str = r#"register task Count {
  window("pings", range 1 hour, every event)
  -> group by $.user into {$.user, value: count($)} -> tofeature("n");
}"#;

pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn with_folder() -> (TempDir, Up) {
    let folder = TempDir::default();
    let up = Up::start(Options::default().set("flow.folder", folder.path("")));
    (folder, up)
}

pub trait Flows: Site {
    /// The first task of the answer.
    fn submit(&self, text: &str) -> Value {
        self.admin().post("/v1/tasks", text).ok().json()["tasks"][0].clone()
    }

    fn task(&self, name: &str) -> Value {
        self.admin().get(&format!("/v1/tasks/{name}")).ok().json()
    }

    fn publish(&self, topic: &str, events: impl ToString) {
        self.admin().post(&format!("/v1/events/{topic}"), events.to_string()).ok();
    }

    fn topic(&self, name: &str) -> Vec<Value> {
        let (mut events, mut path) = (Vec::new(), format!("/v1/events/{name}"));
        loop {
            let page = self.admin().get(&path).ok();
            events.extend(json_lines(&page.text()));
            let Some(next) = page.header("x-roost-next") else { return events };
            path = format!("/v1/events/{name}?after={next}");
        }
    }

    /// Waits until the topic has at least `count` events.
    fn await_topic(&self, name: &str, count: usize) -> Vec<Value> {
        let what = format!("{name} has {count} events");
        wait_for(&what, || Some(self.topic(name)).filter(|events| events.len() >= count))
    }

    fn feature(&self, user: &str, name: &str) -> Value {
        self.user(user)["features"][name].clone()
    }
}

impl<S: Site> Flows for S {}
