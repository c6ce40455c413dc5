//! Reads and writes Kafka topics, and turns their messages into events and rows.

mod client;
mod debezium;
mod event;
mod fields;
mod message;
mod reader;
mod table;
mod topic;
mod writer;

pub use self::event::{Events, Unusable};
pub use self::message::{Message, Origin};
pub use self::reader::{Fetched, Gap, Reader};
pub use self::table::{RowChange, RowWrite, RowWrites, Table};
pub use self::topic::Topic;
pub use self::writer::{Outgoing, WRITE_TIMEOUT, Writer};

/// Why a call to Kafka failed. It holds no message's content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct KafkaError(String);

pub type Result<T, E = KafkaError> = std::result::Result<T, E>;
