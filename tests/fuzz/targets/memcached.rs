//! A connection's bytes give the same requests however they are split, and those run on a store.
#![no_main]

use std::cell::LazyCell;

use roost_model::{Claim, Layout, Slot};
use roost_store::protocol::{KeyOp, Parsed, Protocol, ReplyFormat, Request};
use roost_store::{Counters, Store, StoreOptions};

const START_MS: u64 = 1_700_000_000_000;
const CLAIM: Claim = Claim { slot: Slot(0), epoch: 1 };

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let requests = requests_in(input, input.len());
    assert_eq!(requests, requests_in(input, 1 + input.len() % 7));
    // Making one takes longer than all the rest.
    let (store, mut now_ms) = (LazyCell::new(warm_store), START_MS);
    for request in requests {
        // Time passes, so that items expire.
        now_ms += 400;
        match request {
            Request::Key(op) => execute(&store, &op, now_ms),
            Request::Retrieve(keys) => keys.ops().for_each(|op| execute(&store, &op, now_ms)),
            _ => {}
        }
    }
    if let Some(store) = LazyCell::get(&store) {
        check_shipping(store, now_ms);
    }
});

/// Parses as a connection does whose reads each give `read_bytes`.
fn requests_in(input: &[u8], read_bytes: usize) -> Vec<Request<'_>> {
    let (mut requests, mut start, mut wanted) = (Vec::new(), 0, 1);
    while start + wanted <= input.len() {
        let arrived = &input[start..input.len().min((start + wanted).next_multiple_of(read_bytes))];
        match Protocol::of(input).parse(arrived) {
            Parsed::Incomplete { needed } => {
                assert!(needed > arrived.len());
                wanted = needed;
            }
            Parsed::Request { request, used } => {
                assert!((1..=arrived.len()).contains(&used));
                let skipped = match request {
                    Request::Invalid { skip, .. } => skip,
                    Request::Fatal { .. } | Request::Quit(_) => input.len(),
                    _ => 0,
                };
                (start, wanted) = (start + used + skipped, 1);
                requests.push(request);
            }
        }
    }
    requests
}

fn warm_store() -> Store {
    let store = Store::new(StoreOptions {
        layout: Layout { slots: 1, ..Layout::default() },
        node_id: 1,
        // The first `cas` token is then 1, which the fuzzer can guess.
        seed: 0,
        hash_seed: 0,
        max_unshipped_bytes: usize::MAX,
        memory_cap: None,
    });
    store.open_slot(CLAIM, &[], false);
    store.finish_warming(CLAIM);
    store
}

fn execute(store: &Store, op: &KeyOp<'_>, now_ms: u64) {
    let mut reply = Vec::new();
    let position = store.locate(op.key());
    let done = store.execute(op, position, now_ms, &Counters::default(), &mut reply, usize::MAX);
    let done = done.expect("a warm store without a cap blocks nothing");
    assert!(op.is_write() || !done.wrote, "a read has written");
    assert!(reply.is_empty() || !op.is_noreply() && is_whole(&reply, op.reply_format()));
}

fn is_whole(reply: &[u8], format: ReplyFormat) -> bool {
    match format {
        ReplyFormat::Text => reply.ends_with(b"\r\n"),
        ReplyFormat::Binary(_) => reply[8..12] == (reply.len() as u32 - 24).to_be_bytes(),
    }
}

/// The queue gets for each key what a reader finds under it.
fn check_shipping(store: &Store, now_ms: u64) {
    let mut generation = store.take_dirty(0);
    for (entry, _) in store.next_entries(&mut generation, usize::MAX, usize::MAX) {
        let (address, record) = (entry.address(), entry.record());
        let is_live = record.expires_at == 0 || record.expires_at > now_ms;
        let place = address.place().expect("no key is replicated");
        let found = store.read(address.key(), place, now_ms, |it| Some(it?.value.to_vec()));
        assert_eq!(found, Ok(record.value.filter(|_| is_live).map(Vec::from)));
    }
    store.finish(generation);
}
