//! One Redis deployment as its URL describes it, and how to reach the primary in it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{InfoDict, Value};
use tokio_rustls::TlsConnector;

use super::connection::{Connection, tls_connector};
use super::failure::{at, misconfigured, unavailable};
use super::url::{Endpoint, Login, Topology, Url};
use super::{RedisOptions, cluster, sentinel};
use crate::Result;

/// Shared by all lanes. It holds no connection.
pub struct Server {
    pub url: Url,
    pub wait_replicas: u32,
    pub timeout: Duration,
    /// The Cluster's nodes as last seen, so that it outlives those in the URL.
    pub nodes: Mutex<Vec<Endpoint>>,
    tls: Option<TlsConnector>,
}

impl Server {
    pub fn new(url: Url, options: &RedisOptions) -> Result<Self> {
        Ok(Self {
            tls: url.is_tls.then(|| tls_connector(options.ca_file.as_deref())).transpose()?,
            nodes: Mutex::new(url.endpoints.clone()),
            wait_replicas: options.wait_replicas,
            timeout: options.timeout,
            url,
        })
    }

    pub async fn dial(&self, endpoint: &Endpoint, login: &Login) -> Result<Connection> {
        Connection::open(endpoint, login, self.tls.as_ref()).await
    }

    /// Connects to the primary that holds `key`, which a Cluster node may have named as `moved_to`.
    pub async fn connect(
        self: &Arc<Self>,
        key: &str,
        moved_to: Option<Endpoint>,
    ) -> Result<Connection> {
        let primary = match (&self.url.topology, moved_to) {
            (Topology::Single, _) => return self.dial_primary(&self.url.endpoints[0]).await,
            (Topology::Sentinel { name, login }, _) => {
                return sentinel::connect(self, name, login).await;
            }
            (Topology::Cluster, Some(primary)) => primary,
            (Topology::Cluster, None) => cluster::locate(self, key).await?,
        };
        self.dial_primary(&primary).await.map_err(|error| at(&primary, error))
    }

    pub async fn dial_primary(&self, endpoint: &Endpoint) -> Result<Connection> {
        let connection = self.dial(endpoint, &self.url.login).await?;
        let role: Vec<Value> = connection.ask(&redis::cmd("ROLE")).await?;
        match role.first() {
            Some(Value::BulkString(role)) if role == b"master" => Ok(connection),
            Some(Value::BulkString(role)) if role == b"sentinel" => {
                Err(misconfigured("it is a sentinel: use redis+sentinel://HOST:PORT/NAME"))
            }
            _ => Err(unavailable("it is a replica, not the primary")),
        }
    }

    /// Refuses a primary that would lose keys. Returns whether it has an append-only file.
    pub fn vet(&self, info: &InfoDict) -> Result<bool> {
        let is_on = |field| info.get::<u8>(field) == Some(1);
        let policy: String = info.get("maxmemory_policy").unwrap_or_default();
        if policy.starts_with("allkeys") {
            return Err(misconfigured(format!(
                "its maxmemory-policy is {policy}, which drops Roost's keys: set noeviction"
            )));
        }
        if is_on("cluster_enabled") && self.url.topology != Topology::Cluster {
            return Err(misconfigured("it is a node of a Cluster: use redis+cluster://"));
        }
        Ok(is_on("aof_enabled"))
    }

    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| unavailable(format!("no answer within {:?}", self.timeout));
        tokio::time::timeout(self.timeout, call).await.map_err(late)?
    }
}
