//! The rows that send gets and sets to a node, memcached, Redis and Valkey.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::args::{self, flag_value};
use crate::compare::options::{Keys, Options};
use crate::compare::row::{Row, Sections};
use crate::experiment::interleave;
use crate::kv;
use crate::lab::{
    CpuMeter, Lab, REPLICATED_PREFIX, RedisKind, Roost, Server, TcpServer, Topology, await_shipped,
};
use crate::launch::STEP_TIMEOUT;
use crate::report::{Series, Target};
use crate::stats::Cost;

const KEYS: usize = 100_000;
pub const PLAIN_PREFIX: &str = "plain:";

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    OneConnection,
    FiftyConnections,
    Pipelined,
    PipelinedClassic,
    Multiget,
}

#[derive(Clone)]
pub struct Store {
    pub name: String,
    pub load: kv::Options,
    pub meter: CpuMeter,
    /// The socket of a node, whose shipping is part of its cost.
    node_socket: Option<String>,
    /// A TCP address that the one-connection workload uses instead of the socket.
    tcp: Option<String>,
}

impl Store {
    pub fn peer(name: &str, server: &Server, count: usize) -> Result<Self> {
        let mut load: kv::Options = args::parse("kv")?;
        (load.server, load.keys, load.timeout) = (server.address(), count, STEP_TIMEOUT);
        let meter = CpuMeter::of_server(server.id());
        Ok(Self { name: name.into(), load, meter, node_socket: None, tcp: None })
    }

    fn redis(name: &str, redis: &TcpServer, count: usize) -> Result<Self> {
        let mut store = Self::peer(name, &redis.server, count)?;
        (store.load.resp, store.tcp) = (true, Some(redis.tcp.clone()));
        Ok(store)
    }

    pub fn roost(roost: &Roost<'_>, keys: Keys, count: usize) -> Result<Self> {
        let mut store = Self::peer(&format!("roost {}", flag_value(keys)), roost.node(), count)?;
        match keys {
            Keys::User => store.load.user_keys = true,
            Keys::OneUser => store.load.key_prefix = "{one}:".into(),
            Keys::Plain => store.load.key_prefix = PLAIN_PREFIX.into(),
            Keys::Replicated => store.load.key_prefix = REPLICATED_PREFIX.into(),
        }
        (store.meter, store.node_socket) = (roost.meter(), Some(roost.node().socket.clone()));
        Ok(store)
    }

    async fn finish_work(&self) -> Result<()> {
        match &self.node_socket {
            Some(socket) => await_shipped(socket).await,
            None => Ok(()),
        }
    }

    pub async fn preload(&self) -> Result<()> {
        kv::preload(&self.load)?;
        self.finish_work().await
    }

    /// Runs the workload, and returns its median latency in microseconds and its cost.
    pub async fn measure(&self, duration: Duration, workload: Workload) -> Result<(f64, Cost)> {
        let mut load = kv::Options { duration, ..self.load.clone() };
        match workload {
            Workload::OneConnection => {
                (load.connections, load.server) = (1, self.tcp.clone().unwrap_or(load.server));
            }
            Workload::FiftyConnections => {}
            Workload::Pipelined => (load.pipeline, load.meta) = (16, !load.resp),
            Workload::PipelinedClassic => load.pipeline = 16,
            Workload::Multiget => load.multiget = 16,
        }
        let mut median = 0.0;
        let cost = self.meter.measure(async {
            let (operations, latencies) = kv::run_without_errors(&load)?;
            median = latencies.micros_at(0.5);
            self.finish_work().await.map(|()| operations)
        });
        let cost = cost.await.with_context(|| format!("while measuring {}", self.name))?;
        Ok((median, cost))
    }
}

pub async fn run(lab: &Lab, options: &Options, rows: &[Row], done: &mut Sections) -> Result<()> {
    let count = options.scaled(KEYS);
    let is_against_redis = |row: &Row| matches!(row, Row::LatencyRedis | Row::PipelineRedis);
    let (mut clusters, mut servers) = (Vec::new(), Vec::new());
    let (mut ours, mut memcached, mut redises) = (Vec::new(), Vec::new(), Vec::new());
    let mut baseline = Vec::new();
    for ((build, binary), stores) in options.builds().zip([&mut ours, &mut baseline]) {
        for &mode in options.modes() {
            let roost =
                Roost::start(lab, Topology { binary: binary.clone(), ..Topology::synced(mode) })
                    .await?;
            for &keys in &options.keys {
                let name = format!("{build} {} {}", flag_value(keys), flag_value(mode));
                stores.push(Store { name, ..Store::roost(&roost, keys, count)? });
            }
            clusters.push(roost);
        }
    }
    if !rows.iter().all(is_against_redis) {
        let server = lab.memcached().await?;
        memcached.push(Store::peer("memcached", &server, count)?);
        servers.push(server);
    }
    for kind in RedisKind::installed().iter().filter(|_| rows.iter().any(is_against_redis)) {
        let redis = lab.redis_peer(kind).await?;
        redises.push(Store::redis(&kind.name, &redis, count)?);
        servers.push(redis.server);
    }
    for store in ours.iter().chain(&baseline).chain(&memcached).chain(&redises) {
        store.preload().await?;
    }

    let plan: [(Workload, &[Row]); 4] = [
        (Workload::OneConnection, &[Row::Latency, Row::LatencyRedis]),
        (Workload::FiftyConnections, &[Row::Operations]),
        (Workload::Pipelined, &[Row::Pipeline, Row::PipelineRedis]),
        (Workload::Multiget, &[Row::Multiget]),
    ];
    for (workload, all) in plan {
        let wanted: Vec<Row> = all.iter().copied().filter(|row| rows.contains(row)).collect();
        if wanted.is_empty() {
            continue;
        }
        let peers_of = |row: &Row| if is_against_redis(row) { &redises } else { &memcached };
        let stores = ours.iter().chain(&baseline).chain(wanted.iter().flat_map(peers_of));
        let mut series = measure_all(options, workload, stores.collect()).await?.into_iter();
        let our_series: Vec<_> = series.by_ref().take(ours.len()).collect();
        let baseline_series: Vec<_> = series.by_ref().take(baseline.len()).collect();
        for row in wanted {
            let theirs: Vec<_> = series.by_ref().take(peers_of(&row).len()).collect();
            let mut section = row.section();
            match workload {
                Workload::OneConnection => section.compare(&theirs, &our_series, row.target()),
                _ => section.compare(&our_series, &theirs, row.target()),
            }
            section.set_beside(&our_series, &baseline_series);
            if row == Row::PipelineRedis {
                let is_absent = |peer: &&str| !theirs.iter().any(|it| it.name.starts_with(peer));
                for peer in ["valkey", "redis 8"].into_iter().filter(is_absent) {
                    section.leave_out(&format!("roost / {peer}"), "it is not on the PATH");
                }
            }
            if row == Row::Pipeline {
                let stores = ours.iter().chain(&memcached).collect();
                let mut classic = measure_all(options, Workload::PipelinedClassic, stores).await?;
                classic.iter_mut().for_each(|series| series.name += " (get)");
                let (our_series, theirs) = classic.split_at(ours.len());
                section.compare(our_series, theirs, Target::NONE);
                let why = "(get) is not judged: memcached makes a system call for each classic get";
                section.notes.push(why.into());
            }
            done.insert(row, section);
        }
    }
    Ok(())
}

async fn measure_all(
    options: &Options,
    workload: Workload,
    mut stores: Vec<&Store>,
) -> Result<Vec<Series>> {
    let samples = interleave(options.rounds, &mut stores, async |store| {
        let (median, cost) = store.measure(options.duration, workload).await?;
        let is_latency = workload == Workload::OneConnection;
        Ok((if is_latency { median } else { cost.per_second_of(cost.server) }, cost))
    });
    let named = samples.await?.into_iter().zip(stores);
    Ok(named.map(|(rounds, store)| Series::costed(&store.name, &rounds)).collect())
}
