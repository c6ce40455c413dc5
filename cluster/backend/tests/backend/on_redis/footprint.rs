//! What keys, the ledger, topics and erasures store in Redis, and how many commands they take.

use std::collections::BTreeMap;

use roost_model::ledger::{Booking, Charge, Holder, Holds, Period, Unpriced};
use roost_model::{Entry, Slot, Span, Stored, UserId};

use crate::data::*;
use crate::servers::*;

/// How often `work` makes the server run each command.
async fn commands<T>(server: &Server, work: impl Future<Output = T>) -> BTreeMap<String, u64> {
    server.run("CONFIG RESETSTAT");
    work.await;
    let counted = |line: &str| {
        let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
        Some((name.to_owned(), rest.split(',').next()?.parse().ok()?))
    };
    server.ask::<String>("INFO commandstats").lines().filter_map(counted).collect()
}

#[tokio::test]
async fn a_small_record_is_kept_in_its_cell_and_a_large_one_under_its_address() {
    let (server, backend) = start_backend().await;
    let address = user(3, (2 << 19) + 1, "key");
    let (small, large) = (entry(address.clone(), 1), record(address, (1, 2), 0, Some(&[0; 999])));
    let stored = || server.ask::<Vec<Vec<u8>>>("HGETALL roost:{q0}:pending");
    let first_bit = || server.ask::<i64>("BITPOS roost:{q0}:map 1");
    fence_all(&*backend).await;

    backend.queue().ship(&batch(1, std::slice::from_ref(&small))).await.unwrap();
    // The third bucket of the shard's second slot.
    let cell: u32 = 8 * (8192 + 2) + 4;
    let entries = [&[9], small.address().as_bytes(), &[0, 44], small.encoded()].concat();
    assert_eq!((stored(), first_bit()), (vec![cell.to_be_bytes().into(), entries], cell.into()));

    backend.queue().ship(&batch(2, std::slice::from_ref(&large))).await.unwrap();
    let field = large.address().as_bytes().to_vec();
    assert_eq!((stored(), first_bit()), (vec![field.clone(), large.encoded().into()], -1));
    assert_eq!(server.ask::<Vec<Vec<u8>>>("ZRANGE roost:{q0}:pending:index 0 -1"), [field]);
}

#[tokio::test]
async fn users_of_several_keys_need_no_index_and_load_without_their_slot() {
    let (server, backend) = start_backend().await;
    let of_user = |tag: u32| {
        let key = move |nth| user(0, tag, format!("{{{tag:030}}}:item:{nth}"));
        (0..10).map(move |nth| record(key(nth), (1, 1), 0, Some(&[0; 100])))
    };
    let entries = Vec::from_iter((0..300).flat_map(|nth| of_user(nth << 23)));
    fence_all(&*backend).await;
    backend.queue().ship(&batch(1, &entries)).await.unwrap();
    let mut from = None;
    while let Some(next) = backend.flush(1, 0, from.as_ref(), 999).await.unwrap().next {
        from = Some(next);
    }
    assert_eq!(server.ask::<u64>("EXISTS roost:{q0}:pending roost:{m0}:slot:0:index"), 0);

    server.run("CONFIG RESETSTAT");
    let wanted: Vec<Entry> = of_user(7 << 23).collect();
    let span = Span::User(wanted[0].address().place().unwrap());
    assert_eq!(backend.master().scan(span, None, 99).await.unwrap().entries, wanted);
    let sent = server.ask::<redis::InfoDict>("INFO stats").get::<usize>("total_net_output_bytes");
    assert!(sent.unwrap() < 10 * wanted.iter().map(Entry::size).sum::<usize>(), "{sent:?}");
}

#[tokio::test]
async fn the_ledger_keeps_its_layout_and_drops_lapsed_holders() {
    let (server, backend) = start_backend().await;
    let (ledger, campaign) = (backend.ledger(), campaign_in(1));
    let doubtful =
        Booking { charge: Charge::Unpriced(Unpriced::AboveBid), ..booking(&campaign, "2", 7) };
    ledger.book(0, &[booking(&campaign, "1", 5), doubtful]).await.unwrap();
    let counters = [("nanos", 5), ("impressions", 1), ("doubtful", 7), ("above_bid", 1)]
        .map(|(counter, value)| (format!("{counter}:USD:{campaign}"), value));
    let stored: BTreeMap<String, u64> = server.ask("HGETALL roost:{m1}:spend:lifetime");
    assert_eq!(stored, counters.clone().into());
    for (field, value) in counters {
        assert_eq!(server.ask::<u64>(&format!("HGET roost:{{m1}}:spend:20000 {field}")), value);
    }
    let booked: Vec<String> = server.ask("ZRANGE roost:{m1}:booked 0 -1 WITHSCORES");
    assert_eq!(booked, ["d2", "1000", "p1", "1000", "u2", "1000"]);

    let win = Booking { charge: Charge::Won, ..booking(&campaign, "3", 9) };
    let stored = |key: &str| server.ask::<Vec<String>>(&format!("HGETALL roost:{{m1}}:{key}"));
    ledger.book(0, &[win]).await.unwrap();
    assert_eq!(stored("wins"), ["3".into(), format!("9 20000:USD:{campaign}")]);
    assert_eq!(
        stored("unbilled"),
        ["20000", "lifetime"].map(|it| [format!("{it}:USD:{campaign}"), "1 9".into()]).concat()
    );
    ledger.book(0, &[booking(&campaign, "3", 0)]).await.unwrap();
    let left = "EXISTS roost:{m1}:wins roost:{m1}:wins:index roost:{m1}:unbilled";
    assert_eq!(server.ask::<u64>(left), 0);

    let lapsing = Holder { holds_until_ms: 5, ..holder(1, 1, 3) };
    ledger.draw(lapsing, &[draw(&campaign, 0, 20)]).await.unwrap();
    ledger.draw(holder(u64::MAX, 1, 4), &[draw(&campaign, 965, 20)]).await.unwrap();
    ledger.draw(holder(3, 1, 6), &[draw(&campaign, 0, 0)]).await.unwrap();
    let holds = Holds { day: DAY, opened_ms: 3, short_until_ms: 5004, held: vec![(u64::MAX, 965)] };
    let stored: Vec<u8> = server.ask(&format!("HGET roost:{{m1}}:holds USD:{campaign}"));
    assert_eq!(Holds::decode(&stored), Ok(holds));
    for shard in 0..3 {
        assert_eq!(server.ask::<u64>(&format!("HLEN roost:{{m{shard}}}:holders")), 2);
    }
}

#[tokio::test]
async fn a_marker_holds_a_digest_and_a_time() {
    let server = Server::start("").await;
    let (backend, user) = (server.open().await, UserId::parse("abc").unwrap());
    let Slot(slot) = layout().slot_of(&user);
    fence_all(&*backend).await;
    backend.topics().erase(claim(slot, 1), &user, 9).await.unwrap();
    let stored: Vec<Vec<u8>> = server.ask(&format!("HGETALL roost:{{q{}}}:erased", slot % 3));
    // The start of BLAKE3's hash of "abc".
    let digest = 0x6437b3ac38465133ffb63b75273a8db5_u128.to_be_bytes();
    assert_eq!(stored, [&[&slot.to_be_bytes()[..], &digest].concat()[..], b"9"]);
}

#[tokio::test]
async fn markers_are_looked_up_in_one_batch_and_only_where_there_are_any() {
    let (server, backend) = start_backend().await;
    let (topics, name) = (backend.topics(), topic("t"));
    let events = Vec::from_iter((0..50).map(|nth| event_of(&user_in(1, nth), 9)));
    let appends = [append("t", claim(1, 1), &events)];
    fence_all(&*backend).await;
    for lookups in [0, 1] {
        let appending = commands(&server, topics.append(&appends)).await;
        let reading = commands(&server, topics.read(&name, Slot(1), 0, 999)).await;
        for counts in [appending, reading] {
            assert_eq!(counts.get("hmget").copied().unwrap_or(0), lookups, "{counts:?}");
        }
        topics.erase(claim(1, 1), &user_in(1, 0), 5).await.unwrap();
    }
}

#[tokio::test]
async fn a_partition_keeps_its_layout() {
    let server = Server::start("").await;
    let (backend, events) = (server.open().await, [event(Some("a"), 7), event(None, 7)]);
    fence_all(&*backend).await;
    backend.topics().append(&[append("t", claim(0, 1), &events)]).await.unwrap();
    let [named, nameless] = events.map(|event| event.encode());
    let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
    let header = b"\x01\0\0\0\0\0\0\0\x07\0\x02\x01";
    let first = [&b"\0\x04\0\0 a"[..], &length(&named), &named].concat();
    let second = [&b"\0\0"[..], &length(&nameless), &nameless].concat();
    let bundle = [&header[..], &first, &second];
    type StreamEntry = (String, (String, Vec<u8>));
    let stored: Vec<(StreamEntry,)> = server.ask("XRANGE roost:{q0}:topic:t:0 - +");
    assert_eq!(stored, [(("2-0".into(), ("b".into(), bundle.concat())),)]);
    let once: Vec<Vec<u8>> = server.ask("HGETALL roost:{q0}:topic:t:once");
    assert_eq!(once, [&b"\0\0 a"[..], b"2"]);
    assert_eq!(server.ask::<Vec<u8>>("GET roost:{q0}:topic:t:heads"), 2u64.to_be_bytes());
}

#[tokio::test]
async fn the_ledger_takes_few_commands_however_much_a_call_holds() {
    let (server, backend) = start_backend().await;
    let bookings = Vec::from_iter((0..300).map(|n| booking("c", &n.to_string(), 1)));
    let draws = Vec::from_iter((0..300).map(|n| draw(&n.to_string(), 0, 1)));
    let booking = commands(&server, backend.ledger().book(0, &bookings)).await;
    assert_eq!(booking["hincrby"], 4);
    let drawing = commands(&server, backend.ledger().draw(holder(1, 1, 0), &draws)).await;
    for (counts, most) in [(booking, 19), (drawing, 3 * 12)] {
        assert!(counts.values().sum::<u64>() <= most, "{counts:?}");
    }
}

#[tokio::test]
async fn a_missing_right_is_not_taken_for_an_overflow() {
    let server = Server::start("user few on >sesame ~* +@all -hincrby").await;
    let limited = open(&options(&format!("redis://few:sesame@{}", server.address()))).await;
    let (bookings, backend) = ([booking("c", "1", 5)], server.open().await);
    assert_misconfigured(limited.ledger().book(0, &bookings).await, "command");
    assert_eq!(backend.ledger().book(0, &bookings).await, Ok(vec![true]));
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await.unwrap()[0].nanos, 5);
}
