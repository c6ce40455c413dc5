//! Roost's node: store sockets, HTTP front, gate, shipper and task host.

mod aside;
pub mod core;
mod front;
mod node;
mod sockets;
pub mod tasks;

pub use node::{Node, NodeOptions, StartError};
