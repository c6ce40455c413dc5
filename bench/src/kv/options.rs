//! The command line of `roost bench kv`.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::args;

pub const MAX_KEYS: u64 = 1_000_000_000;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// host:port or unix:PATH
    #[arg(long, value_name = "ADDR", default_value = "unix:./roost-data/node-1.sock")]
    pub(crate) server: String,
    /// Connections, shared out over the threads
    #[arg(long, value_name = "N", default_value = "50", value_parser = args::one_to(10_000))]
    pub(crate) connections: usize,
    /// Operations that a connection sends before it waits for their replies
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(4096))]
    pub(crate) pipeline: usize,
    /// The mix of operations
    #[arg(long, value_name = "SETS:GETS", default_value = "1:10", value_parser = parse_mix)]
    pub(crate) ratio: (u32, u32),
    /// Starts every key; with --user-keys it follows the user
    #[arg(long, value_name = "TEXT", default_value = "bench:")]
    pub(crate) key_prefix: String,
    /// Give each key a user of its own, as {USER}:…
    #[arg(long)]
    pub(crate) user_keys: bool,
    /// Keys to preload, and then to choose from at random
    #[arg(long, value_name = "N", default_value = "100000", value_parser = args::one_to(MAX_KEYS))]
    pub(crate) keys: usize,
    /// Skip the preload, as an earlier run has stored the keys
    #[arg(long)]
    pub(crate) no_preload: bool,
    /// The length of every key
    #[arg(long, value_name = "N", default_value = "40", value_parser = args::one_to(250))]
    pub(crate) key_bytes: usize,
    /// The length of every value
    #[arg(long, value_name = "N", default_value = "100", value_parser = args::one_to(1 << 20))]
    pub(crate) value_bytes: usize,
    /// The share of gets that ask for a stored key, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = parse_share)]
    pub(crate) hit_rate: f64,
    /// Keys in each get
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(1000))]
    pub(crate) multiget: usize,
    /// Use mg and ms instead of get and set
    #[arg(long)]
    pub(crate) meta: bool,
    /// Speak to Redis, with GET and SET
    #[arg(long, conflicts_with = "meta")]
    pub(crate) resp: bool,
    /// What a classic set gives its key, or 0 for none.
    #[arg(skip)]
    pub(crate) exptime: u64,
    /// If there are any, the load chooses among these key numbers and no others.
    #[arg(skip)]
    pub(crate) only_keys: Vec<u64>,
    /// How long to measure, after the preload
    #[arg(long, default_value = "10s", value_parser = args::duration)]
    pub(crate) duration: Duration,
    /// Threads of the load generator
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(1024))]
    pub(crate) threads: usize,
    /// How long to wait for a reply
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = args::duration)]
    pub(crate) timeout: Duration,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
}

fn parse_mix(text: &str) -> Result<(u32, u32)> {
    let part = |text: &str| text.parse::<u16>().ok().map(u32::from);
    text.split_once(':')
        .and_then(|(sets, gets)| part(sets).zip(part(gets)))
        .filter(|&mix| mix != (0, 0))
        .context("expected two whole numbers that are not both 0, such as 1:10")
}

fn parse_share(text: &str) -> Result<f64> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.context("expected a number from 0 to 1, such as 0.9")
}
