//! What is stored or sent must stay readable. A failure here calls for a new format byte.

#![allow(clippy::unwrap_used)]

mod samples;
mod topics;

use roost_model::copies::HolderId;
use roost_model::ledger::{Account, Spender, Unpriced};
use roost_model::wire::{Call, Command};
use roost_model::{
    AppState, Area, ClusterInfo, DecodeError, Layout, NodeReport, Slot, Stored, UserId,
};

use crate::samples::{Sample, bytes};

#[test]
fn every_format_keeps_its_bytes() {
    for Sample { name, golden, encoded, recode } in samples::all() {
        assert_eq!(encoded, golden, "{name}");
        assert_eq!(recode(&golden), Ok(golden), "{name}");
    }
}

#[test]
fn a_newer_format_is_refused_with_advice() {
    for Sample { name, mut golden, recode, .. } in samples::all() {
        let known = golden[0];
        golden[0] += 1;
        let error = recode(&golden).unwrap_err();
        let DecodeError::NewerFormat { found, known: told, .. } = error else { panic!("{name}") };
        assert_eq!((found, told), (known + 1, known), "{name}");
        assert!(error.to_string().ends_with("upgrade Roost"));
    }
}

#[test]
fn bytes_that_end_early_or_late_are_damaged() {
    for Sample { name, golden, recode, .. } in samples::all() {
        let longer = [&golden[..], &[0]].concat();
        for input in (0..golden.len()).map(|end| &golden[..end]).chain([&longer[..]]) {
            assert!(matches!(recode(input), Err(DecodeError::Damaged { .. })), "{name} {input:?}");
        }
    }
}

#[test]
fn a_cluster_of_format_1_replicates_every_key_without_a_user() {
    let stored = bytes(&format!("01 0100 0002 #1 #2 'p: {}", "ab".repeat(32)));
    let ClusterInfo { layout, secret } = ClusterInfo::decode(&stored).unwrap();
    let expected = Layout {
        queue_shards: 2,
        user_key_prefixes: vec!["p:".into()],
        replicated_key_prefixes: vec![String::new()],
        ..Layout::default()
    };
    assert_eq!((layout, secret.0), (expected, [0xab; 32]));
}

#[test]
fn a_catalog_of_format_1_has_tasks_that_start_from_the_log() {
    let stored = bytes("01 #3 #1 #1 'T #1 'f #2 'x; #2 #4 00 #0 #0 #0");
    let catalog = roost_streams_model::tasks::Catalog::decode(&stored).unwrap();
    assert_eq!((catalog.tasks[0].life.submitted_ms, catalog.origins.len()), (4, 0));
}

#[test]
fn a_node_of_format_1_reports_no_dead_app() {
    let stored = bytes("01 #9 #1 'n #3 'a:1 #1 #1500 00 #0 00000004 00000005 #6 #7 #8");
    let report = NodeReport::decode(&stored).unwrap();
    assert_eq!((report.unshipped_bytes, report.app), (8, AppState::Up));
}

#[test]
fn a_call_of_any_size_decodes() {
    for size in (10..=22).flat_map(|power| [(1 << power) - 12, (1 << power) - 11]) {
        let commands =
            vec![Command { bytes: vec![b'x'; size], returned_copy: None, attempt: None }];
        let call = Call::Forward { commands, room: 0, holder: HolderId(0) };
        assert!(Call::decode(&call.encode()) == Ok(call), "{size}");
    }
}

/// The hashes are those of the reference XXH3 library.
#[test]
fn users_keep_their_hashes_and_slots() {
    let long = "x".repeat(128);
    let cases = [
        ("a", 0xe6c632b61e964e1f, 31, 879),
        ("ann", 0x482c89484cbd62c8, 200, 8),
        ("3f2b8c1e-9d4a-4e6b-a1c7-5d0e2f7b9a34", 0x442c41d1d3cc0607, 7, 463),
        (long.as_str(), 0x4ca37e83f6cddd17, 23, 615),
    ];
    for (user, hash, of_256, of_1000) in cases {
        let user = UserId::parse(user).unwrap();
        let slot = |slots| Layout { slots, ..Layout::default() }.slot_of(&user).0;
        assert_eq!((user.hash().0, slot(256), slot(1000)), (hash, of_256, of_1000), "{user}");
    }
}

#[test]
fn keys_keep_their_addresses_and_shards() {
    let layout = Layout {
        queue_shards: 3,
        user_key_prefixes: vec!["profile:".into()],
        replicated_key_prefixes: vec!["cat".into()],
        ..Layout::default()
    };
    let cases = [
        ("{ann}:cart", "00c8 482c8948"),
        ("profile:ann:name", "00c8 482c8948"),
        ("catalogue", "ffff 00000000"),
        ("{}:cart", "002d 22ce40c9"),
        ("ann", "00dc 48a15fb5"),
    ];
    for (key, place) in cases {
        assert_eq!(layout.address_of(key.as_bytes()).as_bytes(), bytes(&format!("{place} '{key}")));
    }
    assert_eq!([Area::Slot(Slot(5)), Area::Replicated].map(|area| layout.shard_of(area)), [2, 0]);
}

/// The hashes are those of the users above.
#[test]
fn campaigns_keep_their_shards() {
    for (campaign, hash) in [("a", 0xe6c632b61e964e1f_u64), ("ann", 0x482c89484cbd62c8)] {
        let account =
            Account { day: 1, spender: Spender::Campaign(campaign.into()), currency: "USD".into() };
        for queue_shards in [1, 3, 1000] {
            let shard = account.shard(&Layout { queue_shards, ..Layout::default() });
            assert_eq!(u64::from(shard), hash % u64::from(queue_shards), "{campaign}");
        }
    }
}

#[test]
fn unpriced_counters_keep_their_names_and_places() {
    let names = ["empty", "audit", "macro", "above_bid", "unreadable"];
    assert_eq!(Unpriced::ALL.map(Unpriced::as_str), names);
    assert_eq!(Unpriced::ALL.map(Unpriced::index), [0, 1, 2, 3, 4]);
}
