//! Workers, the sources that feed them, and where they run.

mod examples;
mod faults;
mod forwarding;
mod life;
mod moves;
mod rotation;
mod sources;

use std::io::Write;

use serde_json::Value;

use crate::support::*;

/// Emits each event of `in` that has an `n` to `out`.
pub const RELAY: &str = r#"
export const queries = { all: 'SELECT n FROM "in" WHERE n >= 0' };
export const streams = [{ create: "CREATE STREAM out (n integer)", rate: 1 }];
export function onResult(row) { emit("out", row); }
"#;

pub trait Workers: Site {
    /// `path` is its name, and maybe a query string.
    fn try_deploy(&self, path: &str, text: &str) -> Message {
        self.admin().put(&format!("/v1/workers/{path}"), text)
    }

    fn deploy(&self, path: &str, text: &str) -> Value {
        let worker = self.try_deploy(path, text).ok().json();
        assert_eq!(worker["state"], "running", "{worker}");
        worker
    }

    fn worker(&self, name: &str) -> Value {
        self.get_json(&format!("/v1/workers/{name}"))
    }

    #[track_caller]
    fn await_worker(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{name} is as expected"), || Some(self.worker(name)).filter(&holds))
    }

    fn log_of(&self, name: &str) -> Vec<String> {
        let log = self.get_json(&format!("/v1/workers/{name}/logs"));
        log["lines"].items().iter().map(|it| it["text"].text().into()).collect()
    }

    /// The `n` of each event, sorted, once there are at least `count`.
    #[track_caller]
    fn numbers(&self, topic: &str, count: usize) -> Vec<u64> {
        let events = self.await_topic(topic, count);
        let mut numbers = Vec::from_iter(events.iter().map(|it| it["n"].number()));
        numbers.sort_unstable();
        numbers
    }
}

impl<S: Site> Workers for S {}

/// Gives an event for each number, as JSON Lines.
fn numbered(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn append(path: &str, text: impl AsRef<[u8]>) {
    let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(text.as_ref()).unwrap();
}
