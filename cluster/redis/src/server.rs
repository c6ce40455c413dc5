//! One Redis deployment as its URL describes it, and how to reach the primary in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use roost_backend::Result;
use tokio_rustls::TlsConnector;

use crate::connection::{Connection, tls_connector};
use crate::engine::Engine;
use crate::failure::{at, unavailable};
use crate::primary_check::PrimaryChecks;
use crate::url::{Endpoint, Login, Topology, Url};
use crate::{RedisOptions, cluster, sentinel};

/// All lanes share a server, which holds no connection.
pub struct Server {
    pub url: Url,
    pub checks: PrimaryChecks,
    pub timeout: Duration,
    /// The Cluster's nodes as last seen, so that it outlives those in the URL.
    pub nodes: Mutex<Vec<Endpoint>>,
    /// When each sentinel last answered.
    pub heard: Mutex<HashMap<Endpoint, tokio::time::Instant>>,
    tls: Option<TlsConnector>,
}

impl Server {
    pub fn new(url: Url, options: &RedisOptions) -> Result<Self> {
        Ok(Self {
            tls: url.is_tls.then(|| tls_connector(options)).transpose()?,
            nodes: Mutex::new(url.endpoints.clone()),
            heard: Mutex::default(),
            checks: PrimaryChecks::new(options),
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
            (Topology::Sentinel { .. }, _) => return sentinel::connect(self).await,
            (Topology::Cluster, Some(primary)) => primary,
            (Topology::Cluster, None) => cluster::locate(self, key).await?,
        };
        self.dial_primary(&primary).await.map_err(|error| at(&primary, error))
    }

    pub async fn dial_primary(self: &Arc<Self>, endpoint: &Endpoint) -> Result<Connection> {
        let mut connection = self.dial(endpoint, &self.url.login).await?;
        let info = connection.ask(&redis::cmd("INFO")).await?;
        connection.engine = Engine::of(&info);
        self.check_info(&connection, &info).await.map(|_| connection)
    }

    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| unavailable(format!("no answer within {:?}", self.timeout));
        tokio::time::timeout(self.timeout, call).await.map_err(late)?
    }
}
