//! Roost's node: store sockets, HTTP front, gate, shipper and task host.

mod aside;
mod bidding;
pub mod core;
mod flush;
mod front;
mod monitor;
mod node;
mod sockets;
mod sources;
pub mod tasks;

pub use bidding::{CampaignFile, FileError};
pub use node::{Node, NodeGroup, NodeOptions, StartError};
