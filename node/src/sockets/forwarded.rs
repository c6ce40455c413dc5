//! Commands that another node has forwarded to this one.

use hyper::Response;
use hyper::header::HeaderValue;
use roost_net::{Body, Failure, headers, response};
use roost_store::protocol::{self, Parsed, Request};

use super::Sockets;
use super::commands::run_here;

/// The owner's side of a forwarded command. It never forwards again.
pub(crate) async fn run_forwarded(
    sockets: &Sockets,
    command: &[u8],
) -> Result<Response<Body>, Failure> {
    let op = match protocol::parse(command) {
        Parsed::Request { request: Request::Key(op), .. } => Some((op, &b""[..])),
        Parsed::Request { request: Request::Retrieve(retrieval), .. } => {
            retrieval.ops().next().map(|op| (op, protocol::END))
        }
        _ => None,
    };
    let (op, ending) = op.ok_or_else(|| Failure::bad_request("not a command on one key"))?;
    let core = &sockets.core;
    let (since, mut out) = (core.since(), Vec::new());
    let place = core.layout().place_of_key(op.key());
    let done = run_here(core, &op, place, sockets.counters(), &mut out).await?;
    core.note_write();
    // The other node's gate cannot see our dirty keys, so ours is passed in its stead.
    core.pass(since).await?;
    out.extend_from_slice(ending);
    let mut reply = response("application/octet-stream", out);
    if done.failed {
        reply.headers_mut().insert(headers::WRITE_FAILED, HeaderValue::from_static("1"));
    }
    if done.wrote && !core.is_queued() {
        reply.headers_mut().insert(headers::UNSYNCED, core.session().0.into());
    }
    Ok(reply)
}
