//! The client that reaches a slot's owner, and the protocol between Roost's processes.

mod client;
mod counter;
mod deadline;
mod handshake;
pub mod headers;
mod limits;
mod link;
mod peer;
mod peer_server;
mod publish;
mod routing;
mod scatter;

pub use client::{CallTimeouts, ClusterClient, Target};
pub use counter::{COUNT_PATH, counter_is_off};
pub use limits::{InFlightBudget, limits_for_clients, limits_for_peers};
pub use peer::Outbound;
pub use peer_server::{NodeService, PeerServer};
pub use publish::{PublishReceipt, Source, log_is_full, parsed_bytes, refuse_batch};
