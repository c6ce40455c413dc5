//! What each node of a process gets from the settings.

use anyhow::{Context, Result, bail, ensure};
use roost_config::{Settings, Source};
use roost_host::StreamsOptions;
use roost_node::{NodeOptions, Sabotage};

use super::Role;
use super::plugins::PluginOptions;
use crate::certificates::Certificates;
use crate::inputs::Inputs;

const FREE_LOOPBACK_PORT: &str = "127.0.0.1:0";

pub fn node_options(role: Role, settings: &Settings) -> Result<Vec<(NodeOptions, PluginOptions)>> {
    // With an app it serves a real site, which must not bid for made-up campaigns.
    let inputs = Inputs::load(settings, role == Role::Up && settings.app.is_empty())?;
    let tls = Certificates(settings).for_nodes()?;
    ensure!(
        tls.is_some() || settings.peer_tls.ca_file.is_none(),
        "with peer_tls.ca_file, a node needs peer_tls.cert_file and peer_tls.key_file"
    );
    inputs.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let is_alone = role != Role::Up;
    let listen = if role == Role::Host { &settings.node_listen } else { &settings.listen };
    let own = |setting: &Option<String>| setting.clone().filter(|_| is_alone);
    let options = |index: usize| {
        let memcached = settings.memcached.as_deref().map(|first| port_after(first, index));
        let name = own(&settings.name).unwrap_or_else(|| format!("node-{}", index + 1));
        let is_own = |it: &&Source| match &it.node {
            Some(node) => *node == name,
            None => index == 0 || it.kafka().is_some(),
        };
        let streams = StreamsOptions {
            tasks: inputs.tasks.clone(),
            sources: settings.sources.iter().filter(is_own).cloned().collect(),
            sandbox: inputs.sandbox.clone(),
        };
        let node = NodeOptions {
            name,
            listen: own(listen).unwrap_or_else(|| FREE_LOOPBACK_PORT.into()),
            advertise: own(&settings.advertise),
            tls: tls.clone(),
            memcached: memcached.transpose()?,
            allows_flush_all: settings.store.flush_all.unwrap_or(settings.redis.is_none()),
            sabotage: sabotage(),
        };
        Ok((node, PluginOptions { streams, campaigns: inputs.campaigns.clone() }))
    };
    let count = if role == Role::Node { 1 } else { settings.nodes };
    let all = (0..count).map(options).collect::<Result<Vec<_>>>()?;
    // Nodes that run apart may share one file of settings.
    let named = settings.sources.iter().filter_map(|it| Some((it, it.node.as_ref()?)));
    let mut unknown = named.filter(|(_, node)| all.iter().all(|(it, _)| it.name != **node));
    if let Some((source, node)) = unknown.next().filter(|_| !is_alone && !all.is_empty()) {
        bail!("source {source} is for {node}, but the nodes are node-1 to node-{}", all.len());
    }
    Ok(all)
}

/// The address `steps` ports further on. Port 0 stays, as it picks a free one each time.
fn port_after(address: &str, steps: usize) -> Result<String> {
    let moved = address.rsplit_once(':').and_then(|(host, port)| match port.parse().ok()? {
        0u16 => Some(address.into()),
        port => Some(format!("{host}:{}", port.checked_add(steps.try_into().ok()?)?)),
    });
    moved.with_context(|| format!("--memcached {address} leaves no port for node {}", steps + 1))
}

fn sabotage() -> Option<Sabotage> {
    match std::env::var("SABOTAGE").ok().filter(|_| cfg!(feature = "sabotage"))?.as_str() {
        "fence" => Some(Sabotage::Fence),
        "gate" => Some(Sabotage::Gate),
        "recall" => Some(Sabotage::Recall),
        _ => None,
    }
}
