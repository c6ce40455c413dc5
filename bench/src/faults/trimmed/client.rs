//! One user who publishes numbered events, and reads the features that count them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use hyper::Request;
use serde::Deserialize;
use serde_json::json;

use super::ledger::{Ledger, Totals};
use super::{FEATURES, TOPIC};
use crate::args::flag_value;
use crate::faults::check::{Check, Violation};
use crate::faults::kind::Kind;
use crate::faults::load::{Connections, LAST_ROUND, Port, Shared};
use crate::http::Failure;
use crate::launch::{POLL, STEP_TIMEOUT};

const LONGEST_PAUSE_MS: u64 = 200;
/// Two of the tasks follow the log. So that the next fault need not wait for them, only the last
/// round asks for events that are younger than this.
const ALLOWED_LAG: Duration = Duration::from_secs(20);

pub struct Client {
    user: String,
    shared: Arc<Shared>,
    random: Rng,
    connections: Connections,
    serial: u64,
    ledger: Ledger,
    has_violated: bool,
}

impl Client {
    pub fn new(user: String, shared: Arc<Shared>, random: Rng) -> Self {
        let (connections, ledger) = (Connections::new(&user, &shared), Ledger::default());
        Self { user, shared, random, connections, serial: 0, ledger, has_violated: false }
    }

    pub async fn run(mut self) {
        let mut answered = 0;
        while answered < LAST_ROUND {
            let round = *self.shared.round.borrow();
            if round > answered {
                let lag = if round == LAST_ROUND { Duration::ZERO } else { ALLOWED_LAG };
                // A full Redis takes no results from a task on one node.
                if self.shared.tally.lock().fault() != flag_value(Kind::RedisFull) {
                    self.await_counts(Instant::now() - lag).await;
                }
                answered = round;
                self.shared.answered.lock().insert(self.user.clone(), round);
                continue;
            }
            match self.random.u8(..4) {
                0 => drop(self.read(Instant::now(), false).await),
                _ => self.publish().await,
            }
            tokio::time::sleep(Duration::from_millis(self.random.u64(..LONGEST_PAUSE_MS))).await;
        }
    }

    async fn publish(&mut self) {
        self.serial += 1;
        let (run, number) = (self.ledger.run, self.serial);
        let event = json!({"user": self.user, "id": number.to_string(), "run": run, "n": number});
        let (head, body) = (Request::post(format!("/v1/events/{TOPIC}")), event.to_string().into());
        let reply = self.connections.send(Port::Admin, head, body, self.shared.timeout).await;
        let counts = &mut self.shared.tally.lock().trimmed_log;
        match reply {
            Ok(_) => {
                counts.acknowledged += 1;
                self.ledger.add(number, Some(Instant::now()));
            }
            Err(Failure::Unknown(_)) => {
                counts.unknown += 1;
                self.ledger.add(number, None);
            }
            Err(Failure::Refused(_)) => {}
        }
    }

    /// It retries for as long as reads fail, so the caller bounds it by dropping it.
    async fn await_counts(&mut self, due: Instant) {
        let started = Instant::now();
        while !self.read(due, started.elapsed() > STEP_TIMEOUT / 2).await && !self.has_violated {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns whether every feature counts all that was acknowledged by `due`.
    async fn read(&mut self, due: Instant, is_overdue: bool) -> bool {
        let head = Request::get(format!("/v1/users/{}", self.user));
        let reply = self.connections.send(Port::Admin, head, Bytes::new(), self.shared.timeout);
        let Ok(reply) = reply.await else { return false };
        let mut tally = self.shared.tally.lock();
        tally.trimmed_log.reads += 1;
        judge(&self.ledger, reply.body(), due, is_overdue).unwrap_or_else(|violation| {
            self.has_violated = true;
            tally.violated(violation, Some(&self.user), Vec::new());
            false
        })
    }
}

fn judge(ledger: &Ledger, reply: &[u8], due: Instant, is_overdue: bool) -> Result<bool, Violation> {
    #[derive(Deserialize)]
    struct User {
        features: BTreeMap<String, Totals>,
    }
    let User { mut features } = serde_json::from_slice(reply)
        .map_err(|error| Violation { check: Check::WellFormedReply, detail: error.to_string() })?;
    let mut is_complete = true;
    for (name, _) in FEATURES {
        let broken = |detail| Violation {
            check: Check::EventCountedOnce,
            detail: format!("the feature {name}: {detail}"),
        };
        let totals = features.remove(name).unwrap_or_default();
        match ledger.missing(&totals, due).map_err(|violation| broken(violation.detail))? {
            0 => {}
            missing if is_overdue => return Err(broken(format!("{missing} events are missing"))),
            _ => is_complete = false,
        }
    }
    Ok(is_complete)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_may_lag_until_it_is_overdue() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        ledger.add(7, Some(now));
        let features = FEATURES.map(|(name, _)| format!(r#""{name}":{{"0":[1,7]}}"#));
        let right = format!(r#"{{"features":{{{}}}}}"#, features.join(","));
        assert_eq!(judge(&ledger, right.as_bytes(), now, true), Ok(true));
        for (name, _) in FEATURES {
            let behind = right.replace(name, "other");
            assert_eq!(judge(&ledger, behind.as_bytes(), now, false), Ok(false));
            let detail = judge(&ledger, behind.as_bytes(), now, true).unwrap_err().detail;
            assert_eq!(detail, format!("the feature {name}: 1 events are missing"));
        }
    }
}
