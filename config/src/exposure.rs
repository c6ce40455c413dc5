//! Listeners that would let other hosts in unchecked.

use std::net::ToSocketAddrs;

use crate::Settings;

impl Settings {
    /// Why a process must not listen with these settings. They are no faults of the file, as a
    /// client may read the same one, and the token may come from the environment.
    pub fn exposures(&self) -> Vec<String> {
        let admin = beyond_loopback(&self.admin).filter(|_| self.admin_token.is_none());
        let memcached =
            beyond_loopback(&self.memcached).filter(|_| !self.memcached_beyond_loopback);
        let admin = admin.map(|address| {
            format!(
                "the admin address {address} is not loopback, so it needs a token: set \
                 ROOST_ADMIN_TOKEN or `admin_token`, as from `openssl rand -hex 24`"
            )
        });
        let memcached = memcached.map(|address| {
            format!(
                "the memcached address {address} is not loopback, and whoever reaches it can read \
                 and write every key: set `memcached_beyond_loopback = true` to allow that"
            )
        });
        let reading = (self.read_token.is_some() && self.admin_token.is_none()).then(|| {
            "`read_token` limits nobody while callers without a token may do everything: set \
             ROOST_ADMIN_TOKEN or `admin_token` too"
                .into()
        });
        admin.into_iter().chain(reading).chain(memcached).collect()
    }

    /// Whoever reaches the built-in counter can store keys, so a router offers it only on loopback.
    pub fn router_allows_counter(&self) -> bool {
        self.counter.unwrap_or_else(|| beyond_loopback(&self.listen).is_none())
    }

    pub fn node_allows_counter(&self) -> bool {
        self.counter.unwrap_or(self.app.is_empty())
    }
}

/// A name that does not resolve is left for the bind to report.
fn beyond_loopback(address: &Option<String>) -> Option<&str> {
    let mut resolved = address.as_deref()?.to_socket_addrs().ok()?;
    address.as_deref().filter(|_| resolved.any(|it| !it.ip().to_canonical().is_loopback()))
}
