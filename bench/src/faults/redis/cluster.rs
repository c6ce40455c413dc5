//! A Redis Cluster of primaries without replicas, so that a dead one's keys stay out of reach.

use anyhow::{Result, ensure};

use super::{Redis, Server};
use crate::launch::{Group, ReservedPort, retry};

pub const PRIMARIES: usize = 3;
const HASH_SLOTS: usize = 16384;
const HASH_SLOTS_EACH: usize = HASH_SLOTS.div_ceil(PRIMARIES);

/// The timeout is short enough for the others to declare a primary dead during its outage.
pub(super) fn settings(bus: u16) -> String {
    format!(
        "cluster-enabled yes\ncluster-port {bus}\ncluster-require-full-coverage no\n\
         cluster-node-timeout 2000\n"
    )
}

impl Redis {
    pub(super) async fn start_cluster(group: &Group) -> Result<Self> {
        let mut redis = Self { servers: Vec::new(), sentinels: Vec::new() };
        for number in 0..PRIMARIES {
            let (port, bus) = (ReservedPort::new()?, ReservedPort::new()?);
            let meet = format!("MEET 127.0.0.1 {} {}", port.number, bus.number);
            let mut server = Server { is_kvrocks: false, port, bus: Some(bus), process: None };
            server.start_data(group, None).await?;
            let first = number * HASH_SLOTS_EACH;
            let last = (first + HASH_SLOTS_EACH).min(HASH_SLOTS) - 1;
            server.configure(&format!("SET-CONFIG-EPOCH {}", number + 1)).await?;
            server.configure(&format!("ADDSLOTSRANGE {first} {last}")).await?;
            for other in &redis.servers {
                other.configure(&meet).await?;
            }
            redis.servers.push(server);
        }
        redis.await_whole_cluster().await.map(|()| redis)
    }

    /// Waits until each primary serves, and holds that all others do.
    pub async fn await_whole_cluster(&self) -> Result<()> {
        retry("the Redis Cluster to be whole", async || {
            for server in &self.servers {
                let info: String = server.query(&["CLUSTER", "INFO"]).await?;
                for wanted in ["cluster_state:ok", &format!("cluster_slots_ok:{HASH_SLOTS}")] {
                    ensure!(info.lines().any(|line| line == wanted), "one does not say {wanted}");
                }
            }
            Ok(())
        })
        .await
    }

    /// Returns the primary that holds the keys with a hash tag, such as `q0`.
    pub async fn primary_of(&self, tag: &str) -> Result<usize> {
        let hash_slot: usize = self.servers[0].query(&["CLUSTER", "KEYSLOT", tag]).await?;
        Ok(hash_slot / HASH_SLOTS_EACH)
    }
}

impl Server {
    async fn configure(&self, command: &str) -> Result<()> {
        self.query(&Vec::from_iter(["CLUSTER"].into_iter().chain(command.split(' ')))).await
    }
}
