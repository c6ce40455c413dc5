//! The stored layout. A key is a tag byte, then big-endian fields. A change to one needs a new
//! `FORMAT`.

use roost_backend::shared::accounts::name_of;
use roost_backend::shared::erasure::digest_of;
use roost_model::ledger::{Account, Period};
use roost_model::{DocumentKey, Session, Slot, TopicName};

pub const FORMAT: u32 = 2;

/// The keys of a document's body and of its version.
pub fn document(key: DocumentKey) -> [Vec<u8>; 2] {
    [format!("#{}", key.name).into(), format!("#{}-version", key.name).into()]
}

pub const CLUSTER: &[u8] = b"#cluster";
pub const DEPTH: &[u8] = b"#depth";
pub const FLUSH_REPORT: &[u8] = b"#flush";
pub const HOLDERS: &[u8] = b"#holders";
pub const HORIZON: &[u8] = b"#horizon";
pub const LEADER_TERM: &[u8] = b"#leader";
pub const SEQUENCE: &[u8] = b"#sequence";
pub const TABLE: &[u8] = b"#table";
pub const TABLE_VERSION: &[u8] = b"#version";
/// Holds nothing. It is there while some data may be in an earlier format.
pub const REFILING: &[u8] = b"#upgrading";

pub const BATCH_NUMBERS: &[u8] = b"b";
pub const CHANGES: &[u8] = b"c";
pub const MASTER_RECORDS: &[u8] = b"m";
pub const QUEUE_RECORDS: &[u8] = b"q";
/// Followed by a topic's name, it holds nothing and lists the topic.
pub const TOPICS: &[u8] = b"i";

pub fn batch_number(session: Session, shard: u16) -> Vec<u8> {
    [BATCH_NUMBERS, &session.0.to_be_bytes(), &shard.to_be_bytes()].concat()
}

pub fn fence(slot: Slot) -> Vec<u8> {
    [&b"f"[..], &slot.0.to_be_bytes()].concat()
}

pub fn queue_records(shard: u16) -> Vec<u8> {
    [QUEUE_RECORDS, &shard.to_be_bytes()].concat()
}

pub fn master_record(address: &[u8]) -> Vec<u8> {
    [MASTER_RECORDS, address].concat()
}

pub fn master_term(shard: u16) -> Vec<u8> {
    [&b"w"[..], &shard.to_be_bytes()].concat()
}

/// Holds nothing. It orders a shard's records by their `expires_at`.
pub fn dead_at(shard: u16, time_ms: u64, address: &[u8]) -> Vec<u8> {
    [&b"d"[..], &shard.to_be_bytes(), &time_ms.to_be_bytes(), address].concat()
}

/// Holds the address of the replicated key that took this sequence number.
pub fn change(sequence: u64) -> Vec<u8> {
    [CHANGES, &sequence.to_be_bytes()].concat()
}

pub fn sequence_of(address: &[u8]) -> Vec<u8> {
    [b"s", address].concat()
}

/// Holds ten bytes for each slot that has a watermark: the slot, then the watermark.
pub fn progress(task: &str) -> Vec<u8> {
    [b"p", task.as_bytes()].concat()
}

/// The keys of a checkpoint's bytes and of its writer's rank.
pub fn checkpoint(name: &str) -> [Vec<u8>; 2] {
    [b"C", b"R"].map(|tag| [tag, name.as_bytes()].concat())
}

/// Followed by an account's name, it holds nothing and lists the account. A scan of the sums
/// themselves would walk over all their old versions.
pub fn accounts(period: Period) -> Vec<u8> {
    in_period(period, b"aA", &[])
}

pub fn spend(period: Period, name: &[u8]) -> Vec<u8> {
    in_period(period, b"nN", name)
}

pub fn hours(account: &Account) -> Vec<u8> {
    [&b"H"[..], &account.day.to_be_bytes(), name_of(account).as_bytes()].concat()
}

/// The keys of the holds on the newest day, on the one before it, and on the lifetime.
pub fn holds(account: &Account) -> [Vec<u8>; 3] {
    let name = name_of(account);
    [b"l", b"E", b"L"].map(|tag| [tag, name.as_bytes()].concat())
}

fn in_period(period: Period, [of_day, of_lifetime]: &[u8; 2], name: &[u8]) -> Vec<u8> {
    match period {
        Period::Day(day) => [&[*of_day][..], &day.to_be_bytes(), name].concat(),
        Period::Lifetime => [&[*of_lifetime], name].concat(),
    }
}

/// Holds nothing. `marker` is a letter for what was booked, and then the bid.
pub fn booked(shard: u16, marker: &[u8]) -> Vec<u8> {
    [&b"k"[..], &shard.to_be_bytes(), marker].concat()
}

/// Holds nothing. It orders a shard's markers by when they expire.
pub fn booked_until(shard: u16, time_ms: u64, marker: &[u8]) -> Vec<u8> {
    [&b"j"[..], &shard.to_be_bytes(), &time_ms.to_be_bytes(), marker].concat()
}

/// Holds a time before which none of the shard's markers expires.
pub fn swept(shard: u16) -> Vec<u8> {
    [&b"u"[..], &shard.to_be_bytes()].concat()
}

pub fn win(shard: u16, bid: &[u8]) -> Vec<u8> {
    [&b"W"[..], &shard.to_be_bytes(), bid].concat()
}

/// Holds nothing. It orders a shard's wins by when they expire.
pub fn won_until(shard: u16, time_ms: u64, bid: &[u8]) -> Vec<u8> {
    [&b"X"[..], &shard.to_be_bytes(), &time_ms.to_be_bytes(), bid].concat()
}

/// Holds a time before which none of the shard's wins expires.
pub fn wins_swept(shard: u16) -> Vec<u8> {
    [&b"S"[..], &shard.to_be_bytes()].concat()
}

pub fn unbilled(period: Period, account: &Account) -> Vec<u8> {
    in_period(period, b"UV", name_of(account).as_bytes())
}

/// Holds nothing. It is there if any user of the slot was erased.
pub fn has_erased(slot: Slot) -> Vec<u8> {
    [&b"x"[..], &slot.0.to_be_bytes()].concat()
}

/// Holds the time up to which the user is erased.
pub fn erased(slot: Slot, user: &str) -> Vec<u8> {
    [&has_erased(slot)[..], &digest_of(user)].concat()
}

/// Holds the events appended, the events trimmed and the bytes retained, in 8 bytes each.
pub fn topic_size(topic: &TopicName) -> Vec<u8> {
    [b"z", topic.as_str().as_bytes()].concat()
}

/// Holds the bytes that the shard's topics retain.
pub fn log_bytes(shard: u16) -> Vec<u8> {
    [&b"y"[..], &shard.to_be_bytes()].concat()
}

/// Holds the first and the latest version in 8 bytes each, then each part's number and version.
pub fn cursor_versions(id: u64) -> Vec<u8> {
    [&b"v"[..], &id.to_be_bytes()].concat()
}

pub fn cursor_part(id: u64, part: u16) -> Vec<u8> {
    [&b"r"[..], &id.to_be_bytes(), &part.to_be_bytes()].concat()
}

/// The keys of one topic partition.
pub struct Partition(Vec<u8>);

impl Partition {
    pub fn new(topic: &TopicName, slot: Slot) -> Self {
        // No name holds a zero byte, so partitions sort by topic and then by slot.
        Self([topic.as_str().as_bytes(), &[0], &slot.0.to_be_bytes()].concat())
    }

    /// Holds the last offset.
    pub fn head(&self) -> Vec<u8> {
        [&b"h"[..], &self.0].concat()
    }

    /// Holds the last offset that was trimmed.
    pub fn trimmed(&self) -> Vec<u8> {
        [&b"t"[..], &self.0].concat()
    }

    pub fn bundles(&self) -> Vec<u8> {
        [&b"e"[..], &self.0].concat()
    }

    pub fn bundle(&self, last: u64) -> Vec<u8> {
        [&self.bundles()[..], &last.to_be_bytes()].concat()
    }

    /// Holds the event's offset.
    pub fn dedup(&self, dedup_key: &[u8]) -> Vec<u8> {
        [&b"o"[..], &self.0, dedup_key].concat()
    }
}
