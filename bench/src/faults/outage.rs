//! Kills one primary of a Redis Cluster, and tells the checker whose requests may fail meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use roost_model::Layout;
use tokio::time::{sleep, sleep_until, timeout};

use super::check::Outage;
use super::cluster::Cluster;
use super::tally::Tally;
use crate::lab::Gate;
use crate::launch::{Admin, STEP_TIMEOUT};

const LEASES_DEAD: u32 = 3;
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// The outage stays in the tally after the restart, as the other shards must not feel that either.
pub async fn kill_primary(
    cluster: &mut Cluster<'_>,
    primary: usize,
    tally: &Mutex<Tally>,
) -> Result<String> {
    let options = cluster.options;
    let (lease, queue_shards) = (options.lease()?, options.queue_shards()?);
    let (mut dead_shards, mut tags) = (Vec::new(), Vec::new());
    for shard in 0..queue_shards {
        for side in ['q', 'm'] {
            let tag = format!("{side}{shard}");
            if cluster.redis.primary_of(&tag).await? == primary {
                dead_shards.extend((side == 'q').then_some(shard));
                tags.push(tag);
            }
        }
    }
    ensure!(dead_shards.len() < queue_shards.into(), "one primary has every queue shard");
    let slots = cluster.admin().status().await?.slots.try_into()?;
    let layout = Layout { slots, queue_shards, ..Layout::default() };

    // The users share this thread, so none sees a failure before the tally knows of the outage.
    cluster.redis.kill(primary);
    let killed = Instant::now();
    // Under either gate, a reply waits for the plain keys that were written meanwhile.
    let is_shared = options.gate == Gate::All || options.plain_keys > 0;
    let unaware_until = is_shared.then_some(killed + lease);
    let dead = dead_shards.len();
    tally.lock().outage = Some(Outage { layout, dead_shards, killed, unaware_until });
    if timeout(lease, await_stalled(cluster, dead)).await.is_ok() {
        tally.lock().outage.iter_mut().for_each(|outage| outage.noticed(Instant::now()));
    }
    let noticed = killed.elapsed().min(lease);
    sleep_until((killed + options.outage.unwrap_or(LEASES_DEAD * lease)).into()).await;
    let (dead_for, tags) = (killed.elapsed(), tags.join(" "));
    cluster.redis.restart(&cluster.group, primary).await?;
    cluster.redis.await_whole_cluster().await?;
    // The users' reads would not show that the shards take writes again.
    let recovered = timeout(STEP_TIMEOUT, await_stalled(cluster, 0)).await;
    recovered.context("the nodes do not ship to the restarted primary")?;
    Ok(format!(
        "killed the primary of {tags} for {dead_for:.1?}; nodes got {noticed:.0?} to notice"
    ))
}

/// Waits until each node has said that it refuses the writes of so many shards.
async fn await_stalled(cluster: &Cluster<'_>, shards: usize) {
    for node in cluster.nodes.values() {
        let mut admin = Admin::new(&node.admin);
        while !admin.metric("roost_node_stalled_shards").await.is_ok_and(|it| it == shards as u64) {
            sleep(LOOK_EVERY).await;
        }
    }
}
