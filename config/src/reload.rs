//! The settings that a running process can change.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::Settings;
use crate::definitions::{DEFINITIONS, Definition};

/// Each of these is read from [`LiveSettings`], or is handed to its user at a reload.
const RELOADABLE: &[&str] = &[
    "admin_token",
    "read_token",
    "admin_hosts",
    "app",
    "app_health",
    "error_page",
    "log",
    "log_format",
    "access_log",
    "access_log_format",
    "access_log_query",
    "access_log_headers",
    "server_timing",
    "trusted_proxies",
    "behind_proxy",
    "bidder.sync_targets",
    "limits.connections",
    "limits.requests",
    "limits.requests_per_user",
    "limits.header_bytes",
    "limits.body_bytes",
    "limits.inflated_bytes",
    "timeouts.header",
    "timeouts.app",
    "timeouts.app_idle",
    "timeouts.app_check",
    "timeouts.unready",
];

/// A process's settings as of its last reload. Clones share them.
#[derive(Clone, Default)]
pub struct LiveSettings(Arc<ArcSwap<Settings>>);

impl LiveSettings {
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(settings)))
    }

    /// This is cheap unless the result is kept across a wait.
    #[inline]
    pub fn get(&self) -> impl Deref<Target = Arc<Settings>> + Send + use<> {
        self.0.load()
    }

    pub fn set(&self, settings: Settings) {
        self.0.store(Arc::new(settings));
    }
}

/// What a running process can take of newly loaded settings.
pub struct Reload {
    pub settings: Settings,
    pub changed: Vec<&'static str>,
    /// These differ too, and keep their values.
    pub needs_restart: Vec<&'static str>,
}

impl Settings {
    pub fn is_reloadable(key: &str) -> bool {
        RELOADABLE.contains(&key)
    }

    /// Fails with the key of a setting that has gone, as is likely in a file that is half written.
    pub fn reloaded_from(&self, loaded: &Self) -> Result<Reload, &'static str> {
        if !self.app.is_empty() && loaded.app.is_empty() {
            return Err("app");
        }
        if self.admin_token.is_some() && loaded.admin_token.is_none() {
            return Err("admin_token");
        }
        let mut settings = self.clone();
        let (mut changed, mut needs_restart) = (Vec::new(), Vec::new());
        for Definition { key, differs, copy, .. } in DEFINITIONS {
            // Whether there is an app decides how a node watches its sockets, and what else it runs.
            let is_fixed = !Self::is_reloadable(key) || *key == "app" && self.app.is_empty();
            match differs(self, loaded) {
                false => {}
                true if is_fixed => needs_restart.push(*key),
                true => {
                    copy(&mut settings, loaded);
                    changed.push(*key);
                }
            }
        }
        Ok(Reload { settings, changed, needs_restart })
    }
}
