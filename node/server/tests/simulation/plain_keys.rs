//! Clients on every node who share a few keys without a user, and mostly read them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use roost_failure::Outcome::Unknown;
use roost_history::{Command, Operation, Outcome, Reply};
use tokio::time::{sleep, timeout};

use crate::cluster::Cluster;
use crate::expectations::Verdict;
use crate::node::{Node, Request, unknown};

pub const CACHE_PREFIX: &str = "cache:";
const KEYS: [&str; 3] = ["plain:0", "plain:1", "cache:0"];

pub struct PlainKeys {
    cluster: Arc<Cluster>,
    histories: Mutex<[Vec<Operation>; KEYS.len()]>,
    /// Counts calls and returns, as time stands still between them.
    ticks: AtomicU64,
}

impl PlainKeys {
    pub fn new(cluster: &Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self { cluster: cluster.clone(), histories: Mutex::default(), ticks: 0.into() })
    }

    fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub async fn act(&self) {
        let world = &self.cluster.world;
        sleep(world.draw_ms(0..=40)).await;
        let Some(node) = world.pick(&self.cluster.live_nodes()) else { return };
        let index = world.draw(0..=KEYS.len() as u64 - 1) as usize;
        // Increments never reach the next write's value.
        let value = self.tick() * 1000;
        let command = match world.draw(1..=48) {
            1..=3 => Command::Set(value),
            _ if KEYS[index].starts_with(CACHE_PREFIX) => Command::Get,
            4 => Command::Add(value),
            5 => Command::Delete,
            6..=7 => Command::Incr(1),
            _ => Command::Get,
        };
        self.send(&node, index, command).await;
    }

    async fn send(&self, node: &Arc<Node>, index: usize, command: Command) -> Outcome {
        let (world, key) = (&self.cluster.world, KEYS[index]);
        let stored = |verb, value: u64| {
            format!("{verb} {key} 0 0 {}\r\n{value}\r\n", value.to_string().len())
        };
        let line = match command {
            Command::Set(value) => stored("set", value),
            Command::Add(value) => stored("add", value),
            Command::Delete => format!("delete {key}\r\n"),
            Command::Incr(by) => format!("incr {key} {by}\r\n"),
            _ => format!("mg {key} v\r\n"),
        };
        let (client, called) = (format!("{} at {:?}", node.process.name, world.age()), self.tick());
        let reply =
            timeout(world.draw_ms(500..=5000), node.ask(key, Request::Anywhere(line))).await;
        let outcome = match reply.unwrap_or_else(|_| Err(unknown("the client gave up"))) {
            Ok(reply) => Outcome::Ok(reply_in(&reply.unwrap())),
            Err(failure) if failure.outcome == Unknown => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        world.trace((key, format!("{command:?} {outcome:?}")));
        // A cache key may be gone at any time, and must only never be stale.
        if !(key.starts_with(CACHE_PREFIX) && outcome == Outcome::Ok(Reply::NotFound)) {
            let [called, returned] = [called, self.tick()].map(Duration::from_micros);
            self.histories.lock()[index].push(Operation {
                client,
                command,
                called,
                returned,
                outcome,
            });
        }
        outcome
    }

    /// Once the faults have stopped, every node must answer for every key.
    pub async fn finish(&self) -> Verdict {
        for (index, key) in KEYS.into_iter().enumerate() {
            for node in self.cluster.live_nodes() {
                if !matches!(self.send(&node, index, Command::Get).await, Outcome::Ok(_)) {
                    return Err(format!("liveness: {} cannot read {key}", node.process.name));
                }
            }
            let verdict = roost_history::check(None, &self.histories.lock()[index]);
            verdict.map_err(|violation| format!("{key}: {violation}"))?;
        }
        Ok(())
    }
}

fn reply_in(text: &str) -> Reply {
    match text.lines().last().unwrap() {
        "STORED" => Reply::Stored,
        "NOT_STORED" => Reply::NotStored,
        "DELETED" => Reply::Deleted,
        "NOT_FOUND" | "EN" => Reply::NotFound,
        number => Reply::Value(number.parse().unwrap()),
    }
}
