//! The command line of `roost bench subscribe`.

use std::path::PathBuf;

use crate::args;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    #[arg(long, value_name = "N", default_value = "1000000", value_parser = args::one_to(20_000_000))]
    pub(super) events: usize,
    /// Their events take turns
    #[arg(long, value_name = "N", default_value = "10000", value_parser = args::one_to(10_000_000))]
    pub(super) users: usize,
    /// Times that the oldest of three nodes is killed and replaced
    #[arg(long, value_name = "N", default_value = "12")]
    pub(super) node_kills: u16,
    /// Times that a consumer is cut off and replaced
    #[arg(long, value_name = "N", default_value = "120")]
    pub(super) consumer_kills: u16,
    /// Write the files here, and keep them: JSON Lines in rows/, Parquet in parquet/
    #[arg(long, value_name = "DIR")]
    pub(super) keep_files: Option<PathBuf>,
    /// A variable for Roost's processes; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = args::variable)]
    pub(super) server_env: Vec<(String, String)>,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
}
