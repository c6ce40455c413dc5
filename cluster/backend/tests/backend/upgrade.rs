//! An upgrade that is cut short, at any point, loses nothing.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use roost_backend::{Backend, finish_upgrade};
use roost_embedded::open_embedded;
use roost_model::{Address, Entry, Record, Span, UserHash, Version};

use crate::data::layout;

const USERS: usize = 30;

fn key_of(user: usize) -> Vec<u8> {
    format!("{{idp:{user}}}:cart").into()
}

/// Filed by the id as the key spells it.
fn as_in_format_1(user: usize) -> Entry {
    let place = layout().place(UserHash::of(format!("idp:{user}").as_bytes()));
    let version = Version { major: 5, minor: user as u64 };
    let record = Record { version, expires_at: 0, flags: 0, stale: false, value: Some(b"x") };
    Entry::new(Address::new(Some(place), &key_of(user)), &record)
}

/// The addresses of each key that hold a value.
async fn live(backend: &dyn Backend) -> BTreeMap<Vec<u8>, Vec<Address>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for area in layout().all_areas() {
        for entry in backend.master().scan(Span::Area(area), None, 1000).await.unwrap().entries {
            let addresses = found.entry(entry.address().key().to_vec()).or_default();
            addresses.extend(entry.record().value.map(|_| entry.address().clone()));
        }
    }
    found
}

#[tokio::test]
async fn every_key_survives_each_interruption_and_ends_with_its_user() {
    let folder = tempfile::tempdir().unwrap();
    let backend = open_embedded(folder.path(), &layout()).unwrap();
    backend.master().put(0, &Vec::from_iter((0..USERS).map(as_in_format_1))).await.unwrap();
    drop(backend);
    std::fs::write(folder.path().join("format"), "1\n").unwrap();

    for waits in 1.. {
        let backend = open_embedded(folder.path(), &layout()).unwrap();
        let (mut upgrade, mut left) = (pin!(finish_upgrade(&*backend)), waits);
        let cut_short = poll_fn(|context| match upgrade.as_mut().poll(context) {
            Poll::Pending if left > 0 => {
                left -= 1;
                Poll::Pending
            }
            polled => Poll::Ready(polled.map(Result::unwrap).is_pending()),
        });
        let (was_cut_short, live) = (cut_short.await, live(&*backend).await);
        assert!((0..USERS).all(|user| !live[&key_of(user)].is_empty()), "after {waits} waits");
        if !was_cut_short {
            assert!(waits > 3, "it was hardly interrupted");
            assert!(live.iter().all(|(key, at)| *at == [layout().address_of(key)]));
            return;
        }
    }
}
