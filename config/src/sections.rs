//! The settings of each section, and their defaults.

use std::path::PathBuf;
use std::time::Duration;

use crate::values::{KIB, MIB};

/// The router's certificate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSettings {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// For calls to nodes. Every process needs the authority, and a node a certificate from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeerTlsSettings {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSettings {
    pub slots: u16,
    pub queue_shards: u16,
    pub user_key_prefixes: Vec<String>,
    pub lease: Duration,
    pub tombstone_horizon: Duration,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            slots: 256,
            queue_shards: 1,
            user_key_prefixes: Vec::new(),
            lease: Duration::from_millis(1500),
            tombstone_horizon: Duration::from_hours(1),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackendSettings {
    pub key_prefix: String,
    /// Unset, 1 while a replica can be promoted.
    pub wait_replicas: Option<u32>,
    pub check_durability: bool,
    pub timeout: Duration,
    pub ca_file: Option<PathBuf>,
}

impl Default for BackendSettings {
    fn default() -> Self {
        Self {
            key_prefix: "roost".into(),
            wait_replicas: None,
            check_durability: true,
            timeout: Duration::from_secs(2),
            ca_file: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CookieSettings {
    pub name: String,
    pub same_site: SameSite,
    /// Zero keeps the cookie until the browser closes.
    pub lifetime: Duration,
    pub domain: Option<String>,
    pub secure: bool,
}

impl Default for CookieSettings {
    fn default() -> Self {
        Self {
            name: "roost_uid".into(),
            same_site: SameSite::default(),
            lifetime: Duration::from_hours(365 * 24),
            domain: None,
            secure: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SameSite {
    #[default]
    Lax,
    Strict,
    None,
}

/// An existing cookie or header that names the user.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdentitySettings {
    pub cookie: Option<String>,
    /// In lower case.
    pub header: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreSettings {
    /// Unset, `flush_all` is allowed only on the embedded backend.
    pub flush_all: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicsSettings {
    pub public: Vec<String>,
    pub retention: Duration,
    /// For each topic that has no limit of its own.
    pub retention_bytes: Option<usize>,
    /// For all topics together. Past it, publishing is refused.
    pub max_bytes: Option<usize>,
    /// Where file subscriptions write. Unset, `files` in `data_dir`.
    pub folder: Option<PathBuf>,
    /// How long a pull waits for a message.
    pub pull_wait: Duration,
}

impl Default for TopicsSettings {
    fn default() -> Self {
        Self {
            public: Vec::new(),
            retention: Duration::from_hours(48),
            retention_bytes: None,
            max_bytes: None,
            folder: None,
            pull_wait: Duration::from_secs(10),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowSettings {
    /// Each node's budget for tasks' state, in bytes. It is apart from the store's `memory`.
    pub memory: usize,
    /// The only place where live tasks may read and write files. Unset, there is none.
    pub folder: Option<PathBuf>,
    /// For batch work. Unset, the cores available.
    pub threads: Option<usize>,
    /// In bytes.
    pub udf_memory: usize,
    /// For each batch of records.
    pub udf_time: Duration,
    /// In bytes, for each worker.
    pub worker_memory: usize,
    /// For each call of a worker's hook.
    pub worker_time: Duration,
}

impl FlowSettings {
    pub fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

impl Default for FlowSettings {
    fn default() -> Self {
        Self {
            memory: 2048 * MIB,
            folder: None,
            threads: None,
            udf_memory: 64 * MIB,
            udf_time: Duration::from_secs(1),
            worker_memory: 128 * MIB,
            worker_time: Duration::from_secs(2),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacementSettings {
    /// How many of the least loaded nodes are compared.
    pub candidates: usize,
    /// The bytes a second that count as a full network.
    pub network: usize,
    /// How long a node is overloaded, or another place much cheaper, before work moves.
    pub patience: Duration,
    pub filter_at_source: bool,
}

impl Default for PlacementSettings {
    fn default() -> Self {
        Self {
            candidates: 3,
            network: 1024 * MIB,
            patience: Duration::from_secs(30),
            filter_at_source: true,
        }
    }
}

/// For the commands that send tasks to Apache Flink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlinkSettings {
    pub url: Option<String>,
    /// Unset, the Flink cluster's default.
    pub parallelism: Option<usize>,
    /// Where a job reaches Roost.
    pub callback: Option<String>,
    pub checkpoint_every: Duration,
}

impl Default for FlinkSettings {
    fn default() -> Self {
        Self {
            url: None,
            parallelism: None,
            callback: None,
            checkpoint_every: Duration::from_secs(1),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BidderSettings {
    /// The base of notice URLs, with no trailing slash.
    pub public_url: Option<String>,
    pub eids_source: Option<String>,
    pub notice_lifetime: Duration,
    pub deadline: Duration,
    pub network_allowance: Duration,
    pub flight_time: Duration,
    pub gdpr_vendor: Option<u16>,
    /// Each is `NAME=URL`.
    pub sync_targets: Vec<String>,
}

impl Default for BidderSettings {
    fn default() -> Self {
        Self {
            public_url: None,
            eids_source: None,
            notice_lifetime: Duration::from_hours(24),
            deadline: Duration::from_millis(10),
            network_allowance: Duration::from_millis(5),
            flight_time: Duration::from_mins(2),
            gdpr_vendor: None,
            sync_targets: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Per listener.
    pub connections: usize,
    /// In flight per node.
    pub requests: usize,
    pub requests_per_user: usize,
    pub header_bytes: usize,
    /// For bodies that Roost itself reads. The app's bodies stream.
    pub body_bytes: usize,
    pub inflated_bytes: usize,
    /// For all large bodies and values that a process holds at one time.
    pub in_flight_bytes: usize,
    pub unshipped_bytes: usize,
    /// On-demand user loads in flight.
    pub loads: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 50_000,
            requests: 4096,
            requests_per_user: 256,
            header_bytes: 64 * KIB,
            body_bytes: MIB,
            inflated_bytes: 4 * MIB,
            in_flight_bytes: 128 * MIB,
            unshipped_bytes: 64 * MIB,
            loads: 64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// To send a request head. It also closes idle client connections.
    pub header: Duration,
    /// The longest silence within a body.
    pub body: Duration,
    /// The longest silence on a WebSocket, or between server-sent events.
    pub stream: Duration,
    /// Until the app's response head.
    pub app: Duration,
    /// How long an idle connection to the app is reused.
    pub app_idle: Duration,
    /// How long a request waits for its slot's owner.
    pub hold: Duration,
    /// How long a reply waits for the queue.
    pub gate: Duration,
    /// How long a stopping node waits for its slots to move.
    pub drain: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            header: Duration::from_secs(30),
            body: Duration::from_secs(30),
            stream: Duration::from_hours(1),
            app: Duration::from_secs(30),
            app_idle: Duration::from_secs(1),
            hold: Duration::from_secs(5),
            gate: Duration::from_secs(5),
            drain: Duration::from_secs(30),
        }
    }
}
