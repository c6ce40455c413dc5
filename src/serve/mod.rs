//! The serving commands: start a role's parts, say so, wait for a signal, and stop them in order.

mod announce;
mod backend;
mod demo;
mod log;
mod node_options;
mod parts;
mod plugins;

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use roost_backend::{Backend, BackendError};
use roost_config::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;

use self::parts::Parts;
use crate::arguments::ServeFlags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A whole cluster in one process.
    Up,
    /// Every role, with one node that other hosts reach.
    Host,
    Router,
    Node,
    MasterSync,
}

impl Role {
    fn command(self) -> &'static str {
        match self {
            Self::Up | Self::Host => "up",
            Self::Router => "router",
            Self::Node => "node",
            Self::MasterSync => "master-sync",
        }
    }
}

pub fn run(role: Role, flags: ServeFlags) -> Result<()> {
    let settings = flags.into_settings()?;
    let role = if role == Role::Up && settings.node_listen.is_some() { Role::Host } else { role };
    ensure!(
        role == Role::Up || settings.redis.is_some(),
        "a role in a process of its own needs --redis URL; `roost up` runs without Redis"
    );
    ensure!(role != Role::Node || settings.name.is_some(), "a node needs --name NAME");
    ensure!(role == Role::Up || !settings.demo, "--demo is for `roost up`");
    ensure!(
        role != Role::Up || !settings.names_a_host || settings.nodes == 0,
        "a named `roost up` on Redis is one host of a cluster, with one node: leave `nodes` unset"
    );
    if let Some(exposure) = settings.exposures().into_iter().next() {
        bail!(exposure);
    }
    if settings.demo {
        demo::claim_folder(&settings.data_dir)?;
    }
    log::start(&settings);
    if settings.memory.is_some() {
        // Huge pages speed the store up, but each is resident in full however little is in use.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
    crate::runtime()?.block_on(serve(role, &settings))
}

async fn serve(role: Role, settings: &Settings) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut next_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let (mut parts, backend) = (Parts::default(), SetOnce::new());
    let started = tokio::select! {
        started = parts.start(role, settings, &backend) => Some(started),
        cause = broken(&backend) => return Err(cause),
        () = next_signal() => None,
    };
    if started.transpose()?.is_some() {
        announce::ready(role, settings, &parts);
        tokio::select! {
            () = next_signal() => {}
            cause = broken(&backend) => return Err(cause),
        }
    }
    tracing::info!("stopping; a second signal ends the process at once");
    tokio::select! {
        stopped = parts.stop(role) => stopped,
        () = next_signal() => bail!("stopped before all writes were shipped"),
    }
}

/// Nothing can be stored any more, so there is no orderly stop.
async fn broken(backend: &SetOnce<Arc<dyn Backend>>) -> anyhow::Error {
    let cause = backend.wait().await.broken().await;
    let remedy = match cause {
        BackendError::Refiled(_) => "give this process the same prefixes",
        _ => "make room or mend the disk",
    };
    anyhow!("{cause}. All that was stored is kept: {remedy}, and start again")
}
