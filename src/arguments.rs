//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use roost_config::Sources;

use crate::admin::AdminCommand;
use crate::flow::FlowCommand;
use crate::model::ModelCommand;
use crate::settings::sources;
use crate::topic::TopicCommand;
use crate::worker::WorkerCommand;

/// A low-latency serving tier for personalisation and real-time bidding.
#[derive(Parser)]
#[command(name = "roost", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run every role in one process: a whole cluster, or with --redis and --name one host of it
    Up(ServeFlags),
    /// Run a router, on Redis
    Router(ServeFlags),
    /// Run a node, on Redis
    Node(ServeFlags),
    /// Run the flush and the assignment of slots, on Redis
    MasterSync(ServeFlags),
    #[command(flatten)]
    Admin(AdminCommand),
    /// Check settings
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Check, run and submit JsFlow tasks and SQL queries
    #[command(subcommand)]
    Flow(FlowCommand),
    /// Deploy and watch workers: JavaScript that is fed by SQL queries
    #[command(subcommand)]
    Worker(WorkerCommand),
    /// Load, list and remove the models that price bids
    #[command(subcommand)]
    Model(ModelCommand),
    /// List topics, publish to one, or follow one
    #[command(subcommand)]
    Topic(TopicCommand),
    /// Put load on a server, or check its promises
    #[command(subcommand)]
    Bench(roost_bench::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// The child process of a `udf`
    #[command(name = crate::scripts::SUBCOMMAND, hide = true)]
    RunScripts,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Validate a settings file, and the tasks and campaigns that it names, without starting
    Check { file: PathBuf },
}

/// Values are checked with the other settings, so that every fault reads alike.
#[derive(Args)]
#[command(
    after_help = "Each flag is also a setting in the TOML file and a ROOST_* variable.\nSIGHUP reloads the file."
)]
pub struct ServeFlags {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to serve HTTP [default: 127.0.0.1:8080; for a node, a free loopback port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// For up with --name: where its node listens [default: --advertise, or a free port beside --listen]
    #[arg(long, value_name = "ADDR")]
    node_listen: Option<String>,
    /// Where routers reach this node, if not where it listens
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// Where to serve the admin API [default: 127.0.0.1:8081 for up and router, else off]
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
    /// A TCP listener beside each node's Unix socket; further nodes take the next ports
    #[arg(long, value_name = "ADDR")]
    memcached: Option<String>,
    /// This node's name, unique in the cluster
    #[arg(long)]
    name: Option<String>,
    /// The embedded backend and the sockets [default: ./roost-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// How many nodes `up` runs [default: 2; with --redis and --name, 1]
    #[arg(long, value_name = "N")]
    nodes: Option<String>,
    /// The Redis backend [default: embedded]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Another Redis, for the master
    #[arg(long, value_name = "URL")]
    master_redis: Option<String>,
    /// How often the queue is flushed to the master [default: 60s]
    #[arg(long, value_name = "DURATION")]
    flush_every: Option<String>,
    /// Whether a reply waits for its writes to be in the queue [default: queued]
    #[arg(long, value_name = "queued|local")]
    durability: Option<String>,
    /// Each node's cap on memory, such as 4GiB; beyond it users are evicted [default: none]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// Serving threads [default: the cores available]
    #[arg(long, value_name = "N")]
    threads: Option<String>,
    /// Your HTTP app, as host:port or unix:PATH. Repeat it for each worker
    #[arg(long, value_name = "ADDR")]
    app: Vec<String>,
    /// A path at which a healthy app answers 2xx [default: it must accept a connection]
    #[arg(long, value_name = "PATH")]
    app_health: Option<String>,
    /// A JsFlow or SQL file, or a folder of them [default: the examples for up without --app or --name]
    #[arg(long, value_name = "PATH")]
    tasks: Option<String>,
    /// A TOML file of campaigns [default: the examples for up without --app or --name]
    #[arg(long, value_name = "FILE")]
    campaigns: Option<String>,
    /// Ingest TOPIC[@NODE]=file:PATH, =unix:PATH or =kafka://HOST:PORT/KAFKA_TOPIC. May be repeated
    #[arg(long = "source", alias = "sources", value_name = "SOURCE")]
    sources: Vec<String>,
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, value_name = "LEVEL")]
    log: Option<String>,
    /// How log lines are written [default: text]
    #[arg(long, value_name = "text|json")]
    log_format: Option<String>,
    /// A file for a line on each request, or - for standard error
    #[arg(long, value_name = "FILE")]
    access_log: Option<String>,
    /// Serve /_roost/count, also beside an app or beyond loopback
    #[arg(long)]
    counter: bool,
    /// For up: send it made-up traffic, so that the console has something to show
    #[arg(long)]
    demo: bool,
    /// Print one line of JSON when ready
    #[arg(long)]
    json: bool,
}

impl ServeFlags {
    pub fn into_sources(self) -> Sources {
        let listed = |all: Vec<String>| Some(all.join(",")).filter(|all| !all.is_empty());
        let flags = [
            ("listen", self.listen),
            ("node_listen", self.node_listen),
            ("advertise", self.advertise),
            ("admin", self.admin),
            ("memcached", self.memcached),
            ("name", self.name),
            ("data_dir", self.data_dir),
            ("nodes", self.nodes),
            ("redis", self.redis),
            ("master_redis", self.master_redis),
            ("flush_every", self.flush_every),
            ("durability", self.durability),
            ("memory", self.memory),
            ("threads", self.threads),
            ("app", listed(self.app)),
            ("app_health", self.app_health),
            ("tasks", self.tasks),
            ("campaigns", self.campaigns),
            ("sources", listed(self.sources)),
            ("log", self.log),
            ("log_format", self.log_format),
            ("access_log", self.access_log),
            ("counter", self.counter.then(|| "true".into())),
            ("demo", self.demo.then(|| "true".into())),
            ("json", self.json.then(|| "true".into())),
        ];
        sources(self.config, flags)
    }
}
