//! `roost bench compare`: Roost and its peers, started here and measured side by side.

mod http_load;
mod options;
mod plot;
mod probe;
mod row;
mod rows;
mod stacks;
mod visitors;

use anyhow::{Context, Result, ensure};

pub use self::options::Options;
use self::row::Row;
use crate::experiment::score_in;
use crate::lab::{Core, Lab, RedisKind, find_program, folder_on_disk, version};
use crate::report::{Scorecard, Setup, latency_note};

/// Runs the comparison, which pins the calling thread to the client's core.
pub fn run(options: &Options) -> Result<Scorecard> {
    for program in options.roost.iter().chain(&options.baseline).chain(&options.shop) {
        ensure!(program.is_file(), "there is no program at {}", program.display());
    }
    if let Some(path) = &options.plot {
        ensure!(options.wants(Row::Bids), "--plot needs the row `bids`");
        // An unwritable path must fail now, not after minutes of measuring.
        let opened = std::fs::File::options().create(true).append(true).open(path);
        opened.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let measure = async |lab: &Lab| (setup(lab, options), rows::run(lab, options).await);
    score_in(folder_on_disk()?, options.roost.clone(), measure)
}

fn setup(lab: &Lab, options: &Options) -> Setup {
    let (server, client) = (lab.core_ids(Core::Server)[0], lab.core_ids(Core::Client)[0]);
    let pinning = match server == client {
        true => format!("everything shares core {client}, so latencies and wall rates mislead"),
        false => format!(
            "servers on core {server}; the client on core {client}, \
             with each backend and any separate master-sync"
        ),
    };
    let method = format!(
        "{} interleaved rounds of {:?}, {} of the slow rows; scale {}; one thread a server; \
         a Redis that is a backend syncs each write",
        options.rounds, options.duration, options.slow_rounds, options.scale
    );
    let disk = match lab.time_syncs() {
        Ok(times) => latency_note("an append and its sync", &times),
        Err(error) => format!("cannot sync: {error:#}"),
    };
    let peers = Vec::from_iter(RedisKind::installed().into_iter().map(|kind| kind.name));
    lab.describe(&[
        ("disk", disk),
        ("roost", version(lab.roost_path().filter(|_| !options.peers_only), "--version")),
        ("memcached", version(find_program("memcached"), "--version")),
        ("backend", version(find_program("redis-server"), "--version")),
        ("redis", peers.join(", ")),
        ("haproxy", version(find_program("haproxy"), "-v")),
        ("memtier", version(find_program("memtier_benchmark"), "--version")),
        ("pinning", pinning),
        ("method", method),
    ])
}
