//! The input is read as a batch of events, as a Pub/Sub message, and as a stored event.
#![no_main]

use roost_model::{
    Attributes, Event, EventError, Packed, Stored, UserId, parse_id, parse_time, parse_user,
};
use serde_json::Value;

const NOW_MS: u64 = 1_700_000_000_000;
const MAX_EVENTS: usize = 20;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for user in [None, UserId::parse("ann")] {
        match Event::parse_batch(input, user.as_ref(), NOW_MS, MAX_EVENTS) {
            Ok(events) => {
                assert!(events.len() <= MAX_EVENTS);
                assert!(user.is_none() || events.iter().all(|event| event.user == user));
                events.iter().for_each(check_fields);
                check_storage(&events);
            }
            Err(error) => {
                let lines = 1 + roost_text::line_ends(roost_text::decode_lossy(input).as_bytes());
                assert!((1..=lines as usize).contains(&error.line), "{error}");
                assert!(
                    (1..=MAX_EVENTS + 1).contains(&error.event)
                        || error.cause == EventError::NotText
                );
            }
        }
        let key = user.as_ref().map_or("", UserId::as_str);
        if let Ok(message) = Event::from_message(input, Attributes::new(), key, NOW_MS) {
            assert_eq!(message.data(), input, "a subscriber gets other bytes");
            assert!(!message.is_for_tasks() || fields_of(&message).is_object());
            check_storage(&[message]);
        }
    }
    if let Ok(event) = Event::decode(input) {
        std::hint::black_box(event.data());
        check_storage(&[event]);
    }
});

fn fields_of(event: &Event) -> Value {
    assert!(!event.json.contains(['\n', '\r']), "an event takes several lines");
    serde_json::from_str(&event.json).expect("tasks can read an event")
}

/// A task, which reads the JSON, must find the user, id and time that the log has.
fn check_fields(event: &Event) {
    let fields = fields_of(event);
    assert_eq!(parse_user(&fields["user"]), Ok(event.user.clone()));
    assert_eq!(parse_id(&fields["id"]), Ok(event.id.as_deref().map(Into::into)));
    assert_eq!(parse_time(&fields["ts"]), Some(event.time_ms));
}

fn check_storage(events: &[Event]) {
    let packed = Packed::of(events);
    assert_eq!(packed.iter().count(), events.len());
    for (packed, event) in packed.iter().zip(events) {
        assert_eq!(packed.decode().as_ref(), Ok(event));
        assert_eq!(packed.user, event.user.as_ref().map(UserId::as_str));
        assert_eq!((packed.id, packed.time_ms), (event.id.as_deref(), event.time_ms));
    }
}
