//! What SIGHUP does: takes up the settings that can change, or none at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use roost_config::{LiveSettings, Reload, Settings, Sources};
use roost_metrics::{Exposition, Monitored};
use roost_router::RouterFiles;

use super::log::Log;
use super::parts::Parts;

pub struct Reloader {
    /// Flags and variables stay as they were at the start, and still override the file.
    pub sources: Sources,
    pub settings: LiveSettings,
    pub log: Log,
    pub outcomes: Arc<Outcomes>,
}

#[derive(Default)]
pub struct Outcomes {
    reloads: AtomicUsize,
    has_failed: AtomicBool,
    needing_restart: AtomicUsize,
}

impl Reloader {
    pub async fn reload(&self, parts: &Parts) {
        let reloaded = self.try_reload(parts).await;
        if let Err(error) = &reloaded {
            tracing::error!(error = format!("{error:#}"), "cannot reload; nothing has changed");
            // The access log may have been rotated all the same.
            if let Some(router) = &parts.router {
                router.reopen_access_log();
            }
        }
        self.outcomes.has_failed.store(reloaded.is_err(), Relaxed);
        self.outcomes.reloads.fetch_add(1, Relaxed);
    }

    async fn try_reload(&self, parts: &Parts) -> Result<()> {
        let reloaded = self.settings.get().reloaded_from(&Settings::load(&self.sources)?);
        let Reload { settings, changed, needs_restart } =
            reloaded.map_err(|key| anyhow!("`{key}` is gone; to remove it takes a restart"))?;
        if let Some(exposure) = settings.exposures().pop() {
            return Err(anyhow!(exposure));
        }
        if let Some(router) = &parts.router {
            router.use_files(RouterFiles::open(&settings)?);
        }
        // Nothing can fail from here on.
        self.log.reload(&settings);
        self.settings.set(settings);
        parts.reload_nodes().await;
        self.outcomes.needing_restart.store(needs_restart.len(), Relaxed);
        if !needs_restart.is_empty() {
            tracing::warn!(settings = needs_restart.join(", "), "these change only at a restart");
        }
        tracing::info!(changed = changed.join(", "), "reloaded the settings");
        Ok(())
    }
}

impl Monitored for Outcomes {
    fn measure(&self, metrics: &mut Exposition) {
        let help = "Reloads that have ended, well or not.";
        metrics.counter("roost_reloads_total", help, &[], self.reloads.load(Relaxed));
        let has_failed = u8::from(self.has_failed.load(Relaxed));
        metrics.gauge("roost_reload_failed", "1 if the last one was refused.", &[], has_failed);
        let (help, count) = ("Changes that it left out.", self.needing_restart.load(Relaxed));
        metrics.gauge("roost_settings_needing_restart", help, &[], count);
    }
}
