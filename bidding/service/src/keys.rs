//! The keys that formulas read. Those of other processes are cached, and fetched in the background.
//!
//! The store's copies would not do: each write recalls them, so a key that a task keeps would often
//! be null for a bid.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use roost_bidder::Now;
use roost_bidder::book::BidderCall;
use roost_client::CallTimeouts;
use roost_failure::{Failure, LogLimiter};
use roost_jsflow::Value;
use roost_model::Slot;
use roost_model::limits::MAX_KEY_BYTES;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::Bidding;
use crate::features::value_of;

const MAX_KEYS: usize = 50_000;
const MAX_VALUES_BYTES: usize = 16 << 20;
/// A bid that reads a value of this age has it fetched again.
const REFRESH_AFTER_MS: u64 = 1000;
/// Keys that no bid has read meanwhile are fetched this often.
const SWEEP_EVERY_MS: u64 = 10_000;
const MAX_AGE_MS: u64 = 3 * SWEEP_EVERY_MS;
const FORGET_AFTER_MS: u64 = 600_000;
const KEYS_PER_ROUND: usize = 500;
const MAX_REPLY_BYTES: usize = 256 << 10;
/// Lets keys gather, and keeps a failing owner from being asked without end.
const PAUSE: Duration = Duration::from_millis(5);
/// They are short, so that a dead owner does not age the other owners' keys.
const TIMEOUTS: CallTimeouts =
    CallTimeouts { hold: Duration::from_millis(100), reply: Duration::from_millis(500) };

pub(crate) struct RemoteKeys {
    entries: DashMap<String, Entry>,
    keys: AtomicUsize,
    value_bytes: AtomicUsize,
    wanted: mpsc::Sender<String>,
}

/// Its times are by the steady clock.
#[derive(Default)]
struct Entry {
    value: Option<Value>,
    bytes: usize,
    fetched_ms: u64,
    asked_ms: u64,
    used_ms: u64,
    is_queued: bool,
}

impl RemoteKeys {
    pub fn new() -> (Self, mpsc::Receiver<String>) {
        let ((wanted, queue), (entries, keys, value_bytes)) =
            (mpsc::channel(MAX_KEYS), Default::default());
        (Self { entries, keys, value_bytes, wanted }, queue)
    }

    fn get(&self, key: &str, now_ms: u64) -> Option<Value> {
        let add = || {
            self.keys.fetch_add(1, Relaxed);
            Entry::default()
        };
        let has_room = self.keys.load(Relaxed) < MAX_KEYS;
        let known = self.entries.get_mut(key);
        let entry = &mut *known
            .or_else(|| has_room.then(|| self.entries.entry(key.into()).or_insert_with(add)))?;
        entry.used_ms = now_ms;
        self.want(key, entry, now_ms);
        entry.value.clone().filter(|_| now_ms < entry.fetched_ms + MAX_AGE_MS)
    }

    fn want(&self, key: &str, entry: &mut Entry, now_ms: u64) {
        if !entry.is_queued && now_ms >= entry.asked_ms + REFRESH_AFTER_MS {
            (entry.is_queued, entry.asked_ms) = (self.wanted.try_send(key.into()).is_ok(), now_ms);
        }
    }

    fn store(&self, key: &str, value: Option<Value>, now_ms: u64) {
        let Some(mut entry) = self.entries.get_mut(key) else { return };
        let others = self.value_bytes.load(Relaxed) - entry.bytes;
        let value = value.filter(|it| others + it.footprint() <= MAX_VALUES_BYTES);
        entry.bytes = value.as_ref().map_or(0, Value::footprint);
        (entry.value, entry.fetched_ms) = (value, now_ms);
        self.value_bytes.store(others + entry.bytes, Relaxed);
    }

    /// A cache that is nearly full keeps only what was read since the last sweep.
    fn sweep(&self, now_ms: u64) {
        let is_full = self.keys.load(Relaxed) > MAX_KEYS / 10 * 9
            || self.value_bytes.load(Relaxed) > MAX_VALUES_BYTES / 10 * 9;
        let kept_ms = if is_full { SWEEP_EVERY_MS } else { FORGET_AFTER_MS };
        self.entries.retain(|key, entry| {
            let is_kept = now_ms < entry.used_ms + kept_ms;
            if is_kept {
                self.want(key, entry, now_ms);
            } else {
                self.keys.fetch_sub(1, Relaxed);
                self.value_bytes.fetch_sub(entry.bytes, Relaxed);
            }
            is_kept
        });
    }
}

impl Bidding {
    /// A user's key is never read, as that would get round opt-outs and erasure.
    pub(crate) fn key(&self, key: &str, now: Now) -> Option<Value> {
        if key.len() > MAX_KEY_BYTES || self.node.layout().user_of_key(key.as_bytes()).is_some() {
            return None;
        }
        self.local_key(key, now.wall_ms)
            .unwrap_or_else(|_| self.remote_keys.get(key, now.steady_ms))
    }

    /// Only this task changes the cache's values.
    pub(crate) async fn keep_fetching_keys(self: Arc<Self>, mut wanted: mpsc::Receiver<String>) {
        let (cache, mut log) =
            (&self.remote_keys, LogLimiter::new("fetch the keys that formulas read"));
        let mut sweeps = tokio::time::interval(Duration::from_millis(SWEEP_EVERY_MS));
        loop {
            let mut keys = Vec::new();
            tokio::select! {
                _ = sweeps.tick() => cache.sweep(self.now().steady_ms),
                _ = wanted.recv_many(&mut keys, KEYS_PER_ROUND) => {
                    log.note(self.fetch_keys(&keys).await);
                    keys.iter().filter_map(|key| cache.entries.get_mut(key)).for_each(|mut it| it.is_queued = false);
                    sleep(PAUSE).await;
                }
            }
        }
    }

    async fn fetch_keys(&self, keys: &[String]) -> Result<(), Failure> {
        let (layout, now_ms, mut last_failure) = (self.node.layout(), self.now().steady_ms, None);
        let placed = keys
            .iter()
            .filter_map(|key| Some((layout.place_of_key(key.as_bytes())?.slot, key.clone())));
        let call = |keys: &[(Slot, String)]| BidderCall::ReadKeys {
            keys: keys.iter().map(|it| it.1.clone()).collect(),
        };
        let taken = |mut sent: Vec<(Slot, String)>, reply: Result<Bytes, Failure>| {
            let read = |reply: Bytes| serde_json::from_slice(&reply).map_err(Failure::bad_request);
            let texts: Vec<Option<String>> = match reply.and_then(read) {
                Ok(texts) => texts,
                Err(failure) => {
                    last_failure = Some(failure);
                    return Ok(Vec::new());
                }
            };
            for ((_, key), text) in sent.drain(..texts.len().min(sent.len())).zip(texts) {
                self.remote_keys.store(&key, text.and_then(|it| value_of(it.as_bytes())), now_ms);
            }
            Ok(sent)
        };
        self.cluster.scatter(placed.collect(), TIMEOUTS, call, taken).await?;
        last_failure.map_or(Ok(()), Err)
    }

    /// The owner's side of [`BidderCall::ReadKeys`].
    pub(crate) async fn read_keys(&self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        let (mut texts, mut bytes) = (Vec::new(), 0);
        for key in keys {
            let text = self.node.load_key(key).await?.and_then(|it| String::from_utf8(it).ok());
            bytes += text.as_ref().map_or(0, String::len);
            texts.push(text);
            if bytes >= MAX_REPLY_BYTES {
                break;
            }
        }
        Ok(texts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_700_000_000_000;

    #[test]
    fn a_value_is_served_while_it_is_fetched_again_but_not_for_ever() {
        let (cache, mut wanted) = RemoteKeys::new();
        assert_eq!([cache.get("a", START), cache.get("a", START)], [None, None]);
        assert_eq!((wanted.try_recv().as_deref(), wanted.len()), (Ok("a"), 0));
        cache.store("a", Some(Value::Int(1)), START);
        cache.entries.get_mut("a").unwrap().is_queued = false;
        assert_eq!((cache.get("a", START + 999), wanted.len()), (Some(Value::Int(1)), 0));
        assert_eq!(
            (cache.get("a", START + MAX_AGE_MS - 1), wanted.len()),
            (Some(Value::Int(1)), 1)
        );
        assert_eq!(cache.get("a", START + MAX_AGE_MS), None);
    }

    #[test]
    fn keys_and_bytes_are_bounded_and_idle_keys_make_room() {
        let (cache, wanted) = RemoteKeys::new();
        let large = Value::Text("x".repeat(1 << 20).into());
        for key in (0..MAX_KEYS + 9).map(|it| it.to_string()) {
            cache.get(&key, START);
            cache.store(&key, Some(large.clone()), START);
        }
        assert_eq!((cache.entries.len(), wanted.len()), (MAX_KEYS, MAX_KEYS));
        assert_eq!(cache.entries.iter().filter(|it| it.value.is_some()).count(), 15);
        assert!(cache.get("0", START + 1).is_some());
        cache.sweep(START + SWEEP_EVERY_MS);
        assert_eq!(
            (cache.keys.load(Relaxed), cache.value_bytes.load(Relaxed)),
            (1, large.footprint())
        );
    }
}
