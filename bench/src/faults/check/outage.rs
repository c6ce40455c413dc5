//! Judges a failed request while one primary of a Redis Cluster is dead.

use std::time::Instant;

use roost_model::{Area, Layout};

use super::history::{Check, Violation};
use crate::http::Failure;

#[derive(Debug)]
pub struct Outage {
    pub layout: Layout,
    pub dead_shards: Vec<u16>,
    pub killed: Instant,
    /// Under the default gate, an app's reply waits for every write that ran meanwhile. Until this
    /// moment, a node may still have taken one for a dead shard.
    pub unaware_until: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub enum Excuse {
    DeadShard,
    NodeUnaware,
}

pub struct FailedRequest<'a> {
    /// Its own user, and the owner of any other key that it touched.
    pub users: &'a [&'a str],
    pub plain_key: Option<&'a str>,
    pub is_for_app: bool,
    pub sent_at: Instant,
    pub failure: &'a Failure,
}

impl Outage {
    pub fn noticed(&mut self, now: Instant) {
        self.unaware_until = self.unaware_until.map(|latest| latest.min(now));
    }

    fn strikes(&self, user: &str) -> bool {
        self.strikes_key(&format!("{{{user}}}"))
    }

    fn strikes_key(&self, key: &str) -> bool {
        let place = self.layout.place_of_key(key.as_bytes());
        place
            .is_some_and(|it| self.dead_shards.contains(&self.layout.shard_of(Area::Slot(it.slot))))
    }

    pub fn judge(&self, request: &FailedRequest<'_>) -> Result<Excuse, Violation> {
        let is_key_struck = request.plain_key.is_some_and(|key| self.strikes_key(key));
        if is_key_struck || request.users.iter().any(|user| self.strikes(user)) {
            return Ok(Excuse::DeadShard);
        }
        if request.is_for_app && self.unaware_until.is_some_and(|until| request.sent_at < until) {
            return Ok(Excuse::NodeUnaware);
        }
        let when = match request.sent_at.checked_duration_since(self.killed) {
            Some(after) => format!("sent {after:.0?} after the kill"),
            None => "under way at the kill".into(),
        };
        let detail = format!("{when}; its queue shards are alive, yet {}", request.failure);
        Err(Violation { check: Check::HealthyShardsServed, detail })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_dead_shard_or_an_early_request_for_the_app_may_fail() {
        let (killed, tick) = (Instant::now(), Duration::from_millis(1));
        let layout = Layout { queue_shards: 2, ..Layout::default() };
        let unaware_until = Some(killed + 100 * tick);
        let mut outage = Outage { layout, dead_shards: vec![1], killed, unaware_until };
        outage.noticed(killed + tick);
        let names = ["ann", "bob", "cy", "di", "ed", "flo", "gus", "hal"];
        let (dead, alive): (Vec<_>, Vec<_>) = names.iter().partition(|user| outage.strikes(user));
        let failure = &Failure::Unknown("503".into());
        let judge = |outage: &Outage, users: &[&str], is_for_app, sent_at| {
            let request = FailedRequest { users, plain_key: None, is_for_app, sent_at, failure };
            outage.judge(&request).map_err(|violation| violation.check)
        };
        let (late, broken) = (killed + tick, Err(Check::HealthyShardsServed));
        assert_eq!(judge(&outage, &[dead[0]], false, late), Ok(Excuse::DeadShard));
        assert_eq!(judge(&outage, &[alive[0], dead[0]], true, late), Ok(Excuse::DeadShard));
        assert_eq!(judge(&outage, &[alive[0]], true, killed), Ok(Excuse::NodeUnaware));
        assert_eq!(judge(&outage, &[alive[0]], true, late), broken);
        assert_eq!(judge(&outage, &[alive[0]], false, killed), broken);
        for (is_dead, expected) in [(true, Some(Excuse::DeadShard)), (false, None)] {
            let plain_key = names.into_iter().find(|key| outage.strikes_key(key) == is_dead);
            let users = &[alive[0]];
            let request =
                FailedRequest { users, plain_key, is_for_app: true, sent_at: late, failure };
            assert_eq!(outage.judge(&request).ok(), expected);
        }
        outage.unaware_until = None;
        assert_eq!(judge(&outage, &[alive[0]], true, killed), broken);
    }
}
