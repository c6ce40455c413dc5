//! Roost's users, slots, records and messages, and their encodings.

mod alias;
mod cluster;
mod codec;
pub mod copies;
pub mod cursor;
pub mod directory;
mod document;
mod event;
mod layout;
pub mod ledger;
pub mod limits;
mod record;
pub mod source;
mod state;
mod table;
mod time;
mod topic;
mod user;
pub mod wire;

pub use cluster::{AppState, ClusterInfo, FlushReport, NodeReport, Readiness, Secret};
pub use codec::{DecodeError, Stored};
pub use document::{DocumentKey, Versioned, version_after};
pub use event::{
    Attributes, BatchError, Data, EPOCH_SECONDS, Envelope, Event, EventError, Packed, PackedEvent,
    check_time_unit, is_date, parse_id, parse_time, parse_user,
};
pub use layout::{
    Address, Area, KeyKind, Layout, Place, Slot, Span, account_key, cap_holds_key, feature_alias,
    feature_key, feature_name,
};
pub use record::{Entry, Record, Version};
pub use state::{Holds, StateId, StateKey};
pub use table::{Assignment, Claim, Epoch, Member, Session, Table};
pub use time::{Clock, SystemClock};
pub use topic::{AUCTIONS_TOPIC, CLICKS_TOPIC, IMPRESSIONS_TOPIC, NOTICE_FIELDS, TopicName};
pub use user::{UserHash, UserId};

/// A number that no other process is likely to draw.
pub fn random_u64() -> u64 {
    getrandom::u64().expect("the operating system supplies random bytes")
}
