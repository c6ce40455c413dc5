//! Decides whose lease has lapsed, from how long each node's beat has stood still.
//!
//! A node times its lease from when it sent a renewal. We time it from when we first saw that
//! renewal, which is later, so the node stops serving before we give its slots away.

use std::collections::BTreeMap;
use std::time::Duration;

use roost_model::Session;

#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub session: Session,
    /// 0 for a member of the table that the roster does not know.
    pub beat: u64,
    pub lease: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Has missed renewals. It keeps its slots, but nothing moves until its outcome is known.
    Suspect,
    Lapsed,
}

#[derive(Default)]
pub struct Liveness {
    still_since: BTreeMap<Session, (u64, Duration)>,
    last_look: Duration,
}

impl Liveness {
    /// Call when the backend fails: the nodes could not renew either, and get a full lease anew.
    pub fn reset(&mut self) {
        self.still_since.clear();
    }

    /// `now` must be read after `heartbeats`. The answers are in the same order.
    pub fn observe(&mut self, heartbeats: &[Heartbeat], now: Duration) -> Vec<Health> {
        let gap = now - std::mem::replace(&mut self.last_look, now);
        let before = std::mem::take(&mut self.still_since);
        let judge = |heartbeat: &Heartbeat| {
            // A long gap between our looks may be a backend that stalled for everyone. Nodes
            // rely on this when their roster is frozen for longer than the gap.
            let since = match before.get(&heartbeat.session) {
                Some(&(beat, since)) if beat == heartbeat.beat && gap < heartbeat.lease / 2 => {
                    since
                }
                _ => now,
            };
            self.still_since.insert(heartbeat.session, (heartbeat.beat, since));
            match now - since {
                still if still >= heartbeat.lease => Health::Lapsed,
                still if still >= heartbeat.lease / 2 || heartbeat.beat == 0 => Health::Suspect,
                _ => Health::Healthy,
            }
        };
        heartbeats.iter().map(judge).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks every 100 ms within `times`, at a lease of one second, and returns the last answer.
    fn watch(liveness: &mut Liveness, beat: u64, times: std::ops::RangeInclusive<u64>) -> Health {
        let heartbeat = [Heartbeat { session: Session(1), beat, lease: Duration::from_secs(1) }];
        let look = |ms| liveness.observe(&heartbeat, Duration::from_millis(ms))[0];
        times.step_by(100).map(look).collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn a_lease_lapses_a_full_lease_after_its_beat_was_first_seen() {
        let mut liveness = Liveness::default();
        assert_eq!(watch(&mut liveness, 1, 0..=400), Health::Healthy);
        assert_eq!(watch(&mut liveness, 2, 500..=1400), Health::Suspect);
        assert_eq!(watch(&mut liveness, 2, 1500..=1500), Health::Lapsed);
    }

    #[test]
    fn after_an_outage_every_node_gets_a_full_lease() {
        let mut liveness = Liveness::default();
        watch(&mut liveness, 1, 0..=900);
        liveness.reset();
        assert_eq!(watch(&mut liveness, 1, 1000..=1900), Health::Suspect);
        assert_eq!(
            watch(&mut liveness, 1, 9000..=9000),
            Health::Healthy,
            "a stall is an outage too"
        );
        assert_eq!(watch(&mut liveness, 1, 9100..=10000), Health::Lapsed);
    }
}
