use roost_config::{EventFields, Pick};
use roost_kafka::Events;

use super::*;

fn field(name: &str) -> Pick {
    Pick::Field(name.into())
}

/// The event's JSON, or why there is none.
fn read(fields: &EventFields, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> String {
    let event = Events(fields.clone()).read(&message(key, value), NOW_MS);
    event.map_or_else(|fault| fault.to_string(), |event| event.json)
}

#[test]
fn the_key_and_the_timestamp_stand_in_for_missing_fields() {
    let cases: [(&[u8], &[u8], &str); 8] = [
        (b"ann", br#"{"n": 1.50}"#, r#"{"n": 1.50,"user":"ann","ts":5}"#),
        (b"order-7", br#"{"user":7,"ts":6}"#, r#"{"user":7,"ts":6}"#),
        (b"\0\0\0\x07", br#"{"user":7}"#, r#"{"user":7,"ts":5}"#),
        (b"\"ann\"", b"{}\r\n", r#"{"user":"ann","ts":5}"#),
        (b"", b"\xef\xbb\xbf{\n\"id\": {}\n}", r#"{"id":{},"ts":5}"#),
        ("José K".as_bytes(), b"{}", r#"{"user":"José K","ts":5}"#),
        (b" ", b"{}", r#"{"ts":5}"#),
        (b"", b"\0\0\0\0\x07{}", r#"{"ts":5}"#),
    ];
    for (key, value, json) in cases {
        assert_eq!(read(&EventFields::default(), key, value), json);
    }
}

#[test]
fn chosen_fields_take_the_place_of_user_and_ts_and_lose_nothing() {
    let nested = EventFields { user: field("user.id"), time: field("at"), units_per_second: None };
    assert_eq!(
        read(&nested, "key", r#"{"user":{"id":7},"at":"1970-01-01T00:00:01Z"}"#),
        r#"{"user":7,"at":"1970-01-01T00:00:01Z","original_user":{"id":7},"ts":"1970-01-01T00:00:01Z"}"#
    );
    assert_eq!(
        read(&nested, "key", r#"{"at":1,"n":12345678901234567.89}"#),
        r#"{"at":1,"n":12345678901234567.89,"ts":1}"#
    );
    let own = EventFields { user: Pick::Message, time: Pick::Message, units_per_second: None };
    assert_eq!(
        read(&own, "ann", r#"{"user":"bob","ts":"soon"}"#),
        r#"{"user":"ann","ts":5,"original_user":"bob","original_ts":"soon"}"#
    );
}

#[test]
fn a_time_in_another_unit_becomes_milliseconds() {
    let times =
        [(1, "1700000000.123"), (1, "\"1700000000.123\""), (1_000_000_000, "1700000000123999999")];
    for (units, time) in times {
        let fields = EventFields { units_per_second: Some(units), ..EventFields::default() };
        let event = Events(fields).read(&message("", format!(r#"{{"ts":{time}}}"#)), NOW_MS);
        assert_eq!(event.unwrap().time_ms, 1_700_000_000_123);
    }
}

#[test]
fn a_bad_message_names_its_cause() {
    let cases: [(&[u8], &[u8], &str); 8] = [
        (b"ann", b"", "no value"),
        (b"ann", b"[1]", "must be a JSON object"),
        (b"ann", b"\0\0\0\0\x07\x06ann", "not Avro"),
        (b"ann", b"\xff", "not text"),
        (b"\0\0\0\x07", b"{}", "user=FIELD"),
        (b"{\"id\":7}", b"{}", "user=FIELD"),
        (b"", br#"{"user":{"id":7}}"#, "another `user`"),
        (b"", br#"{"ts":1700000000}"#, "epoch seconds: give the source a `time_unit`"),
    ];
    for (key, value, cause) in cases {
        let fault = read(&EventFields::default(), key, value);
        assert!(fault.contains(cause), "{fault}");
    }
    let in_microseconds = Message { timestamp_ms: 1_700_000_000_000_000, ..message("", "{}") };
    let fault = Events(EventFields::default()).read(&in_microseconds, NOW_MS).unwrap_err();
    assert!(fault.to_string().contains("microseconds"), "{fault}");
    let timed = EventFields { time: field("at"), ..EventFields::default() };
    assert_eq!(read(&timed, "", "{}"), "the message has no time in the field `at`");
}

#[test]
fn an_offset_that_is_given_out_again_names_another_message() {
    let first = message("ann", "{}");
    let others = [
        Message { offset: 1, ..first.clone() },
        Message { partition: 1, ..first.clone() },
        Message { timestamp_ms: 6, ..first.clone() },
        message("ann", "{ }"),
    ];
    assert_eq!(first.id(1), first.clone().id(1));
    assert_ne!(first.id(1), first.id(2));
    assert!(others.iter().all(|other| other.id(1) != first.id(1)));
}
