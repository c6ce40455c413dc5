//! The top-level settings and their defaults.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

use crate::sections::*;
use crate::{HealthCheck, Source};

with_defaults! {
    /// Everything that a file, a variable or a flag can set. `Debug` hides passwords.
    #[derive(Clone, PartialEq, Eq)]
    pub struct Settings {
        pub listen: Option<String>,
        pub admin: Option<String>,
        pub admin_token: Option<String>,
        /// It allows only reading features, metrics and status.
        pub read_token: Option<String>,
        /// Names by which the admin listener is reached, in lower case.
        pub admin_hosts: Vec<String>,
        /// The admin listener serves the certificate of [`tls`](Self::tls).
        pub admin_tls: bool,
        pub memcached: Option<String>,
        pub memcached_beyond_loopback: bool,
        /// With this, `up` is one host of a cluster, whose one node listens here.
        pub node_listen: Option<String>,
        pub advertise: Option<String>,
        pub name: Option<String>,
        /// It is no setting, but says whether the name was given as that of a cluster's host.
        pub names_a_host: bool,
        pub data_dir: PathBuf = "./roost-data".into(),
        pub nodes: usize = 2,
        pub redis: Option<String>,
        pub master_redis: Option<String>,
        pub flush_every: Duration = Duration::from_secs(60),
        pub durability: Durability,
        pub gate: Gate,
        pub threads: Option<usize>,
        /// The addresses of the app's workers, each as `host:port` or `unix:PATH`.
        pub app: Vec<String>,
        /// Unset, a worker is healthy while it accepts connections.
        pub app_health: Option<HealthCheck>,
        pub error_page: Option<PathBuf>,
        /// Whether the built-in counter is on. Unset, it is on a loopback router and a node without an
        /// app.
        pub counter: Option<bool>,
        pub tasks: Option<PathBuf>,
        pub campaigns: Option<PathBuf>,
        pub sources: Vec<Source>,
        pub json: bool,
        /// The store's memory cap, in bytes.
        pub memory: Option<usize>,
        pub log: String = "info".into(),
        pub log_format: LogFormat,
        pub access_log: Option<LogTarget>,
        /// Unset, it is `log_format`.
        pub access_log_format: Option<LogFormat>,
        pub access_log_query: bool,
        /// The names of request headers to log, in lower case.
        pub access_log_headers: Vec<String>,
        pub server_timing: bool,
        pub demo: bool,
        /// Every caller of the router counts as a trusted proxy.
        pub behind_proxy: bool,
        pub trusted_proxies: Vec<IpNet>,
        pub tls: TlsSettings,
        pub peer_tls: PeerTlsSettings,
        pub cluster: ClusterSettings,
        pub backend: BackendSettings,
        pub cookie: CookieSettings,
        pub identity: IdentitySettings,
        pub store: StoreSettings,
        pub topics: TopicsSettings,
        pub kafka: KafkaSettings,
        pub flow: FlowSettings,
        pub placement: PlacementSettings,
        pub flink: FlinkSettings,
        pub bidder: BidderSettings,
        pub limits: Limits,
        pub timeouts: Timeouts,
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Settings");
        for (key, value) in self.entries() {
            fields.field(key, &format_args!("{value}"));
        }
        fields.finish()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// A reply waits until its writes are in the queue.
    #[default]
    Queued,
    /// A reply does not wait.
    Local,
}

/// Whose keys an app's request may touch, and so whose writes its reply may wait for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gate {
    #[default]
    All,
    /// The request's own user's keys, and the keys that name no user.
    User,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogTarget {
    StandardError,
    File(PathBuf),
}
