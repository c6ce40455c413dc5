//! A copy that is stranded on a node which the key's owner cannot reach.
//!
//! The clients seldom meet one: once a forwarded write is stuck, the gate holds all the app's
//! replies on its node. So this key is written and read on the nodes' sockets.

use anyhow::{Context, Result};
use tokio::net::UnixStream;
use tokio::time::sleep;

use crate::faults::check::{Check, Violation};
use crate::faults::cluster::Cluster;
use crate::launch::{POLL, retry};
use crate::memcached;

/// Two forwarded reads ask for a copy, and the others give it time to come.
const READS: usize = 6;
const OLD: &str = "old";
const NEW: &str = "new";

pub struct StrandedCopy {
    key: String,
    owner: UnixStream,
    holder: UnixStream,
}

impl StrandedCopy {
    /// Stores a key of another node's, and has `holder` read it.
    pub async fn prepare(cluster: &mut Cluster<'_>, holder: &str, number: u64) -> Result<Self> {
        let (mut admin, mut attempt) = (cluster.admin(), 0);
        let (key, owner) = retry("a key of another node's", async || {
            attempt += 1;
            let key = format!("plain:stranded-{number}-{attempt}");
            let owner = Some(admin.owner_of(&key).await?).filter(|owner| owner != holder);
            Ok((key, owner.context("the holder owns it")?))
        })
        .await?;
        let mut owner = memcached::connect(cluster.socket(&owner)).await?;
        let mut holder = memcached::connect(cluster.socket(holder)).await?;
        memcached::set_and_sync(&mut owner, &key, OLD).await?;
        for _ in 0..READS {
            memcached::ask(&mut holder, &format!("get {key}\r\n"), "END").await?;
            sleep(POLL).await;
        }
        cluster.idle.canaries.insert(key.clone(), NEW.into());
        Ok(Self { key, owner, holder })
    }

    /// Writes the key on its owner and then reads it on the holder, which may wait or refuse.
    pub async fn overwrite(mut self) -> Result<Option<Violation>> {
        let written = memcached::set_and_sync(&mut self.owner, &self.key, NEW).await;
        written.context("a write did not outlast a holder that was cut off")?;
        let reply = memcached::ask(&mut self.holder, &format!("get {}\r\n", self.key), "END").await;
        Ok(reply.ok().and_then(|lines| judge(&self.key, lines.get(1).map(String::as_str))))
    }
}

fn judge(key: &str, found: Option<&str>) -> Option<Violation> {
    let detail = format!("a node that was cut off read {found:?} in {key}, after a set to {NEW:?}");
    (found != Some(NEW)).then_some(Violation { check: Check::Linearizable, detail })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_value_and_a_miss_are_caught() {
        let is_caught = |found| judge("plain:1", found).is_some();
        assert_eq!([Some(NEW), Some(OLD), None].map(is_caught), [false, true, true]);
    }
}
