//! What messages become, without a broker.
#![allow(clippy::unwrap_used)]

mod events;
mod rows;

use roost_kafka::Message;

const NOW_MS: u64 = 9;

/// It has the timestamp 5. Empty bytes stand for none.
fn message(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Message {
    let bytes = |it: &[u8]| (!it.is_empty()).then(|| it.to_vec());
    Message {
        timestamp_ms: 5,
        key: bytes(key.as_ref()),
        value: bytes(value.as_ref()),
        ..Message::default()
    }
}
