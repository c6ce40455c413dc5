//! The rows that send HTTP requests: the router against HAProxy, counters against a usual stack.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::args::flag_value;
use crate::compare::http_load::HttpLoad;
use crate::compare::options::Options;
use crate::compare::row::Row;
use crate::experiment::interleave;
use crate::lab::{
    Core, CpuMeter, Durability, Lab, Roost, Server, StubServer, Topology, await_shipped,
};
use crate::launch::{STEP_TIMEOUT, until};
use crate::report::{Section, Series};
use crate::stats::Cost;

const USERS: usize = 10_000;
/// The usual stack gives no read-your-writes, so a user must not return at once.
const MIN_USERS: usize = 500;
/// Where the example app logs its writes.
const LIST: &str = "shop:writes";

/// Where a stack sends its writes after replying. That work counts in its cost.
enum WriteBehind {
    None,
    Node(String),
    List(Box<redis::Connection>),
}

struct Stack {
    name: String,
    load: HttpLoad,
    meter: CpuMeter,
    write_behind: WriteBehind,
}

impl Stack {
    async fn measure(&mut self, duration: Option<Duration>) -> Result<Cost> {
        let cost = self.meter.measure(async {
            let requests = match duration {
                Some(duration) => self.load.run_for(duration)?,
                None => self.load.warm_up()?,
            };
            match &mut self.write_behind {
                WriteBehind::None => {}
                WriteBehind::Node(socket) => await_shipped(socket).await?,
                WriteBehind::List(redis) => {
                    until("every write to be in the list", Duration::from_millis(1), async || {
                        let length: u64 = redis::cmd("LLEN").arg(LIST).query(redis)?;
                        Ok((length == requests).then_some(()))
                    })
                    .await?;
                }
            }
            Ok(requests)
        });
        let cost = cost.await.with_context(|| format!("while measuring {}", self.name))?;
        if let WriteBehind::List(redis) = &mut self.write_behind {
            redis::cmd("DEL").arg(LIST).exec(redis)?;
        }
        Ok(cost)
    }
}

fn http_load(options: &Options, address: &str, method: &str, path: &str) -> HttpLoad {
    HttpLoad::new(address, method, path, options.scaled(USERS).max(MIN_USERS))
}

async fn measure_all(
    options: &Options,
    stacks: &mut [Stack],
    judged: fn(&Cost) -> Duration,
) -> Result<Vec<Series>> {
    for stack in &mut *stacks {
        stack.measure(None).await?;
    }
    let samples = interleave(options.rounds, stacks, async |stack| {
        let cost = stack.measure(Some(options.duration)).await?;
        Ok((cost.per_second_of(judged(&cost)), cost))
    });
    let named = samples.await?.into_iter().zip(stacks);
    Ok(named.map(|(rounds, stack)| Series::costed(&stack.name, &rounds)).collect())
}

pub async fn router(lab: &Lab, options: &Options) -> Result<Section> {
    let stack = |name: &str, address: &str, meter| Stack {
        name: name.into(),
        load: http_load(options, address, "GET", "/_roost/count"),
        meter,
        write_behind: WriteBehind::None,
    };
    let backend = StubServer::start()?;
    let haproxy = lab.haproxy(&backend.address, None).await?;
    let mut stacks = vec![stack("haproxy", &haproxy.tcp, CpuMeter::of_server(haproxy.server.id()))];
    let mut clusters = Vec::new();
    for (name, binary) in options.builds() {
        let Some(&mode) = options.modes().first() else { break };
        let topology = Topology {
            binary,
            nodes_on: Core::Client,
            ..Topology::new(mode).with_router(Core::Server)
        };
        let roost = Roost::start(lab, topology).await?;
        let ((router, address), CpuMeter { server, backend }) = (roost.router()?, roost.meter());
        let meter = CpuMeter { server: vec![router], backend: [server, backend].concat() };
        stacks.push(stack(&format!("{name} router"), &address, meter));
        clusters.push(roost);
    }
    let series = measure_all(options, &mut stacks, |cost| cost.server).await?;
    let mut section = Row::Router.section();
    let (ours, baseline) = series[1..].split_at(series.len().min(2) - 1);
    section.compare(ours, &series[..1], Row::Router.target());
    section.set_beside(ours, baseline);
    let note = "the backends, a node and a stand-in for one, are on the client's core";
    section.notes.push(note.into());
    Ok(section)
}

async fn usual_stack(
    lab: &Lab,
    options: &Options,
    app: &Path,
    mode: Durability,
    keep: &mut Vec<Server>,
) -> Result<Stack> {
    let (memcached, redis) = (lab.memcached().await?, lab.redis("redis", Core::Client).await?);
    let (name, flags): (_, &[_]) = match mode {
        Durability::Queued => ("usual stack, push awaited", &["--write-log", &redis.tcp]),
        Durability::Local => {
            ("usual stack, push not awaited", &["--write-log", &redis.tcp, "--no-wait"])
        }
    };
    let shop = lab.shop(app, flags).await?;
    let haproxy = lab.haproxy(&format!("unix@{}", shop.socket), Some(&memcached)).await?;
    let list = redis::Client::open(format!("redis://{}", redis.tcp))?.get_connection()?;
    list.set_read_timeout(Some(STEP_TIMEOUT))?;
    let servers = [haproxy.server, shop, memcached];
    let server = servers.iter().map(|server| server.id()).collect();
    let meter = CpuMeter { server, backend: vec![redis.server.id()] };
    keep.extend(servers.into_iter().chain([redis.server]));
    let load = http_load(options, &haproxy.tcp, "POST", "/count");
    Ok(Stack { name: name.into(), load, meter, write_behind: WriteBehind::List(list.into()) })
}

pub async fn counters(lab: &Lab, options: &Options, rows: &[Row]) -> Result<Vec<Section>> {
    let beside = || Some(lab.roost_path()?.with_file_name("examples").join("shop"));
    let Some(app) = options.shop.clone().or_else(beside).filter(|path| path.is_file()) else {
        let why =
            "build the example app with `cargo build --release --example shop`, or give --shop";
        return Ok(rows.iter().map(|row| row.not_run(why)).collect());
    };
    let our_rows = if options.peers_only { &[] } else { rows };
    let (mut stacks, mut servers, mut clusters) = (Vec::new(), Vec::new(), Vec::new());
    for &mode in &options.durability {
        stacks.push(usual_stack(lab, options, &app, mode, &mut servers).await?);
        for (name, binary) in options.builds().filter(|_| !our_rows.is_empty()) {
            let shop = lab.shop(&app, &[]).await?;
            let node_flags = vec!["--app".into(), shop.address(), "--counter".into()];
            let topology =
                Topology { binary, node_flags, ..Topology::new(mode).with_router(Core::Server) };
            let roost = Roost::start(lab, topology).await?;
            let (router, address) = roost.router()?;
            for &row in our_rows {
                let (path, app) = match row {
                    Row::CounterApp => ("/count", Some(shop.id())),
                    _ => ("/_roost/count", None),
                };
                let mut meter = roost.meter();
                meter.server.extend([router].into_iter().chain(app));
                stacks.push(Stack {
                    name: format!("{name} {}", flag_value(mode)),
                    load: http_load(options, &address, "POST", path),
                    meter,
                    write_behind: WriteBehind::Node(roost.node().socket.clone()),
                });
            }
            servers.push(shop);
            clusters.push(roost);
        }
    }
    let series = measure_all(options, &mut stacks, |cost| cost.server + cost.backend).await?;
    let section = |(place, row): (usize, &Row)| {
        let mut section = row.section();
        for of_mode in series.chunks(1 + our_rows.len() * options.builds().count()) {
            let (usual, builds) = of_mode.split_at(1);
            let of_build = |build| {
                builds.get(build * rows.len() + place).map_or(&[][..], std::slice::from_ref)
            };
            section.compare(of_build(0), usual, row.target());
            section.set_beside(of_build(0), of_build(1));
        }
        let note = "the rate counts server and backend; each side's Redis is on the client's core";
        section.notes.push(note.into());
        section
    };
    Ok(rows.iter().enumerate().map(section).collect())
}
