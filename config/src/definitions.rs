//! The one table of settings, which drives the file, the environment and the flags.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::values::{KIB, MIB, Parsed, RawSetting, without_password};
use crate::{Durability, Gate, LogFormat, SameSite, Settings};

pub(crate) struct Definition {
    /// The dotted key, such as `cookie.name`.
    pub key: &'static str,
    pub set: fn(&mut Settings, &RawSetting<'_>) -> Parsed<()>,
    show: fn(&Settings) -> String,
    pub differs: fn(&Settings, &Settings) -> bool,
    /// Gives the first the value of the second.
    pub copy: fn(&mut Settings, &Settings),
}

/// Each line gives a field of [`Settings`], which is also its key, and the method that reads it.
macro_rules! definitions {
    ($($first:ident $(. $second:ident)? : $read:ident ($($argument:expr),*),)*) => {
        &[$(Definition {
            key: concat!(stringify!($first) $(, ".", stringify!($second))?),
            set: |settings, raw| {
                // `into` wraps the value of an optional setting in `Some`.
                settings.$first$(.$second)? = raw.$read($($argument),*)?.into();
                Ok(())
            },
            show: |settings| format!("{:?}", settings.$first$(.$second)?),
            differs: |one, other| one.$first$(.$second)? != other.$first$(.$second)?,
            copy: |to, from| to.$first$(.$second)?.clone_from(&from.$first$(.$second)?),
        }),*]
    };
}

pub(crate) const MIN_IN_FLIGHT_BYTES: usize = 16 * MIB;
const POSITIVE: Duration = Duration::from_millis(1);
const COUNT: RangeInclusive<usize> = 1..=100_000_000;
const DURABILITIES: &[(&str, Durability)] =
    &[("queued", Durability::Queued), ("local", Durability::Local)];
const GATES: &[(&str, Gate)] = &[("all", Gate::All), ("user", Gate::User)];
const LOG_FORMATS: &[(&str, LogFormat)] = &[("text", LogFormat::Text), ("json", LogFormat::Json)];
const SAME_SITES: &[(&str, SameSite)] =
    &[("lax", SameSite::Lax), ("strict", SameSite::Strict), ("none", SameSite::None)];

pub(crate) const DEFINITIONS: &[Definition] = definitions! {
    listen: address(),
    admin: address(),
    admin_token: secret(),
    read_token: secret(),
    admin_hosts: list(RawSetting::host),
    admin_tls: boolean(),
    memcached: address(),
    memcached_beyond_loopback: boolean(),
    node_listen: address(),
    advertise: address(),
    name: name(),
    data_dir: path(),
    nodes: number(0..=1024_usize),
    redis: redis_url(),
    master_redis: redis_url(),
    flush_every: duration(POSITIVE),
    durability: choice(DURABILITIES),
    gate: choice(GATES),
    threads: number(1..=1024_usize),
    app: list(RawSetting::app_address),
    app_health: health_check(),
    error_page: path(),
    counter: boolean(),
    tasks: path(),
    campaigns: path(),
    sources: kafka_list(RawSetting::source),
    json: boolean(),
    memory: bytes(16 * MIB),
    log: log_level(),
    log_format: choice(LOG_FORMATS),
    access_log: log_target(),
    access_log_format: choice(LOG_FORMATS),
    access_log_query: boolean(),
    access_log_headers: list(RawSetting::header_name),
    server_timing: boolean(),
    demo: boolean(),
    behind_proxy: boolean(),
    trusted_proxies: list(RawSetting::network),
    tls.cert_file: path(),
    tls.key_file: path(),
    peer_tls.ca_file: path(),
    peer_tls.cert_file: path(),
    peer_tls.key_file: path(),
    cluster.slots: number(1..=16384_u16),
    cluster.queue_shards: number(1..=16384_u16),
    cluster.user_key_prefixes: list(RawSetting::key_prefix),
    cluster.replicated_key_prefixes: key_prefixes(),
    cluster.cache_key_prefixes: key_prefixes(),
    cluster.lease: duration(Duration::from_millis(200)),
    cluster.tombstone_horizon: duration(POSITIVE),
    backend.key_prefix: key_prefix(),
    backend.wait_replicas: number(0..=1024_u32),
    backend.check_durability: boolean(),
    backend.timeout: duration(POSITIVE),
    backend.ca_file: path(),
    backend.cert_file: path(),
    backend.key_file: path(),
    cookie.name: token(),
    cookie.same_site: choice(SAME_SITES),
    cookie.lifetime: duration(Duration::ZERO),
    cookie.domain: domain(),
    cookie.secure: boolean(),
    identity.cookie: token(),
    identity.header: header_name(),
    store.flush_all: boolean(),
    topics.public: list(RawSetting::name),
    topics.retention: duration(POSITIVE),
    topics.retention_bytes: bytes(1),
    topics.max_bytes: bytes(1),
    topics.folder: path(),
    topics.pull_wait: duration(Duration::ZERO),
    kafka.logins: kafka_list(RawSetting::kafka_login),
    kafka.ca_file: path(),
    kafka.cert_file: path(),
    kafka.key_file: path(),
    flow.memory: bytes(MIB),
    flow.folder: path(),
    flow.threads: number(1..=1024_usize),
    flow.udf_memory: bytes(4 * MIB),
    flow.udf_time: duration(POSITIVE),
    flow.worker_memory: bytes(4 * MIB),
    flow.worker_time: duration(POSITIVE),
    placement.candidates: number(1..=1024_usize),
    placement.network: bytes(1),
    placement.patience: duration(POSITIVE),
    placement.filter_at_source: boolean(),
    flink.url: string(),
    flink.parallelism: number(1..=1024_usize),
    flink.callback: string(),
    flink.checkpoint_every: duration(Duration::from_millis(100)),
    bidder.public_url: http_base(),
    bidder.eids_source: string(),
    bidder.notice_lifetime: duration(POSITIVE),
    bidder.deadline: duration(Duration::from_millis(2)),
    bidder.network_allowance: duration(Duration::ZERO),
    bidder.flight_time: duration(POSITIVE),
    bidder.gdpr_vendor: number(1..=u16::MAX),
    bidder.sync_targets: list(RawSetting::sync_target),
    bidder.app_path: route(),
    bidder.app_candidates: number(1..=200_usize),
    bidder.log_sample: millionths(),
    limits.connections: number(COUNT),
    limits.requests: number(COUNT),
    limits.requests_per_user: number(COUNT),
    limits.header_bytes: bytes(8 * KIB),
    limits.body_bytes: bytes(1),
    limits.inflated_bytes: bytes(1),
    limits.in_flight_bytes: bytes(MIN_IN_FLIGHT_BYTES),
    limits.unshipped_bytes: bytes(2 * MIB),
    limits.loads: number(COUNT),
    timeouts.header: duration(POSITIVE),
    timeouts.body: duration(POSITIVE),
    timeouts.stream: duration(POSITIVE),
    timeouts.app: duration(POSITIVE),
    timeouts.app_idle: duration(Duration::ZERO),
    timeouts.app_check: duration(POSITIVE),
    timeouts.hold: duration(POSITIVE),
    timeouts.gate: duration(POSITIVE),
    timeouts.drain: duration(Duration::ZERO),
    timeouts.unready: duration(Duration::ZERO),
};

pub(crate) fn find(key: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.key == key)
}

pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.iter().map(|definition| definition.key)
}

pub(crate) fn is_section(name: &str) -> bool {
    keys().any(|key| key.split_once('.').is_some_and(|(head, _)| head == name))
}

pub(crate) fn variable_for(key: &str) -> String {
    format!("ROOST_{}", key.replace('.', "_").to_ascii_uppercase())
}

impl Settings {
    /// Every dotted key, with its value in `Debug` form and without passwords.
    pub fn entries(&self) -> Vec<(&'static str, String)> {
        let mut safe = self.clone();
        for url in [&mut safe.redis, &mut safe.master_redis].into_iter().flatten() {
            *url = without_password(url);
        }
        for token in [&mut safe.admin_token, &mut safe.read_token].into_iter().flatten() {
            *token = "***".into();
        }
        DEFINITIONS.iter().map(|definition| (definition.key, (definition.show)(&safe))).collect()
    }
}
