//! Three nodes, and plain keys of which it is known who owns them and who has a copy.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::net::UnixStream;

use crate::compare::rows::store::{PLAIN_PREFIX, Store};
use crate::kv;
use crate::lab::{Durability, Lab, Roost, Server, Topology};
use crate::launch::{Admin, until};
use crate::memcached::{self, CopyStats};

/// The node that owns the keys of a measurement.
pub const OWNER: usize = 0;
/// A node that has no copy, and forwards.
pub const FORWARDER: usize = 1;
/// The node that has copies. It is the last, so replacing it leaves the others in their places.
pub const HOLDER: usize = 2;

/// A search gives up after this many keys.
const MAX_TRIES: u64 = 1000;

#[derive(Clone)]
pub struct Key {
    /// Its number in the load of [`Nodes::store`].
    pub number: u64,
    pub name: String,
    pub value: String,
}

pub struct Nodes<'l> {
    pub roost: Roost<'l>,
    next_number: u64,
}

impl<'l> Nodes<'l> {
    pub async fn start(lab: &'l Lab, durability: Durability) -> Result<Self> {
        let topology = Topology { nodes: HOLDER + 1, ..Topology::synced(durability) };
        Ok(Self { roost: Roost::start(lab, topology).await?, next_number: 0 })
    }

    pub fn server(&self, node: usize) -> &Server {
        &self.roost.nodes[node].server
    }

    pub async fn connect(&self, node: usize) -> Result<UnixStream> {
        memcached::connect(&self.server(node).socket).await
    }

    /// Returns a load of plain keys on one node.
    pub fn store(&self, name: &str, node: usize) -> Result<Store> {
        let mut store = Store::peer(name, self.server(node), 1)?;
        store.load.key_prefix = PLAIN_PREFIX.into();
        Ok(store)
    }

    /// Returns the sum of all nodes' counts.
    pub async fn stats(&self) -> Result<CopyStats> {
        let mut sum = CopyStats::default();
        for node in &self.roost.nodes {
            sum.add(CopyStats::of(&node.server.socket).await?);
        }
        Ok(sum)
    }

    /// Stores keys that `node` owns, and that no earlier measurement has used.
    pub async fn new_keys(&mut self, node: usize, count: usize) -> Result<Vec<Key>> {
        let (mut admin, load) = (Admin::new(&self.roost.admin), self.store("", node)?.load);
        let (mut stream, mut keys) = (self.connect(node).await?, Vec::new());
        for number in self.next_number..self.next_number + MAX_TRIES {
            let (name, value) = kv::item(&load, number)?;
            if admin.owner_of(&name).await? == self.roost.nodes[node].name {
                memcached::set_and_sync(&mut stream, &name, &value).await?;
                keys.push(Key { number, name, value });
            }
            if keys.len() == count {
                self.next_number = number + 1;
                return Ok(keys);
            }
        }
        bail!("{} owns too few keys", self.roost.nodes[node].name)
    }

    /// Reads keys on the holder until it answers them all from copies.
    pub async fn await_copies(&self, keys: &[Key]) -> Result<()> {
        let (socket, mut stream) = (&self.server(HOLDER).socket, self.connect(HOLDER).await?);
        until("a node to have copies", Duration::from_millis(5), async || {
            let before = CopyStats::of(socket).await?;
            for key in keys {
                memcached::ask(&mut stream, &format!("get {}\r\n", key.name), "END").await?;
            }
            let hits = CopyStats::of(socket).await?.since(before).copy_hits;
            Ok((hits >= keys.len() as u64).then_some(()))
        })
        .await
    }
}
