use roost_backend::{Append, Appended, Backend, PAGE_BYTES, Trim};
use roost_model::wire::AppendResult;
use roost_model::{Event, Slot, UserId};

use crate::data::*;

async fn start(backend: &dyn Backend) -> (UserId, UserId) {
    fence_all(backend).await;
    (user_in(1, 0), user_in(1, 1))
}

async fn fresh(backend: &dyn Backend, append: Append) -> Vec<bool> {
    match backend.topics().append(&[append]).await.unwrap().remove(0) {
        Appended::Done { outcomes, .. } => {
            outcomes.iter().map(|it| matches!(it, AppendResult::Appended(_))).collect()
        }
        refused => panic!("{refused:?}"),
    }
}

async fn publish(backend: &dyn Backend, name: &str, events: &[Event]) -> Vec<bool> {
    fresh(backend, append(name, claim(1, 1), events)).await
}

async fn erase(backend: &dyn Backend, user: &UserId, at_ms: u64) {
    assert_eq!(backend.topics().erase(claim(1, 1), user, at_ms).await, Ok(true));
}

async fn offsets(backend: &dyn Backend, name: &str, after: u64, limit: usize) -> Vec<u64> {
    let events = backend.topics().read(&topic(name), Slot(1), after, limit).await.unwrap();
    events.into_iter().map(|(offset, _)| offset).collect()
}

pub async fn an_erased_user_has_their_latest_time(backend: &dyn Backend) {
    let (ann, bob) = start(backend).await;
    erase(backend, &ann, 7).await;
    erase(backend, &ann, 5).await;
    assert_eq!(backend.topics().erased_at(&[ann, bob]).await, Ok(vec![Some(7), None]));
}

pub async fn erasing_hides_what_was_received_by_then(backend: &dyn Backend) {
    let (ann, bob) = start(backend).await;
    let postdated = Event { time_ms: 99, ..event_of(&ann, 5) };
    let backdated = Event { time_ms: 1, ..event_of(&ann, 6) };
    let events = [event_of(&ann, 4), event_of(&bob, 4), postdated, event(None, 5), backdated];
    for name in ["t", "u"] {
        publish(backend, name, &events).await;
    }
    for at_ms in [5, 2] {
        erase(backend, &ann, at_ms).await;
        for name in ["t", "u"] {
            assert_eq!(offsets(backend, name, 0, 9).await, [2, 4, 5]);
        }
    }
    let asked = [bob.clone(), ann.clone(), user_in(2, 0)];
    assert_eq!(backend.topics().erased_at(&asked).await, Ok(vec![None, Some(5), None]));
    erase(backend, &ann, 6).await;
    assert_eq!(offsets(backend, "t", 0, 9).await, [2, 4]);
    assert!(offsets(backend, "t", 4, 9).await.is_empty());
    assert_eq!(backend.topics().heads(&topic("t")).await.unwrap()[1], 5);
}

pub async fn erasing_refuses_what_happened_or_was_caused_by_then(backend: &dyn Backend) {
    let (ann, bob) = start(backend).await;
    let at = |user, time_ms| Event { time_ms, id: Some("id".into()), ..event_of(user, 50) };
    erase(backend, &ann, 0).await;
    assert_eq!(publish(backend, "t", &[at(&ann, i64::MIN), at(&ann, 0)]).await, [false; 2]);
    erase(backend, &ann, 10).await;
    let events = [at(&ann, 10), at(&bob, 10), event(None, 1), at(&ann, 11)];
    assert_eq!(publish(backend, "t", &events).await, [false, true, true, true]);
    assert_eq!(offsets(backend, "t", 0, 9).await, [1, 2, 3]);

    for (caused_ms, time_ms, is_taken) in [(10, 20, false), (11, 20, true), (20, 10, false)] {
        let events = [&ann, &bob].map(|user| Event { time_ms, ..event_of(user, 50) });
        let caused = Append { caused_ms: Some(caused_ms), ..append("new", claim(1, 1), &events) };
        assert_eq!(fresh(backend, caused).await, [is_taken, true], "{caused_ms} {time_ms}");
    }
}

pub async fn only_the_owner_of_the_users_slot_erases(backend: &dyn Backend) {
    let (topics, (ann, _)) = (backend.topics(), start(backend).await);
    publish(backend, "t", &[event_of(&ann, 1)]).await;
    backend.queue().raise_fences(&[claim(1, 2)]).await.unwrap();
    for epoch in [1, 3] {
        assert_eq!(topics.erase(claim(1, epoch), &ann, 9).await, Ok(false));
    }
    assert_misconfigured(topics.erase(claim(2, 1), &ann, 9).await, "a user of another slot");
    assert_eq!(offsets(backend, "t", 0, 9).await, [1]);
}

pub async fn a_read_goes_on_past_hidden_pages(backend: &dyn Backend) {
    let (ann, bob) = start(backend).await;
    let large = Event { json: "x".repeat(PAGE_BYTES / 16), ..event_of(&ann, 1) };
    let hidden = [vec![event_of(&ann, 1); 2460], vec![large; 40]].concat();
    for events in [&hidden, &vec![event_of(&bob, 1); 3], &hidden] {
        publish(backend, "t", events).await;
    }
    erase(backend, &ann, 1).await;
    assert!(offsets(backend, "t", 0, 0).await.is_empty());
    assert_eq!(offsets(backend, "t", 0, 1).await, [2501]);
    assert_eq!(offsets(backend, "t", 0, usize::MAX).await, [2501, 2502, 2503]);
    assert!(offsets(backend, "t", 2503, 1).await.is_empty());
    assert_eq!(publish(backend, "t", &hidden[..2460]).await, [false; 2460]);
}

pub async fn trimming_drops_hidden_events_and_their_ids(backend: &dyn Backend) {
    let (ann, _) = start(backend).await;
    let at = |at_ms| [Event { id: Some("id".into()), ..event_of(&ann, at_ms) }];
    publish(backend, "t", &at(1)).await;
    erase(backend, &ann, 5).await;
    assert_eq!(publish(backend, "t", &at(6)).await, [false]);
    assert_eq!(backend.topics().trim(&topic("t"), Slot(1), Trim::before(9)).await, Ok(1));
    assert_eq!(publish(backend, "t", &at(5)).await, [false], "the marker stays");
    assert_eq!(publish(backend, "t", &at(6)).await, [true]);
}
