//! Roost's serving threads, HTTP plumbing and calls to a slot's owner.

mod bid_body;
mod body;
mod budget;
mod connection;
mod courier;
mod failure;
mod forgiving;
pub mod handshake;
pub mod headers;
mod hints;
mod http2;
mod link;
mod payload;
mod peer;
mod pool;
mod publish;
mod read;
mod route;
mod routing;
mod scatter;
mod server;
mod targets;
mod tunnel;
mod upload;
mod workers;

pub use bid_body::read_bid_request;
pub use body::{Body, BoxError, broken_upload};
pub use budget::{Budget, Intake, LARGE_BYTES, Permit, Share};
pub use courier::{Courier, Patience, Target};
pub use failure::{Failure, Outcome, empty_response, json_response, no_bid, response};
pub use hints::EarlyHints;
pub use payload::Payload;
pub use pool::{Endpoint, Pool, SendError};
pub use publish::{Receipt, Source, refuse_batch};
pub use read::read_body;
pub use route::Route;
pub use server::{Caller, Handler, HttpServer, ServerLimits, bind_tcp};
pub use tunnel::{Checked, Checkpoint};
pub use upload::Upload;
pub use workers::{
    Workers, after_other_tasks, give_way_to_serving, in_background, spawn_background_runtime,
    spawn_runtime, spawn_waiting_runtime,
};
