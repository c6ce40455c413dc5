//! `roost bench compare`: Roost and its peers, started here and measured side by side.

mod http_load;
mod options;
mod plot;
mod probe;
mod row;
mod rows;

use anyhow::{Context, Result, ensure};

pub use self::options::Options;
use self::row::Row;
use crate::experiment::score;
use crate::lab::{Core, Lab, find_program, version};
use crate::report::{Scorecard, Setup};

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
    score(options.roost.clone(), async |lab| (setup(lab, options), rows::run(lab, options).await))
}

fn setup(lab: &Lab, options: &Options) -> Setup {
    let (server, client) = (lab.core_ids(Core::Server)[0], lab.core_ids(Core::Client)[0]);
    let pinning = match server == client {
        true => format!("everything shares core {client}, so latencies and wall rates mislead"),
        false => format!(
            "servers on core {server}; the client on core {client}, \
             with Roost's Redis backend and master-sync"
        ),
    };
    let method = format!(
        "{} interleaved rounds of {:?}, {} of the slow rows; scale {}; one thread a server; \
         no Redis persists",
        options.rounds, options.duration, options.slow_rounds, options.scale
    );
    lab.describe(&[
        ("roost", version(lab.roost_path().filter(|_| !options.peers_only), "--version")),
        ("memcached", version(find_program("memcached"), "--version")),
        ("redis", version(find_program("redis-server"), "--version")),
        ("valkey", version(find_program("valkey-server"), "--version")),
        ("haproxy", version(find_program("haproxy"), "-v")),
        ("memtier", version(find_program("memtier_benchmark"), "--version")),
        ("pinning", pinning),
        ("method", method),
    ])
}
