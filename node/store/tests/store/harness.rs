//! A store with the least that a node puts round it.

use roost_model::{Claim, Entry, Layout, Place, Record, Slot, Version};
use roost_store::protocol::{self, KeyOp, Parsed, Protocol, Request, ServerFacts};
use roost_store::{Blocked, Counters, Done, Flushed, Store, StoreOptions};

use crate::packets::{Packet, responses, wire};

pub const START_MS: u64 = 1_700_000_000_000;
pub const SLOT: Slot = Slot(0);
pub const CLAIM: Claim = Claim { slot: SLOT, epoch: 5 };

/// One slot, so that all users meet in it.
pub fn options() -> StoreOptions {
    StoreOptions {
        layout: Layout {
            slots: 1,
            replicated_key_prefixes: vec!["all:".into()],
            cache_key_prefixes: vec!["cache:".into()],
            ..Layout::default()
        },
        node_id: 7,
        seed: 1,
        hash_seed: 1,
        max_unshipped_bytes: usize::MAX,
        memory_cap: None,
    }
}

pub fn place(key: &str) -> Place {
    options().layout.place_of_key(key.as_bytes()).unwrap()
}

/// A record as a backend would return it. Without a value, it was deleted at [`START_MS`].
pub fn entry(key: &str, (major, minor): (u64, u64), value: Option<&str>) -> Entry {
    let (version, value) = (Version { major, minor }, value.map(str::as_bytes));
    let expires_at = if value.is_some() { 0 } else { START_MS };
    let record = Record { version, expires_at, flags: 0, stale: false, value };
    Entry::new(options().layout.address_of(key.as_bytes()), &record)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn request(input: &[u8]) -> Request<'_> {
    match Protocol::of(input).parse(input) {
        Parsed::Request { request, .. } => request,
        incomplete => panic!("{incomplete:?} for {}", input.escape_ascii()),
    }
}

pub struct Node {
    pub store: Store,
    pub counters: [Counters; 1],
    pub now_ms: u64,
}

impl Node {
    pub fn warming(options: StoreOptions) -> Self {
        let store = Store::new(options);
        store.open_slot(CLAIM, &[], false);
        Self { store, counters: Default::default(), now_ms: START_MS }
    }

    pub fn with(options: StoreOptions) -> Self {
        let node = Self::warming(options);
        node.store.finish_warming(CLAIM);
        node
    }

    pub fn new() -> Self {
        Self::with(options())
    }

    /// Serves `input` as a connection would, and appends the replies to `out`.
    pub fn serve(&self, mut input: &[u8], out: &mut Vec<u8>) -> Result<(), Blocked> {
        let protocol = Protocol::of(input);
        while let Parsed::Request { request, used } = protocol.parse(input) {
            input = &input[used..];
            match request {
                Request::Key(op) => drop(self.execute(&op, out)?),
                Request::Retrieve(retrieval) => {
                    retrieval.ops().try_for_each(|op| self.execute(&op, out).map(drop))?;
                    out.extend_from_slice(protocol::END);
                }
                Request::FlushAll { quiet, format, .. } => {
                    self.flush_all()?;
                    if !quiet {
                        format.write_ok(out);
                    }
                }
                Request::Stats(kind, format) => {
                    let facts = ServerFacts { now_ms: self.now_ms, ..ServerFacts::default() };
                    protocol::write_stats(kind, format, &self.store, &self.counters, &facts, out);
                }
                Request::Sync(format) => format.write_ok(out),
                Request::Reply(reply) => reply.write(out),
                Request::Invalid { reply, skip, .. } => {
                    reply.write(out);
                    input = input.get(skip..).unwrap_or_default();
                }
                Request::Fatal { reply, .. } | Request::Quit(reply) => {
                    reply.write(out);
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn execute(&self, op: &KeyOp<'_>, out: &mut Vec<u8>) -> Result<Done, Blocked> {
        let location = self.store.locate(op.key());
        self.store.execute(op, location, self.now_ms, &self.counters[0], out, usize::MAX)
    }

    /// Sends lines that end in `|`, and returns the replies in that form.
    pub fn try_send(&self, lines: &str) -> Result<String, Blocked> {
        let mut out = Vec::new();
        self.serve(lines.replace('|', "\r\n").as_bytes(), &mut out)?;
        Ok(text(&out).replace("\r\n", "|"))
    }

    pub fn send(&self, lines: &str) -> String {
        self.try_send(lines).unwrap()
    }

    /// Sends binary requests, and returns their responses.
    pub fn ask(&self, requests: &[Packet]) -> Vec<Packet> {
        let mut out = Vec::new();
        self.serve(&wire(requests), &mut out).unwrap();
        responses(&out)
    }

    pub fn try_set(&self, key: &str, value: &str) -> Result<String, Blocked> {
        self.try_send(&format!("set {key} 0 0 {}|{value}|", value.len()))
    }

    pub fn set(&self, key: &str, value: &str) {
        assert_eq!(self.try_set(key, value).unwrap(), "STORED|");
    }

    pub fn try_get(&self, key: &str) -> Result<Option<String>, Blocked> {
        match self.store.locate(key.as_bytes()).user() {
            Some(user) => {
                self.store.read(key.as_bytes(), user, self.now_ms, |it| Some(text(it?.value)))
            }
            None => Ok(self
                .try_send(&format!("mg {key} v|"))?
                .split('|')
                .nth(1)
                .filter(|it| !it.is_empty())
                .map(Into::into)),
        }
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.try_get(key).unwrap()
    }

    pub fn peek(&self, key: &str) -> Option<String> {
        self.store.peek(key.as_bytes(), place(key), self.now_ms, |item| Some(text(item?.value)))
    }

    pub fn put_feature(&self, key: &str, value: Option<&str>) -> Result<(), Blocked> {
        let value = value.map(str::as_bytes);
        self.store.put_feature(key.as_bytes(), place(key), CLAIM.epoch, value, 0, self.now_ms)
    }

    /// Ships one generation, and returns what the queue would have got.
    pub fn ship(&self) -> Vec<Entry> {
        let mut generation = self.store.take_dirty(0);
        let mut shipped = Vec::new();
        while let batch @ [_, ..] = &self.store.next_entries(&mut generation, 7, usize::MAX)[..] {
            shipped.extend(batch.iter().map(|(entry, _)| entry.clone()));
        }
        self.store.finish(generation);
        shipped
    }

    pub fn load_user(&self, tag: u32, entries: &[Entry]) {
        assert!(self.store.begin_user_load(CLAIM, tag));
        self.store.load_user(CLAIM, tag, entries);
        self.store.end_user_load(CLAIM, tag, true);
    }

    pub fn flush_all(&self) -> Result<(), Blocked> {
        for partition in 0..self.store.partitions() {
            assert_eq!(self.store.flush_partition(partition, self.now_ms)?, Flushed::Wholly);
        }
        self.store.flush_cache(SLOT);
        Ok(())
    }

    /// Sweeps all that has died so far.
    pub fn sweep(&self) -> usize {
        (0..self.store.partitions()).map(|at| self.store.sweep(at, self.now_ms + 1)).sum()
    }

    pub fn evict(&self) -> usize {
        (0..self.store.partitions()).map(|at| self.store.evict(at, self.now_ms)).sum()
    }
}

/// `KEY=VALUE` for each entry, or `KEY` for a tombstone.
pub fn describe(entries: &[Entry]) -> Vec<String> {
    let describe = |entry: &Entry| match entry.record().value {
        Some(value) => format!("{}={}", text(entry.address().key()), text(value)),
        None => text(entry.address().key()),
    };
    entries.iter().map(describe).collect()
}
