//! The name of a topic.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::EventError;
use crate::limits::MAX_NAME_BYTES;

/// Billing notices go to this topic.
pub const IMPRESSIONS_TOPIC: &str = "impressions";
pub const CLICKS_TOPIC: &str = "clicks";
/// The fields of the events that notices put in those two.
pub const NOTICE_FIELDS: [&str; 12] = [
    "user",
    "campaign",
    "price",
    "ts",
    "id",
    "auction",
    "imp",
    "site",
    "creative",
    "deal",
    "bid_price",
    "advertiser",
];
/// A sample of the bids goes to this topic, with their wins and losses.
pub const AUCTIONS_TOPIC: &str = "auctions";
const HISTORY_PREFIX: &str = "roost.history.";

/// 1 to 100 ASCII letters, digits and `-_.`, so it is safe in a backend key and a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TopicName(Arc<str>);

impl TopicName {
    pub fn parse(text: &str) -> Result<Self, EventError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(Self(text.into()))
        } else {
            Err(EventError::BadTopic)
        }
    }

    /// Makes a new name for a topic that carries a file of past events to the tasks that start from it.
    pub fn for_history() -> Self {
        Self(format!("{HISTORY_PREFIX}{:016x}", crate::random_u64()).into())
    }

    pub fn is_history(&self) -> bool {
        self.0.starts_with(HISTORY_PREFIX)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TopicName {
    type Error = EventError;

    fn try_from(text: String) -> Result<Self, EventError> {
        Self::parse(&text)
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
