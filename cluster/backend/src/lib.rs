//! What Roost asks of a backend: the queue, the master, the slot table, topics and documents.

mod contract;
mod document;
mod error;
mod flush;
mod lifetimes;
mod refile;
pub mod shared;

pub use contract::*;
pub use document::{Document, Edited, Watch};
pub use error::{BackendError, Result};
pub use flush::{FlushCursor, Flushed, flush_by_copying};
pub use refile::{check_filing, refile_keys, running_node};
