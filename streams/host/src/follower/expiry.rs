//! Gives an expiry to the features and keys that no window bounds, and renews it.
//!
//! Only a running engine knows what it has stored. Without an expiry, a value that the next engine
//! does not make again would stay for ever.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::key_writes::{KeyWrite, KeyWrites};

const SHORTEST_TTL: Duration = Duration::from_secs(300);
/// Other nodes see a replicated key's renewal only after a flush.
const FLUSHES_PER_TTL: u32 = 5;
const RENEWALS_PER_TTL: u64 = 3;

pub(super) struct Expiries {
    ttl_ms: u64,
    held: BTreeMap<String, KeyWrite>,
    renewed_ms: u64,
}

impl Expiries {
    pub fn new(flush_every: Duration) -> Self {
        let ttl = flush_every.saturating_mul(FLUSHES_PER_TTL).max(SHORTEST_TTL);
        Self { ttl_ms: ttl.as_millis() as u64, held: BTreeMap::new(), renewed_ms: 0 }
    }

    /// Adds the values that are due to be written again.
    pub fn renew(&mut self, writes: &mut KeyWrites, now_ms: u64) {
        if now_ms.abs_diff(self.renewed_ms) >= self.ttl_ms / RENEWALS_PER_TTL {
            self.renewed_ms = now_ms;
            for (key, write) in std::mem::take(&mut self.held) {
                writes.0.entry(key).or_insert(write);
            }
        }
    }

    /// Call it last before the writes are sent.
    pub fn assign(&mut self, writes: &mut KeyWrites, now_ms: u64) {
        for (key, write) in &mut writes.0 {
            if write.json.is_some() && write.expires_at == 0 {
                self.held.insert(key.clone(), write.clone());
                write.expires_at = now_ms.saturating_add(self.ttl_ms);
            } else {
                self.held.remove(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_value_is_renewed_until_it_is_removed() {
        let mut expiries = Expiries::new(Duration::from_secs(1));
        let mut commit = |now_ms, given: &[(&str, Option<&str>, u64)]| {
            let given = given.iter().map(|&(key, json, expires_at)| {
                (key.into(), KeyWrite { place: None, json: json.map(Into::into), expires_at })
            });
            let mut writes = KeyWrites(given.collect());
            expiries.renew(&mut writes, now_ms);
            expiries.assign(&mut writes, now_ms);
            let shown =
                |(key, it): (_, KeyWrite)| Some(format!("{key}={} {}", it.json?, it.expires_at));
            Vec::from_iter(writes.0.into_iter().filter_map(shown))
        };
        let first = [("a", Some("1"), 0), ("b", Some("1"), 0), ("c", Some("1"), 7)];
        assert_eq!(commit(0, &first), ["a=1 300000", "b=1 300000", "c=1 7"]);
        assert_eq!(commit(1000, &[("a", Some("2"), 0), ("b", None, 0)]), ["a=2 301000"]);
        assert_eq!(commit(100_000, &[]), ["a=2 400000"]);
        assert_eq!(commit(200_000, &[("a", Some("3"), 0)]), ["a=3 500000"]);
    }
}
