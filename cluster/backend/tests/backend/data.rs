//! Short ways to make the values that tests send.

use std::fmt::Debug;
use std::sync::Arc;

use roost_backend::{Append, Appended, Backend, BackendError, Batch, Document, Receipt, Result};
use roost_bidder::book::{self, Book};
use roost_model::ledger::{Account, Booking, Charge, Day, Draw, Grant, Holder, Hour, Spender};
use roost_model::wire::AppendResult;
use roost_model::{
    Address, Claim, Entry, Event, Layout, Member, NodeReport, Packed, Place, Record, Session, Slot,
    SystemClock, Table, TopicName, UserId, Version, Versioned,
};
use roost_streams_model::tasks::{Catalog, Life, Submitted};

pub const TAKEN: Result<Receipt> = Ok(Receipt::Taken { fenced: Vec::new(), is_full: false });

/// Slots 0, 3 and 6 and the replicated keys are in shard 0.
pub fn layout() -> Layout {
    Layout {
        slots: 8,
        queue_shards: 3,
        user_key_prefixes: vec!["profile:".into()],
        ..Layout::default()
    }
}

pub fn claim(slot: u16, epoch: u64) -> Claim {
    Claim { slot: Slot(slot), epoch }
}

pub fn user(slot: u16, tag: u32, key: impl AsRef<[u8]>) -> Address {
    Address::new(Some(Place { slot: Slot(slot), tag }), key.as_ref())
}

pub fn replicated(key: impl AsRef<[u8]>) -> Address {
    Address::new(None, key.as_ref())
}

pub fn record(at: Address, version: (u64, u64), expires_at: u64, value: Option<&[u8]>) -> Entry {
    let version = Version { major: version.0, minor: version.1 };
    Entry::new(at, &Record { version, expires_at, flags: 0, stale: false, value })
}

pub fn entry(at: Address, minor: u64) -> Entry {
    record(at, (1, minor), 0, Some(b"value"))
}

pub fn tombstone(at: Address, minor: u64, deleted_at: u64) -> Entry {
    record(at, (1, minor), deleted_at, None)
}

/// Session 1's batch to shard 0, with user keys under epoch 1.
pub fn batch(number: u64, entries: &[Entry]) -> Batch {
    let with_epoch = |entry: &Entry| (entry.clone(), entry.address().place().map_or(0, |_| 1));
    let entries = entries.iter().map(with_epoch).collect();
    Batch { session: Session(1), shard: 0, number, entries }
}

/// A batch of one replicated key, which needs no fence.
pub fn one_key(number: u64) -> Batch {
    batch(number, &[entry(replicated(format!("key-{number}")), 1)])
}

pub async fn fence_all(backend: &dyn Backend) {
    let claims: Vec<_> = (0..layout().slots).map(|slot| claim(slot, 1)).collect();
    assert_eq!(backend.queue().raise_fences(&claims).await, Ok(vec![]));
}

pub async fn pending(backend: &dyn Backend) -> Vec<Entry> {
    backend.queue().scan_shard(0, None, usize::MAX).await.unwrap().entries
}

pub fn report(session: u64, beat: u64) -> NodeReport {
    NodeReport {
        member: Member { session: Session(session), name: "n".into(), address: "a:1".into() },
        beat,
        lease_ms: 1500,
        leaving: false,
        released: vec![claim(1, 2)],
        serving: 0,
        warming: 0,
        keys: 0,
        bytes: 0,
        unshipped_bytes: 0,
        app: Default::default(),
    }
}

pub fn table(version: u64) -> Table {
    Table { version, members: vec![report(1, 1).member], ..Table::empty(layout().slots) }
}

pub fn topic(name: &str) -> TopicName {
    TopicName::parse(name).unwrap()
}

pub fn event(id: Option<&str>, received_ms: u64) -> Event {
    Event { time_ms: -1, ..Event::own("{}".into(), None, id.map(Into::into), received_ms) }
}

pub fn append(name: &str, claim: Claim, events: &[Event]) -> Append {
    Append::new(topic(name), claim, Packed::of(events))
}

pub fn done(head: u64, outcomes: &[AppendResult]) -> Appended {
    Appended::Done { head, outcomes: outcomes.to_vec() }
}

/// The `nth` of a slot's users.
pub fn user_in(slot: u16, nth: usize) -> UserId {
    let users = (0..).map(|n| UserId::parse(&format!("user-{n}")).unwrap());
    users.filter(|user| layout().slot_of(user) == Slot(slot)).nth(nth).unwrap()
}

/// It happened and was received at `at_ms`.
pub fn event_of(user: &UserId, at_ms: u64) -> Event {
    Event { user: Some(user.clone()), time_ms: at_ms as i64, ..event(None, at_ms) }
}

#[track_caller]
pub fn assert_misconfigured<T>(outcome: Result<T>, words: &str) {
    assert_says(outcome.err(), |error| matches!(error, BackendError::Misconfigured(_)), words);
}

#[track_caller]
pub fn assert_unavailable<T>(outcome: Result<T>, words: &str) {
    assert_says(outcome.err(), |error| matches!(error, BackendError::Unavailable(_)), words);
}

#[track_caller]
pub fn assert_full<T>(outcome: Result<T>) {
    assert_says(outcome.err(), |error| matches!(error, BackendError::Full(_)), "OOM");
}

/// Every password in these tests holds "sesame".
#[track_caller]
fn assert_says<E: Debug + ToString>(error: Option<E>, is_kind: fn(&E) -> bool, words: &str) {
    let fits = |text: String| text.contains(words) && !text.contains("sesame");
    let is_right = error.as_ref().is_some_and(|error| is_kind(error) && fits(error.to_string()));
    assert!(is_right, "wanted {words:?}, got {error:?}");
}

pub fn catalog(version: u64) -> Catalog {
    let (name, file, text) = ("Clicks".into(), "é.jsflow".into(), "two\r\nlines".into());
    let life = Life { created_ms: 4, submitted_ms: 5, cutover: None };
    Catalog { version, tasks: vec![Submitted { name, file, text, life }], ..Catalog::default() }
}

pub fn campaign_book(version: u64) -> Book {
    let submitted = book::Submitted { file: "é.json".into(), text: "two\r\nlines".into() };
    Book { version, submitted: Some(submitted), paused: vec!["shoes".into()] }
}

pub const DAY: Day = 20_000;
pub const HOUR_MS: u64 = 3_600_000;

pub fn account(campaign: &str) -> Account {
    Account { day: DAY, spender: Spender::Campaign(campaign.into()), currency: "USD".into() }
}

pub fn campaign_in(shard: u16) -> String {
    let mut names = (0..).map(|n| format!("campaign-{n}"));
    names.find(|name| account(name).shard(&layout()) == shard).unwrap()
}

pub fn booking(campaign: &str, bid: &str, nanos: u64) -> Booking {
    let (bid_nanos, charge) = (nanos, Charge::Priced(nanos));
    let (account, hour) = (account(campaign), Hour::default());
    Booking { account, hour, bid: bid.into(), expires_ms: 1000, bid_nanos, charge }
}

/// Its holds last for an hour.
pub fn holder(id: u64, beat: u64, now_ms: u64) -> Holder {
    Holder { id, beat, now_ms, holds_until_ms: now_ms + HOUR_MS }
}

/// A needed draw on a budget of 1000, with bids of 10.
pub fn draw(campaign: &str, keep: u64, more: u64) -> Draw {
    let account = account(campaign);
    Draw {
        account,
        is_lifetime: false,
        budget: 1000,
        pace: None,
        keep,
        more,
        one_bid: 10,
        is_needed: true,
    }
}

pub fn grant(more: u64, excess: u64) -> Grant {
    Grant { more, excess, is_recalled: false }
}

pub async fn put<T: Versioned>(backend: &dyn Backend, replaces: u64, value: &T) -> Result<bool> {
    backend.documents().put(T::KEY, replaces, value.version(), value.encode()).await
}

pub async fn stored<T: Versioned>(backend: &dyn Backend) -> T {
    let document = Document::<T>::new(backend.lane(), Arc::new(SystemClock));
    T::clone(&document.read().await.unwrap())
}
