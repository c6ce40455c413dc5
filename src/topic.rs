//! `roost topic`.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Subcommand};
use roost_console::{Publication, TailOptions};
use roost_model::{Clock, SystemClock, TopicName};
use roost_pubsub::TailFrom;

use crate::admin::{Cluster, client};

#[derive(Subcommand)]
pub enum TopicCommand {
    /// Show a running cluster's topics, and how far behind their subscriptions are
    List {
        #[command(flatten)]
        cluster: Cluster,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Publish a file of events, or one message
    #[command(group(ArgGroup::new("what").required(true).multiple(true).args(["file", "data", "attribute"])))]
    Publish {
        #[arg(value_parser = TopicName::parse)]
        topic: TopicName,
        /// JSON Lines, a JSON array, CSV or TSV, gzipped or not; - is standard input
        #[arg(conflicts_with_all = ["data", "attribute", "key"])]
        file: Option<PathBuf>,
        /// The message. A JSON object is also an event for tasks
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        data: Option<OsString>,
        /// One of its attributes
        #[arg(long, value_name = "KEY=VALUE", value_parser = attribute)]
        attribute: Vec<(String, String)>,
        /// Its ordering key, which is its user
        #[arg(long, value_name = "USER")]
        key: Option<String>,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Print a topic's newest messages, and then those that arrive
    Tail {
        #[arg(value_parser = TopicName::parse)]
        topic: TopicName,
        /// Start with so many messages
        #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
        last: u64,
        /// Start this long ago, as in 15m, or at an RFC 3339 time
        #[arg(long, value_name = "WHEN", value_parser = moment_ms, conflicts_with = "last")]
        since: Option<u64>,
        /// Stop at the end of the topic
        #[arg(long)]
        no_follow: bool,
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
}

pub fn run(command: TopicCommand) -> Result<()> {
    let out = &mut io::stdout();

    match command {
        TopicCommand::List { cluster, json } => client(cluster)?.list_topics(json, out)?,
        TopicCommand::Publish { topic, file: Some(file), cluster, .. } => {
            let Publication { accepted, duplicates } =
                client(cluster)?.publish_file(&topic, &file)?;
            match duplicates {
                0 => eprintln!("published {accepted} events"),
                _ => eprintln!("published {accepted} events; {duplicates} more were repeats"),
            }
        }
        TopicCommand::Publish { topic, file: None, data, attribute, key, cluster } => {
            let (data, key) = (data.unwrap_or_default().into_vec(), key.unwrap_or_default());
            let attributes = attribute.into_iter().collect();
            let id = client(cluster)?.publish_message(&topic, &data, &attributes, &key)?;
            eprintln!("published message {id}");
        }
        TopicCommand::Tail { topic, last, since, no_follow, json, cluster } => {
            let from = since.map_or(TailFrom::Last(last), TailFrom::Since);
            let tailing = TailOptions { follows: !no_follow, as_json: json };
            client(cluster)?.tail_topic(topic.as_str(), from, tailing, out)?;
        }
    }
    Ok(())
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it has no `=`")
}

fn moment_ms(text: &str) -> Result<u64, &'static str> {
    let before_now = |ago: std::time::Duration| {
        SystemClock.wall_ms().saturating_sub(ago.as_millis().try_into().unwrap_or(u64::MAX))
    };
    (humantime::parse_duration(text).map(before_now))
        .or_else(|_| text.parse().map(|time: jiff::Timestamp| time.as_millisecond().max(0) as u64))
        .map_err(|_| "give a duration such as 15m, or a time such as 2026-01-31T09:30:00Z")
}
