//! Rules that tie one setting to another.

use humantime::format_duration;

use crate::definitions::MIN_IN_FLIGHT_BYTES;
use crate::load::Loader;
use crate::values::MIB;
use crate::{Origin, SameSite, Settings};

impl Loader {
    pub fn check_relations(&mut self) {
        self.fit_defaults();
        let settings = self.settings.clone();
        let (cluster, cookie) = (&settings.cluster, &settings.cookie);
        self.require(
            settings.master_redis.is_none() || settings.redis.is_some(),
            ["master_redis", "redis"],
            "needs `redis` too, for the queue",
        );
        self.require(
            cluster.queue_shards <= cluster.slots,
            ["cluster.queue_shards", "cluster.slots"],
            &format!("must be at most `cluster.slots`, which is {}", cluster.slots),
        );
        self.require(
            cluster.tombstone_horizon >= 2 * settings.flush_every,
            ["cluster.tombstone_horizon", "flush_every"],
            &format!(
                "must be at least twice `flush_every`, so {}",
                format_duration(2 * settings.flush_every)
            ),
        );
        self.require(
            settings.bidder.notice_lifetime <= settings.topics.retention,
            ["bidder.notice_lifetime", "topics.retention"],
            &format!(
                "must be at most `topics.retention`, which is {}: a repeated notice is \
                 recognised only while its event is retained",
                format_duration(settings.topics.retention)
            ),
        );
        self.require(
            cookie.same_site != SameSite::None || cookie.secure,
            ["cookie.same_site", "cookie.secure"],
            "can be none only with `cookie.secure = true`, or browsers drop the cookie",
        );
        for (holds, other, rule) in [
            (settings.redis.is_some(), "redis", "needs `redis` too, where the hosts meet"),
            (settings.name.is_some(), "name", "needs `name` too"),
            (settings.nodes <= 1, "nodes", "is for one node: leave `nodes` unset"),
        ] {
            self.require(holds || settings.node_listen.is_none(), ["node_listen", other], rule);
        }
        self.require(
            settings.read_token.is_none() || settings.read_token != settings.admin_token,
            ["read_token", "admin_token"],
            "must differ from `admin_token`, or its holders may do everything",
        );
        self.check_tls();
        self.check_key_prefixes();
        self.check_kafka_sources();
        for (key, is_set) in [
            ("redis", settings.redis.is_some()),
            ("tls.cert_file", settings.tls.cert_file.is_some()),
        ] {
            let rule = format!("makes up users and spend on this machine: leave `{key}` unset");
            self.require(!(settings.demo && is_set), ["demo", key], &rule);
        }
        let host_only = cookie.name.starts_with("__Host-");
        self.require(
            cookie.secure || !(host_only || cookie.name.starts_with("__Secure-")),
            ["cookie.name", "cookie.secure"],
            "has a prefix that browsers accept only with `cookie.secure = true`",
        );
        self.require(
            !host_only || cookie.domain.is_none(),
            ["cookie.domain", "cookie.name"],
            "must be unset when `cookie.name` starts with __Host-",
        );
    }

    fn check_key_prefixes(&mut self) {
        let cluster = self.settings.cluster.clone();
        let replicated = ("cluster.replicated_key_prefixes", &cluster.replicated_key_prefixes);
        let cached = ("cluster.cache_key_prefixes", &cluster.cache_key_prefixes);
        for prefix in cached.1 {
            let rule = format!("has {prefix:?}, which is in `{}` too", replicated.0);
            self.require(!replicated.1.contains(prefix), [cached.0, replicated.0], &rule);
        }
        for (key, prefixes) in [replicated, cached] {
            for prefix in prefixes {
                let rule = format!(
                    "has {prefix:?}, but by `cluster.user_key_prefixes` such keys belong to users"
                );
                let is_free = !cluster.user_key_prefixes.iter().any(|it| prefix.starts_with(it));
                self.require(is_free, [key, "cluster.user_key_prefixes"], &rule);
            }
        }
    }

    fn check_kafka_sources(&mut self) {
        let (sources, logins) = (self.settings.sources.clone(), self.settings.kafka.logins.clone());
        let all = Vec::from_iter(sources.iter().filter_map(|it| Some((it, it.kafka()?))));
        for (at, (source, kafka)) in all.iter().enumerate() {
            let is_apart = all[..at].iter().all(|(other, its)| {
                (&other.topic, &its.name) != (&source.topic, &kafka.name)
                    || its == kafka
                        && other.node.is_some()
                        && other.node != source.node
                        && source.node.is_some()
            });
            let rule =
                format!("has {source}, which would share its offsets with another: add ?name=…");
            self.require(is_apart, ["sources"; 2], &rule);

            let brokers = &kafka.topic.brokers;
            let is_known =
                |it: &String| logins.iter().any(|own| own.brokers.addresses.contains(it));
            let fits = logins.iter().any(|login| login.is_for(brokers))
                || !brokers.addresses.iter().any(is_known);
            let rule =
                format!("has {source}, whose login must have the same scheme and all its brokers");
            self.require(fits, ["sources", "kafka.logins"], &rule);
        }
    }

    fn check_tls(&mut self) {
        let Settings { tls, peer_tls: peer, admin_tls, backend, kafka, .. } = self.settings.clone();
        let is_set = |key: &str| match key {
            "admin_tls" => admin_tls,
            "tls.cert_file" => tls.cert_file.is_some(),
            "tls.key_file" => tls.key_file.is_some(),
            "peer_tls.cert_file" => peer.cert_file.is_some(),
            "peer_tls.key_file" => peer.key_file.is_some(),
            "backend.cert_file" => backend.cert_file.is_some(),
            "backend.key_file" => backend.key_file.is_some(),
            "kafka.cert_file" => kafka.cert_file.is_some(),
            "kafka.key_file" => kafka.key_file.is_some(),
            _ => peer.ca_file.is_some(),
        };
        for [key, needed] in [
            ["tls.cert_file", "tls.key_file"],
            ["tls.key_file", "tls.cert_file"],
            ["admin_tls", "tls.cert_file"],
            ["peer_tls.cert_file", "peer_tls.key_file"],
            ["peer_tls.key_file", "peer_tls.cert_file"],
            ["peer_tls.cert_file", "peer_tls.ca_file"],
            ["backend.cert_file", "backend.key_file"],
            ["backend.key_file", "backend.cert_file"],
            ["kafka.cert_file", "kafka.key_file"],
            ["kafka.key_file", "kafka.cert_file"],
        ] {
            let holds = !is_set(key) || is_set(needed);
            self.require(holds, [key, needed], &format!("needs `{needed}` too"));
        }
    }

    /// A name and Redis make `up` one host of a cluster. A name from the environment is not enough,
    /// as the systemd unit gives one to every role.
    fn fit_host(&mut self) {
        let settings = &mut self.settings;
        let is_named = match self.origins.get("name") {
            Some(Origin::Variable(_)) => settings.advertise.is_some(),
            origin => origin.is_some(),
        };
        let has_default_nodes = !self.origins.contains_key("nodes");
        settings.names_a_host = is_named && settings.redis.is_some();
        if settings.names_a_host && (has_default_nodes || settings.nodes == 1) {
            let router = settings.listen.as_deref().and_then(|it| it.rsplit_once(':'));
            let beside_router = format!("{}:0", router.map_or("127.0.0.1", |(host, _)| host));
            settings.node_listen.get_or_insert(settings.advertise.clone().unwrap_or(beside_router));
        }
        if settings.node_listen.is_some() && has_default_nodes {
            settings.nodes = 1;
        }
    }

    fn fit_defaults(&mut self) {
        self.fit_host();
        let settings = &mut self.settings;
        if !self.origins.contains_key("cookie.secure") {
            settings.cookie.secure = settings.tls.cert_file.is_some();
        }
        if settings.demo {
            settings.counter.get_or_insert(true);
        }
        if settings.demo && !self.origins.contains_key("data_dir") {
            settings.data_dir = "./roost-demo".into();
        }
        if !self.origins.contains_key("cluster.tombstone_horizon") {
            let horizon = &mut settings.cluster.tombstone_horizon;
            *horizon = (*horizon).max(2 * settings.flush_every);
        }
        if let Some(memory) = settings.memory {
            let limits = &mut settings.limits;
            if !self.origins.contains_key("limits.in_flight_bytes") {
                let most = limits.in_flight_bytes;
                limits.in_flight_bytes = (memory / 4).clamp(MIN_IN_FLIGHT_BYTES, most);
            }
            if !self.origins.contains_key("limits.loads") {
                // A load holds a page of up to 2 MiB.
                limits.loads = limits.loads.min(limits.in_flight_bytes / (2 * MIB));
            }
        }
        if !self.origins.contains_key("bidder.notice_lifetime") {
            let lifetime = &mut settings.bidder.notice_lifetime;
            *lifetime = (*lifetime).min(settings.topics.retention);
        }
    }

    /// Blames the first key. A rule about a value that could not be read would only mislead.
    fn require(&mut self, holds: bool, keys: [&'static str; 2], rule: &str) {
        if holds || keys.iter().any(|key| self.unreadable.contains(key)) {
            return;
        }
        if let Some(origin) = keys.iter().find_map(|key| self.origins.get(key)) {
            self.fault(origin.clone(), format!("`{}` {rule}", keys[0]));
        }
    }
}
