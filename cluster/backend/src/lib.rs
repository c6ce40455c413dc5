//! Roost's queue, master, slot table and topics, on files or on Redis.

mod accounts;
mod bundle;
mod checks;
mod claims;
mod contract;
mod directory;
mod embedded;
mod erasure;
mod error;
mod flush;
mod newest;
mod range;
mod redis;
mod trouble;
mod upgrade;

pub use self::redis::{RedisOptions, open_redis};
pub use contract::*;
pub use directory::DirectoryCopy;
pub use embedded::{open_embedded, open_in_memory};
pub use error::{BackendError, Result};
pub use flush::{Bookmark, Flushed};
pub use trouble::Trouble;
pub use upgrade::finish_upgrade;
