//! Finds the primary of a key in Redis Cluster.
//!
//! Each shard keeps one connection to its own primary. So `WAIT` reaches the server that took the
//! write, and nothing is resent behind our back, as a general Cluster client would.

use futures_util::{StreamExt, stream};
use redis::{Value, from_redis_value_ref};
use roost_backend::{BackendError, Result};

use crate::connection::Connection;
use crate::failure::{at, prefer_transient, unavailable};
use crate::server::Server;
use crate::url::Endpoint;

/// So many nodes are asked at once, so that a few silent ones do not use up the timeout.
const ASKED_AT_ONCE: usize = 4;

pub async fn locate(server: &Server, key: &str) -> Result<Endpoint> {
    let nodes = {
        let mut nodes = server.nodes.lock();
        // A node with a stale view must not be the first to answer every time.
        nodes.rotate_left(1);
        nodes.clone()
    };
    let ask = |node| async move { ask(server, &node, key).await.map_err(|error| at(&node, error)) };
    let mut answers = stream::iter(nodes).map(ask).buffer_unordered(ASKED_AT_ONCE);
    let mut errors = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(primary) => return Ok(primary),
            Err(error) => errors.push(error),
        }
    }
    Err(prefer_transient(errors))
}

/// Whether the primary has a replica, even one that has failed. A former primary becomes one only
/// when it returns.
pub async fn has_replica(primary: &Connection) -> Result<bool> {
    let nodes: String = match primary.ask(redis::cmd("CLUSTER").arg("NODES")).await {
        // It may not be asked, and waiting is the safe guess.
        Err(BackendError::Misconfigured(_)) => return Ok(true),
        nodes => nodes?,
    };
    // Each line starts with an id, an address, flags and the id of the node's primary.
    let nodes = Vec::from_iter(nodes.lines().map(|line| Vec::from_iter(line.split(' '))));
    let own = nodes.iter().find(|fields| fields.get(2).is_some_and(|it| it.contains("myself")));
    Ok(own.is_none_or(|own| nodes.iter().any(|fields| fields.get(3) == own.first())))
}

async fn ask(server: &Server, node: &Endpoint, key: &str) -> Result<Endpoint> {
    let connection = server.dial(node, &server.url.login).await?;
    let slot: i64 = connection.ask(redis::cmd("CLUSTER").arg("KEYSLOT").arg(key)).await?;
    let ranges: Vec<Vec<Value>> = connection.ask(redis::cmd("CLUSTER").arg("SLOTS")).await?;
    let (mut primary, mut seen) = (None, server.url.endpoints.clone());
    for range in &ranges {
        let [Value::Int(first), Value::Int(last), holders @ ..] = &range[..] else { continue };
        if (*first..=*last).contains(&slot) {
            primary = holders.first().and_then(|holder| endpoint_of(holder, node));
        }
        seen.extend(holders.iter().filter_map(|holder| endpoint_of(holder, node)));
    }
    let primary = primary.ok_or_else(|| unavailable(format!("no node holds hash slot {slot}")))?;
    let mut nodes = server.nodes.lock();
    nodes.retain(|node| seen.contains(node));
    for node in seen {
        if !nodes.contains(&node) {
            nodes.push(node);
        }
    }
    Ok(primary)
}

fn endpoint_of(holder: &Value, asked: &Endpoint) -> Option<Endpoint> {
    let [host, port, ..] = holder.as_sequence()? else { return None };
    let host: Option<String> = from_redis_value_ref(host).ok()?;
    Some(asked.announced(&host.unwrap_or_default(), from_redis_value_ref(port).ok()?))
}
