//! The embedded backend's folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use roost_backend::{Batch, Leadership, LeaseStatus, Receipt};
use roost_embedded::open_embedded;
use roost_model::wire::AppendResult;
use roost_model::{Layout, Session, Slot};

use crate::data::*;

#[tokio::test]
async fn reopening_keeps_the_data_and_ends_all_sessions() {
    let folder = tempfile::tempdir().unwrap();
    let (entries, appends) =
        ([entry(replicated("k"), 1)], [append("t", claim(0, 1), &[event(Some("id"), 1)])]);
    let backend = open_embedded(folder.path(), &layout()).unwrap();
    fence_all(&*backend).await;
    backend.queue().ship(&batch(1, &entries)).await.unwrap();
    backend.master().put(4, &entries).await.unwrap();
    backend.topics().append(&appends).await.unwrap();
    backend.control().seize(Leadership::default(), 4).await.unwrap();
    backend.control().put_table(4, 0, &table(1)).await.unwrap();
    put(&*backend, 0, &catalog(1)).await.unwrap();
    backend.watermarks().raise("t", &[(Slot(2), 3)]).await.unwrap();
    put(&*backend, 0, &campaign_book(1)).await.unwrap();
    backend.ledger().book(0, &[booking("c", "bid", 100)]).await.unwrap();
    backend.ledger().draw(holder(1, 1, 0), &[draw("c", 0, 300)]).await.unwrap();
    backend.topics().erase(claim(0, 1), &user_in(0, 0), 5).await.unwrap();
    backend.subscriptions().put_cursors(1, 0, 2, &[(3, vec![4])]).await.unwrap();
    backend.roster().join(&report(1, 1)).await.unwrap();
    backend.roster().join(&report(2, 1)).await.unwrap();
    let cluster = backend.cluster().clone();
    drop(backend);

    let backend = open_embedded(folder.path(), &layout()).unwrap();
    assert_eq!(backend.cluster(), &cluster);
    assert_eq!(pending(&*backend).await, entries);
    assert_eq!(backend.queue().depth().await, Ok(1));
    assert_eq!(backend.master().replicated_changes(0, 9).await.unwrap().entries, entries);
    let repeated = done(1, &[AppendResult::Repeat(1)]);
    assert_eq!(backend.topics().append(&appends).await, Ok(vec![repeated]));
    assert_eq!(backend.control().table().await, Ok(Some(table(1))));
    assert_eq!(catalog(1), stored(&*backend).await);
    assert_eq!(backend.watermarks().get("t").await, Ok(vec![(Slot(2), 3)]));
    assert_eq!(backend.subscriptions().cursors(1, 0).await.unwrap().parts, [(3, vec![4])]);
    assert_eq!(campaign_book(1), stored(&*backend).await);
    assert_eq!(backend.ledger().book(0, &[booking("c", "bid", 100)]).await, Ok(vec![false]));
    let half_of_the_rest = backend.ledger().draw(holder(2, 1, 0), &[draw("c", 0, 999)]).await;
    assert_eq!(half_of_the_rest, Ok(vec![grant(300, 0)]));
    let erased = [append("u", claim(0, 1), &[event_of(&user_in(0, 0), 5)])];
    let refused = done(0, &[AppendResult::Repeat(0)]);
    assert_eq!(backend.topics().append(&erased).await, Ok(vec![refused]));
    assert_eq!(backend.control().leadership().await, Ok(Leadership { term: 4, beat: 0 }));
    assert_eq!(backend.roster().renew(&report(1, 2)).await, Ok(LeaseStatus::Revoked));
    assert_eq!(backend.roster().renew(&report(2, 2)).await, Ok(LeaseStatus::Unknown));
    assert_eq!(backend.queue().ship(&batch(2, &[])).await, Ok(Receipt::Gap));
}

#[tokio::test]
async fn more_callers_than_the_channel_holds_are_all_served() {
    let folder = tempfile::tempdir().unwrap();
    let backend = open_embedded(folder.path(), &layout()).unwrap();
    let batches: Vec<_> =
        (0..1000).map(|n| Batch { session: Session(n), number: 1, ..one_key(n) }).collect();
    let receipts = join_all(batches.iter().map(|batch| backend.queue().ship(batch))).await;
    assert!(receipts.into_iter().all(|receipt| receipt == TAKEN));
    assert_eq!(backend.queue().depth().await, Ok(1000));
}

#[test]
fn the_folder_is_private_and_locked_until_the_last_lane_goes() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new/backend");
    let lane = open_embedded(&folder, &layout()).unwrap().lane();
    assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);
    assert_misconfigured(open_embedded(&folder, &layout()), "another roost uses the folder");
    drop(lane);
    assert!(open_embedded(&folder, &layout()).is_ok());
    assert_misconfigured(open_embedded(&folder.join("format"), &layout()), "cannot use");
}

#[test]
fn another_layout_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    drop(open_embedded(folder.path(), &layout()).unwrap());
    let more_slots = Layout { slots: 9, ..layout() };
    let cases = [
        (more_slots, "`cluster.slots` is 9, but the cluster was created with 8"),
        (Layout { queue_shards: 1, ..layout() }, "`cluster.queue_shards` is 1"),
        (Layout { queue_shards: 0, ..layout() }, "at least 1"),
    ];
    for (other, words) in cases {
        assert_misconfigured(open_embedded(folder.path(), &other), words);
    }
}

#[test]
fn a_newer_format_is_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "99\n").unwrap();
    assert_misconfigured(open_embedded(folder.path(), &layout()), "format 99");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
