//! The settings of each section, and their defaults.

use std::path::PathBuf;
use std::time::Duration;

use crate::KafkaLogin;
use crate::values::{KIB, MIB};

/// Declares a struct and its `Default`. A field without `= value` takes the default of its type.
macro_rules! with_defaults {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$doc:meta])* pub $field:ident: $type:ty $(= $default:expr)?,)*
    }) => {
        $(#[$meta])*
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: with_defaults!(@value $($default)?),)* }
            }
        }
    };
    (@value) => { Default::default() };
    (@value $default:expr) => { $default };
}
pub(crate) use with_defaults;

/// The router's certificate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSettings {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// The certificates for calls to nodes. Every process needs the CA, and a node its own certificate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeerTlsSettings {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct ClusterSettings {
        pub slots: u16 = 256,
        pub queue_shards: u16 = 1,
        pub user_key_prefixes: Vec<String>,
        pub replicated_key_prefixes: Vec<String>,
        pub cache_key_prefixes: Vec<String>,
        pub lease: Duration = Duration::from_millis(1500),
        pub tombstone_horizon: Duration = Duration::from_hours(1),
    }
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct BackendSettings {
        pub key_prefix: String = "roost".into(),
        /// How many replicas must confirm a write. Unset, it is 1 while a replica can be promoted.
        pub wait_replicas: Option<u32>,
        pub check_durability: bool = true,
        pub timeout: Duration = Duration::from_secs(2),
        pub ca_file: Option<PathBuf>,
        /// The certificate that this process shows to Redis.
        pub cert_file: Option<PathBuf>,
        pub key_file: Option<PathBuf>,
    }
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct CookieSettings {
        pub name: String = "roost_uid".into(),
        pub same_site: SameSite,
        /// Zero keeps the cookie until the browser closes.
        pub lifetime: Duration = Duration::from_hours(365 * 24),
        pub domain: Option<String>,
        pub secure: bool,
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
    /// The header's name, in lower case.
    pub header: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreSettings {
    /// Unset, `flush_all` is allowed only on the embedded backend.
    pub flush_all: Option<bool>,
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct TopicsSettings {
        pub public: Vec<String>,
        pub retention: Duration = Duration::from_hours(48),
        /// The size limit of each topic that has none of its own.
        pub retention_bytes: Option<usize>,
        /// The size limit of all topics together. Past it, publishing is refused.
        pub max_bytes: Option<usize>,
        /// Where file subscriptions write. Unset, `files` in `data_dir`.
        pub folder: Option<PathBuf>,
        /// How long a pull waits for a message.
        pub pull_wait: Duration = Duration::from_secs(10),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KafkaSettings {
    pub logins: Vec<KafkaLogin>,
    pub ca_file: Option<PathBuf>,
    /// The certificate that this process shows to the brokers.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct FlowSettings {
        /// Each node's budget for tasks' state, in bytes. It is apart from the store's `memory`.
        pub memory: usize = 2048 * MIB,
        /// The only place where live tasks may read and write files. Unset, there is none.
        pub folder: Option<PathBuf>,
        /// The number of threads for batch work. Unset, it is the number of cores.
        pub threads: Option<usize>,
        /// The heap limit of a `udf`, in bytes.
        pub udf_memory: usize = 64 * MIB,
        /// The time limit of a `udf` for each batch of records.
        pub udf_time: Duration = Duration::from_secs(1),
        /// The heap limit of each worker, in bytes.
        pub worker_memory: usize = 128 * MIB,
        /// The time limit for each call of a worker's hook.
        pub worker_time: Duration = Duration::from_secs(2),
    }
}

impl FlowSettings {
    pub fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct PlacementSettings {
        /// How many of the least loaded nodes are compared.
        pub candidates: usize = 3,
        /// The bytes a second that count as a full network.
        pub network: usize = 1024 * MIB,
        /// How long a node is overloaded, or another place much cheaper, before work moves.
        pub patience: Duration = Duration::from_secs(30),
        pub filter_at_source: bool = true,
    }
}

with_defaults! {
    /// The settings of the commands that send tasks to Apache Flink.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct FlinkSettings {
        pub url: Option<String>,
        /// A job's parallelism. Unset, the Flink cluster's default applies.
        pub parallelism: Option<usize>,
        /// Where a job reaches Roost.
        pub callback: Option<String>,
        pub checkpoint_every: Duration = Duration::from_secs(1),
    }
}

with_defaults! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct BidderSettings {
        /// The base of notice URLs, with no trailing slash.
        pub public_url: Option<String>,
        pub eids_source: Option<String>,
        pub notice_lifetime: Duration = Duration::from_hours(24),
        pub deadline: Duration = Duration::from_millis(10),
        pub network_allowance: Duration = Duration::from_millis(5),
        pub flight_time: Duration = Duration::from_mins(2),
        pub gdpr_vendor: Option<u16>,
        /// The targets of cookie syncs, each as `NAME=URL`.
        pub sync_targets: Vec<String>,
        /// The app's route that prices bids.
        pub app_path: Option<String>,
        /// The most candidates that it gets for one impression or deal.
        pub app_candidates: usize = 10,
        /// The share of bid requests whose bids go to the topic `auctions`, in millionths.
        pub log_sample: u32,
    }
}

with_defaults! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Limits {
        /// The most connections on one listener.
        pub connections: usize = 50_000,
        /// The most requests in flight on one node.
        pub requests: usize = 4096,
        pub requests_per_user: usize = 256,
        pub header_bytes: usize = 64 * KIB,
        /// The largest body that Roost itself reads. The app's bodies stream.
        pub body_bytes: usize = MIB,
        pub inflated_bytes: usize = 4 * MIB,
        /// The budget for all large bodies and values that a process holds at one time.
        pub in_flight_bytes: usize = 128 * MIB,
        pub unshipped_bytes: usize = 64 * MIB,
        /// On-demand user loads in flight.
        pub loads: usize = 64,
    }
}

with_defaults! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Timeouts {
        /// How long a client may take to send a request head. It also closes idle connections.
        pub header: Duration = Duration::from_secs(30),
        /// The longest silence within a body.
        pub body: Duration = Duration::from_secs(30),
        /// The longest silence on a WebSocket, or between server-sent events.
        pub stream: Duration = Duration::from_hours(1),
        /// How long a node waits for the app's response head.
        pub app: Duration = Duration::from_secs(30),
        /// How long an idle connection to the app is reused.
        pub app_idle: Duration = Duration::from_secs(1),
        /// How long one check of the app's health may take.
        pub app_check: Duration = Duration::from_secs(2),
        /// How long a request waits for its slot's owner.
        pub hold: Duration = Duration::from_secs(5),
        /// How long a reply waits for the queue.
        pub gate: Duration = Duration::from_secs(5),
        /// How long a stopping node waits for its slots to move.
        pub drain: Duration = Duration::from_secs(30),
        /// How long a stopping router serves on while it is unready. Unset, its role decides.
        pub unready: Option<Duration>,
    }
}
