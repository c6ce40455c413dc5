//! Moving keys after an upgrade or a change of prefixes loses nothing, wherever it is cut short.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use roost_backend::{Backend, BackendError, Batch, check_filing, refile_keys};
use roost_embedded::open_embedded;
use roost_model::{Address, Entry, Layout, Record, Session, Span, UserHash, Version};
use roost_redis::open_redis;

use crate::data::{TAKEN, layout, record};
use crate::servers::{Server, options};

const KEYS: usize = 12;
const EXPIRY: u64 = 4_102_444_800_000;
/// A replicated key's version is a time in microseconds, which is above every epoch.
const CLOCK: u64 = 1_800_000_000_000_000;

/// Each key's live records: their addresses, values and expiries.
type Live = BTreeMap<Vec<u8>, Vec<(Address, Vec<u8>, u64)>>;

async fn live(backend: &dyn Backend) -> Live {
    let mut found = Live::new();
    for area in layout().all_areas() {
        for entry in backend.master().scan(Span::Area(area), None, 1000).await.unwrap().entries {
            let (address, Record { value, expires_at, .. }) = (entry.address(), entry.record());
            if let Some(value) = value {
                let records = found.entry(address.key().into()).or_default();
                records.push((address.clone(), value.into(), expires_at));
            }
        }
    }
    found
}

/// Gives up at the `waits`th wait for the backend, and says whether it did.
async fn is_cut_short(backend: &dyn Backend, mut waits: usize) -> bool {
    let mut refiling = pin!(refile_keys(backend));
    poll_fn(|context| match refiling.as_mut().poll(context) {
        Poll::Pending if waits > 0 => {
            waits -= 1;
            Poll::Pending
        }
        polled => Poll::Ready(polled.map(Result::unwrap).is_pending()),
    })
    .await
}

fn prefixes(user: &[&str], replicated: &[&str], cache: &[&str]) -> Layout {
    let [user_key_prefixes, replicated_key_prefixes, cache_key_prefixes] =
        [user, replicated, cache].map(|list| list.iter().map(|&it| it.into()).collect());
    Layout { user_key_prefixes, replicated_key_prefixes, cache_key_prefixes, ..layout() }
}

fn each(name: &str, minor: u64, value: Option<&str>) -> Vec<Entry> {
    let at = |number| Address::new(None, format!("{name}:{number}").as_bytes());
    let entry = |number| record(at(number), (CLOCK, minor), EXPIRY, value.map(str::as_bytes));
    (0..KEYS).map(entry).collect()
}

/// Stores replicated keys, some of which have changed or gone since the last flush.
async fn store_replicated(backend: &dyn Backend) {
    let flushed = ["flushed", "changed", "deleted"].map(|name| each(name, 1, Some("old")));
    backend.master().put(0, &flushed.concat()).await.unwrap();
    let queued =
        [each("changed", 2, Some("new")), each("queued", 2, Some("new")), each("deleted", 2, None)];
    let entries = queued.concat().into_iter().map(|entry| (entry, 0)).collect();
    let batch = Batch { session: Session(1), shard: 0, number: 1, entries };
    assert_eq!(backend.queue().ship(&batch).await, TAKEN);
}

fn expected(layout: &Layout) -> Live {
    let names = [("flushed", "old"), ("changed", "new"), ("queued", "new")];
    let keys = names.into_iter().flat_map(|(name, value)| {
        (0..KEYS).map(move |number| (Vec::from(format!("{name}:{number}")), Vec::from(value)))
    });
    keys.map(|(key, value)| (key.clone(), vec![(layout.address_of(&key), value, EXPIRY)])).collect()
}

/// Moves the keys there and back. Each try goes further than the last, and some change their mind.
async fn check_moves(open: impl AsyncFn(&Layout) -> Arc<dyn Backend>, step: usize) {
    let (all, plain) = (prefixes(&[], &[""], &[]), prefixes(&[], &[], &[]));
    let mixed = prefixes(&["changed:"], &["queued:"], &[]);
    store_replicated(&*open(&all).await).await;
    for (wanted, other) in [(&plain, &mixed), (&mixed, &all), (&all, &plain), (&plain, &all)] {
        for tries in 0.. {
            let layout = if tries % 3 == 2 { other } else { wanted };
            let backend = open(layout).await;
            if !is_cut_short(&*backend, 1 + tries * step).await && layout == wanted {
                assert!(tries > 2, "it was hardly interrupted");
                assert_eq!(live(&*backend).await, expected(wanted));
                break;
            }
        }
    }
    let backend = open(&prefixes(&[], &[], &["queued:"])).await;
    refile_keys(&*backend).await.unwrap();
    let mut stored = expected(&plain);
    stored.retain(|key, _| !key.starts_with(b"queued:"));
    assert_eq!(live(&*backend).await, stored, "cache keys leave the backend");
}

#[tokio::test]
async fn keys_follow_the_prefixes_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    check_moves(async |layout| open_embedded(folder.path(), layout).unwrap(), 4).await;
}

#[tokio::test]
async fn keys_follow_the_prefixes_on_redis() {
    let server = Server::start("").await;
    check_moves(async |layout| open_redis(&options(&server.url()), layout).await.unwrap(), 1).await;
}

#[tokio::test]
async fn processes_may_move_keys_together_and_one_with_other_prefixes_learns_of_it() {
    let server = Server::start("").await;
    let open = async |layout| open_redis(&options(&server.url()), &layout).await.unwrap();
    let (old, plain) = (open(prefixes(&[], &[""], &[])).await, prefixes(&[], &[], &[]));
    store_replicated(&*old).await;
    assert_eq!(check_filing(&*old).await, Ok(()));
    let (one, two) = (open(plain.clone()).await, open(plain.clone()).await);
    assert_eq!(tokio::join!(refile_keys(&*one), refile_keys(&*two)), (Ok(()), Ok(())));
    assert_eq!(live(&*one).await, expected(&plain));
    let BackendError::Refiled(change) = old.broken().await else { panic!("another fault") };
    assert_eq!(change, r#"`cluster.replicated_key_prefixes` is [""], but the cluster has []"#);
    assert_eq!(old.master().put(0, &each("late", 1, None)).await, Err(BackendError::Deposed));
}

#[tokio::test]
async fn a_key_that_format_1_filed_by_a_foreign_id_ends_with_its_user() {
    let key_of = |user| Vec::from(format!("{{idp:{user}}}:cart"));
    let as_in_format_1 = |user| {
        let place = layout().place(UserHash::of(format!("idp:{user}").as_bytes()));
        let version = Version { major: 5, minor: user as u64 };
        let record = Record { version, expires_at: 0, flags: 0, stale: false, value: Some(b"x") };
        Entry::new(Address::new(Some(place), &key_of(user)), &record)
    };
    let folder = tempfile::tempdir().unwrap();
    let backend = open_embedded(folder.path(), &layout()).unwrap();
    backend.master().put(0, &Vec::from_iter((0..KEYS).map(as_in_format_1))).await.unwrap();
    drop(backend);
    std::fs::write(folder.path().join("format"), "1\n").unwrap();

    for waits in 1.. {
        let backend = open_embedded(folder.path(), &layout()).unwrap();
        let (was_cut_short, live) = (is_cut_short(&*backend, waits).await, live(&*backend).await);
        assert_eq!(live.len(), KEYS, "after {waits} waits");
        if !was_cut_short {
            assert!(waits > 3, "it was hardly interrupted");
            assert!(
                live.iter().all(|(key, at)| at.len() == 1 && at[0].0 == layout().address_of(key))
            );
            return;
        }
    }
}
