use roost_backend::{Append, Appended, Backend, PAGE_BYTES, ReadRequest, Size, TRIM_EVENTS, Trim};
use roost_model::wire::AppendResult::{Appended as New, Repeat};
use roost_model::{Event, Slot, UserId};

use crate::data::*;

async fn publish(backend: &dyn Backend, events: &[Event]) -> Appended {
    fence_all(backend).await;
    backend.topics().append(&[append("t", claim(1, 1), events)]).await.unwrap().remove(0)
}

async fn offsets(backend: &dyn Backend, after: u64, limit: usize) -> Vec<u64> {
    let events = backend.topics().read(&topic("t"), Slot(1), after, limit).await.unwrap();
    events.into_iter().map(|(offset, _)| offset).collect()
}

async fn trim(backend: &dyn Backend, trim: Trim) -> u64 {
    backend.topics().trim(&topic("t"), Slot(1), trim).await.unwrap()
}

async fn size(backend: &dyn Backend) -> Size {
    backend.topics().sizes().await.unwrap()[&topic("t")]
}

fn want(slot: u16, after: u64, limit: usize) -> ReadRequest {
    ReadRequest { slot: Slot(slot), after, limit }
}

pub async fn events_are_appended_once(backend: &dyn Backend) {
    let named = event(Some("é \n"), 1);
    let attributes = [("k".into(), "v".into())].into();
    let nameless = Event::from_message(b"\xff\0", attributes, "", 1).unwrap();
    let anns = Event { user: UserId::parse("ann"), ..named.clone() };
    let events = [named.clone(), nameless.clone(), named.clone(), anns.clone()];
    assert_eq!(publish(backend, &events).await, done(3, &[New(1), New(2), Repeat(1), New(3)]));
    let again = done(4, &[Repeat(1), New(4), Repeat(1), Repeat(3)]);
    assert_eq!(publish(backend, &events).await, again);
    let all = vec![(1, named), (2, nameless.clone()), (3, anns), (4, nameless)];
    assert_eq!(backend.topics().read(&topic("t"), Slot(1), 0, 9).await, Ok(all));
    assert_eq!(offsets(backend, 1, 2).await, [2, 3]);
    for (after, limit) in [(4, 9), (u64::MAX, 9), (0, 0)] {
        assert!(offsets(backend, after, limit).await.is_empty());
    }
}

pub async fn appends_are_fenced_and_answered_in_order(backend: &dyn Backend) {
    backend.queue().raise_fences(&[claim(0, 2), claim(1, 2), claim(3, 2)]).await.unwrap();
    let one = [event(Some("id"), 1)];
    let cases = [
        (append("a-b", claim(1, 2), &one), done(1, &[New(1)])),
        (append("old", claim(0, 1), &one), Appended::Fenced),
        (append("a", claim(3, 2), &one), done(1, &[New(1)])),
        (append("ahead", claim(1, 3), &one), Appended::Fenced),
        (append("a", claim(1, 2), &one), done(1, &[New(1)])),
        (append("a", claim(3, 2), &one), done(1, &[Repeat(1)])),
        (append("empty", claim(0, 2), &[]), done(0, &[])),
    ];
    let (appends, answers): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(backend.topics().append(&appends).await, Ok(answers));
    let sizes = backend.topics().sizes().await.unwrap();
    let counts = Vec::from_iter(sizes.iter().map(|(topic, size)| (topic.as_str(), size.appended)));
    assert_eq!(counts, [("a", 2), ("a-b", 1)]);
    let names = ["a-b", "none", "a"].map(topic);
    assert_eq!(backend.topics().appended(&names).await, Ok(vec![1, 0, 2]));
}

pub async fn trimming_keeps_the_offsets(backend: &dyn Backend) {
    let events = [event(Some("a"), 1), event(None, 2), event(Some("b"), 5), event(Some("c"), 1)];
    assert_eq!(trim(backend, Trim::before(9)).await, 0);
    publish(backend, &events).await;
    assert_eq!(trim(backend, Trim { received_before_ms: 5, through: 1 }).await, 1);
    assert_eq!(trim(backend, Trim::before(5)).await, 1);
    assert_eq!(offsets(backend, 0, 9).await, [3, 4]);
    assert_eq!(publish(backend, &events).await, done(6, &[New(5), New(6), Repeat(3), Repeat(4)]));
    assert_eq!(trim(backend, Trim::through(u64::MAX)).await, 4);
    assert_eq!(size(backend).await, Size { appended: 6, trimmed: 6, bytes: 0 });
    assert_eq!(backend.topics().tails(&topic("t")).await, Ok(vec![0, 6, 0, 0, 0, 0, 0, 0]));
    assert_eq!(publish(backend, &events[2..3]).await, done(7, &[New(7)]));
}

pub async fn a_bundle_is_trimmed_whole_and_a_call_trims_only_so_many(backend: &dyn Backend) {
    publish(backend, &vec![event(None, 1); 1000]).await;
    assert_eq!(trim(backend, Trim::through(127)).await, 0);
    assert_eq!(trim(backend, Trim::through(130)).await, 128);
    assert_eq!(trim(backend, Trim::before(2)).await, TRIM_EVENTS);
    assert_eq!(backend.topics().trim_all(&topic("t"), Slot(1), Trim::before(2)).await, Ok(360));
}

pub async fn long_partitions_come_in_pages(backend: &dyn Backend) {
    publish(backend, &vec![event(None, 1); 200]).await;
    publish(backend, &vec![Event { json: "x".repeat(PAGE_BYTES / 16), ..event(None, 1) }; 20])
        .await;
    assert_eq!(offsets(backend, 10, 150).await, Vec::from_iter(11..=160));
    assert_eq!(offsets(backend, 200, usize::MAX).await, Vec::from_iter(201..=216));
    let pages = backend.topics().pages(&topic("t"), &[want(1, 200, 99), want(1, 3, 1)]).await;
    assert_eq!(Vec::from_iter(pages.unwrap().iter().map(|it| it.through)), [216, 3]);
}

pub async fn a_stretch_tells_trimmed_offsets_from_hidden_ones(backend: &dyn Backend) {
    let (ann, topics) = (user_in(1, 0), backend.topics());
    publish(backend, &[event(None, 1), event(None, 2), event_of(&ann, 3), event(None, 3)]).await;
    trim(backend, Trim::through(1)).await;
    topics.erase(claim(1, 1), &ann, 3).await.unwrap();
    let wants = [want(1, 0, 2), want(2, 0, 9), want(1, 3, 9), want(1, 4, 9)];
    let pages = topics.pages(&topic("t"), &wants).await.unwrap().into_iter();
    let seen =
        pages.map(|it| (it.trimmed, it.through, Vec::from_iter(it.events.iter().map(|e| e.0))));
    let expected = [(1, 3, vec![2]), (0, 0, vec![]), (1, 4, vec![4]), (1, 4, vec![])];
    assert_eq!(Vec::from_iter(seen), expected);
}

pub async fn outlines_add_up_to_the_size(backend: &dyn Backend) {
    publish(backend, &[1, 1, 2, 5, 5, 5].map(|received_ms| event(None, received_ms))).await;
    let wants =
        [vec![want(0, 0, 9); 40], vec![want(1, 0, 9), want(1, 1, 1), want(1, 3, 9)]].concat();
    let outlines = backend.topics().outlines(&topic("t"), &wants).await.unwrap();
    let seen =
        outlines.iter().map(|own| Vec::from_iter(own.iter().map(|it| (it.last, it.received_ms))));
    let expected = [vec![], vec![(2, 1), (3, 2), (6, 5)], vec![(2, 1)], vec![(6, 5)]];
    assert_eq!(Vec::from_iter(seen.skip(39)), expected);
    assert_eq!(size(backend).await.bytes, outlines[40].iter().map(|it| it.bytes).sum::<u64>());
}

pub async fn a_capped_append_is_refused_until_there_is_room(backend: &dyn Backend) {
    let capped =
        |name| Append { shard_cap_bytes: Some(1), ..append(name, claim(1, 1), &[event(None, 1)]) };
    let (topics, taken) = (backend.topics(), |offset| done(offset, &[New(offset)]));
    fence_all(backend).await;
    assert_eq!(topics.append(&[capped("t"), capped("t")]).await, Ok(vec![taken(1), taken(2)]));
    let exempt = Append { shard_cap_bytes: None, ..capped("t") };
    assert_eq!(topics.append(&[capped("u"), exempt]).await, Ok(vec![Appended::Full, taken(3)]));
    trim(backend, Trim::through(3)).await;
    assert_eq!(topics.append(&[capped("u")]).await, Ok(vec![taken(1)]));
}

pub async fn heads_are_each_slots_last_offset(backend: &dyn Backend) {
    let (topics, events) = (backend.topics(), [event(None, 1), event(None, 1), event(None, 1)]);
    assert_eq!(topics.heads(&topic("t")).await, Ok(vec![0; 8]));
    backend.queue().raise_fences(&[0, 3, 5, 7].map(|slot| claim(slot, 1))).await.unwrap();
    let appends = [("t", 3, 2), ("t", 5, 1), ("t", 7, 3), ("t", 3, 2), ("t.1", 0, 1)]
        .map(|(name, slot, count)| append(name, claim(slot, 1), &events[..count]));
    topics.append(&appends).await.unwrap();
    assert_eq!(topics.trim(&topic("t"), Slot(7), Trim::before(9)).await, Ok(3));
    assert_eq!(topics.heads(&topic("t")).await, Ok(vec![0, 0, 0, 4, 0, 1, 0, 3]));
    assert_eq!(topics.heads(&topic("t.1")).await, Ok(vec![1, 0, 0, 0, 0, 0, 0, 0]));
    assert_eq!(size(backend).await.retained(), 5);
}
