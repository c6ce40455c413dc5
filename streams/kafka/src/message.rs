//! One message of a Kafka topic.

use std::borrow::Cow;

use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;
use roost_model::UserId;
use roost_text::Encoding;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Unusable;

/// Schema Registry's serializers put a zero and a schema's number before the data.
const SCHEMA_HEADER_BYTES: usize = 5;

/// It leaves the headers out, as the client panics at one whose name is not UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    /// It is negative if the producer gave none.
    pub timestamp_ms: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

/// Whose a message is and when it came about, as far as even a bad one tells. Erasure goes by it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub user: Option<UserId>,
    pub time_ms: u64,
}

impl From<&BorrowedMessage<'_>> for Message {
    fn from(message: &BorrowedMessage<'_>) -> Self {
        Self {
            partition: message.partition(),
            offset: message.offset(),
            timestamp_ms: message.timestamp().to_millis().unwrap_or(-1),
            key: message.key().map(Into::into),
            value: message.payload().map(Into::into),
        }
    }
}

impl Message {
    /// Names it among the messages of all sources, where `seed` stands for its own. The content
    /// counts, as Kafka gives an offset out again after it has lost the end of a log.
    pub fn id(&self, seed: u64) -> String {
        let place = [self.partition.into(), self.offset, self.timestamp_ms].map(i64::to_le_bytes);
        let seed = xxh3_64_with_seed(place.as_flattened(), seed);
        format!("{:016x}", xxh3_64_with_seed(self.value.as_deref().unwrap_or_default(), seed))
    }

    pub fn bytes(&self) -> usize {
        [&self.key, &self.value].into_iter().flatten().map(Vec::len).sum()
    }

    pub fn time_ms(&self, now_ms: u64) -> u64 {
        self.timestamp_ms.try_into().unwrap_or(now_ms)
    }

    pub fn key_text(&self) -> Result<Option<Cow<'_, str>>, Unusable> {
        self.key.as_deref().map(|key| text_of(key, "key")).transpose()
    }

    pub fn value_text(&self) -> Result<Option<Cow<'_, str>>, Unusable> {
        self.value.as_deref().map(|value| text_of(value, "value")).transpose()
    }
}

fn text_of<'b>(bytes: &'b [u8], what: &str) -> Result<Cow<'b, str>, Unusable> {
    let not_text = || format!("the {what} is not text: Roost reads JSON, not Avro or Protobuf");
    let bytes = match bytes.split_at_checked(SCHEMA_HEADER_BYTES) {
        Some(([0, ..], json @ [b'{' | b'"', ..])) => json,
        _ if bytes.starts_with(&[0]) => return Err(not_text().into()),
        _ => bytes,
    };
    Encoding::default().decode(bytes).ok_or_else(|| not_text().into())
}
