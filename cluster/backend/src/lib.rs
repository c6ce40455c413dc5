//! What Roost asks of a backend: the queue, the master, the slot table, topics and documents.

mod contract;
mod document;
mod error;
mod flush;
pub mod shared;
mod upgrade;

pub use contract::*;
pub use document::{Document, Edited, Watch};
pub use error::{BackendError, Result};
pub use flush::{FlushCursor, Flushed, flush_by_copying};
pub use upgrade::{finish_upgrade, running_node};
