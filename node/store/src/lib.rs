//! Roost's local store and the memcached protocol.
//!
//! Nothing here does IO, reads a clock or draws a random number: the same seed and the same calls
//! give the same results. Locks are taken in the order partition, table shard, and then the dirty list or
//! a moving slot's changes.

mod attempt;
mod blocked;
mod copies;
mod counters;
mod dirty;
mod eviction;
mod features;
mod flush;
mod handover;
mod index;
mod item;
mod keys;
mod locked_key;
mod memory;
mod number;
mod partition;
mod prefetch;
pub mod protocol;
mod replicated;
mod residency;
mod shipping;
mod slots;
mod store;
mod sweep;
mod table;
mod thin;

pub use blocked::{Blocked, Shortage};
pub use copies::CopyLease;
pub use counters::{Counter, Counters};
pub use dirty::{Dependency, Generation};
pub use flush::Flushed;
pub use item::Item;
pub use keys::Writer;
pub use memory::Usage;
pub use prefetch::Lookahead;
pub use protocol::Done;
pub use slots::DroppedSlot;
pub use store::{Position, Store, StoreOptions};
