//! The rows that send HTTP requests: the router against HAProxy, counters against the usual stack.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::args::name_of;
use crate::compare::options::Options;
use crate::compare::row::{Row, Sections, not_run};
use crate::compare::visitors::Visitors;
use crate::experiment::interleave;
use crate::lab::{Accounts, Core, Durability, Lab, Roost, Server, Shape, Trivial, shipped};
use crate::launch::{PATIENCE, until};
use crate::report::{Section, Series};
use crate::stats::Cost;

const VISITORS: usize = 10_000;
/// The usual stack gives no read-your-writes, so a visitor must not return at once.
const FEWEST_VISITORS: usize = 500;
/// Where the example app logs its writes.
const LIST: &str = "shop:writes";

/// Where writes go after their reply, which is part of their cost.
enum Trail {
    None,
    Node(String),
    List(Box<redis::Connection>),
}

struct Site {
    name: String,
    visitors: Visitors,
    accounts: Accounts,
    trail: Trail,
}

impl Site {
    async fn visit(&mut self, duration: Option<Duration>) -> Result<Cost> {
        let cost = self.accounts.charge(async {
            let requests = match duration {
                Some(duration) => self.visitors.run_for(duration)?,
                None => self.visitors.introduce()?,
            };
            match &mut self.trail {
                Trail::None => {}
                Trail::Node(socket) => shipped(socket).await?,
                Trail::List(redis) => {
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
        if let Trail::List(redis) = &mut self.trail {
            redis::cmd("DEL").arg(LIST).exec(redis)?;
        }
        Ok(cost)
    }
}

fn visitors(options: &Options, address: &str, method: &str, path: &str) -> Visitors {
    Visitors::new(address, method, path, options.scaled(VISITORS).max(FEWEST_VISITORS))
}

async fn measure_all(
    options: &Options,
    sites: &mut [Site],
    judged: fn(&Cost) -> Duration,
) -> Result<Vec<Series>> {
    for site in &mut *sites {
        site.visit(None).await?;
    }
    let samples = interleave(options.rounds, sites, async |site| {
        let cost = site.visit(Some(options.duration)).await?;
        Ok((cost.per_second_of(judged(&cost)), cost))
    });
    let named = samples.await?.into_iter().zip(sites);
    Ok(named.map(|(rounds, site)| Series::costed(&site.name, &rounds)).collect())
}

pub async fn router(lab: &Lab, options: &Options) -> Result<Section> {
    let site = |name: &str, address: &str, accounts| Site {
        name: name.into(),
        visitors: visitors(options, address, "GET", "/_roost/count"),
        accounts,
        trail: Trail::None,
    };
    let backend = Trivial::start()?;
    let haproxy = lab.haproxy(&backend.address, None).await?;
    let mut sites = vec![site("haproxy", &haproxy.tcp, Accounts::of_server(haproxy.server.id()))];
    let mut clusters = Vec::new();
    if let Some(&mode) = options.modes().first() {
        let shape =
            Shape { nodes_on: Core::Client, router_on: Some(Core::Server), ..Shape::new(mode) };
        let roost = Roost::start(lab, shape).await?;
        let ((router, address), Accounts { server, backend }) = (roost.router()?, roost.accounts());
        let accounts = Accounts { server: vec![router], backend: [server, backend].concat() };
        sites.push(site("roost router", &address, accounts));
        clusters.push(roost);
    }
    let series = measure_all(options, &mut sites, |cost| cost.server).await?;
    let mut section = Row::Router.section();
    section.compare(&series[1..], &series[..1], Row::Router.target());
    section
        .notes
        .push("the backends, a node and a stand-in for one, are on the client's core".into());
    Ok(section)
}

async fn usual_stack(
    lab: &Lab,
    options: &Options,
    app: &Path,
    mode: Durability,
    keep: &mut Vec<Server>,
) -> Result<Site> {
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
    list.set_read_timeout(Some(PATIENCE))?;
    let servers = [haproxy.server, shop, memcached];
    let server = servers.iter().map(|server| server.id()).collect();
    let accounts = Accounts { server, backend: vec![redis.server.id()] };
    keep.extend(servers.into_iter().chain([redis.server]));
    let visitors = visitors(options, &haproxy.tcp, "POST", "/count");
    Ok(Site { name: name.into(), visitors, accounts, trail: Trail::List(list.into()) })
}

pub async fn counters(
    lab: &Lab,
    options: &Options,
    rows: &[Row],
    done: &mut Sections,
) -> Result<()> {
    let beside = || Some(lab.roost_path()?.with_file_name("examples").join("shop"));
    let Some(app) = options.shop.clone().or_else(beside).filter(|path| path.is_file()) else {
        let why =
            "build the example app with `cargo build --release --example shop`, or give --shop";
        done.extend(not_run(rows, why));
        return Ok(());
    };
    let our_rows = if options.peers_only { &[] } else { rows };
    let (mut sites, mut servers, mut clusters) = (Vec::new(), Vec::new(), Vec::new());
    for &mode in &options.durability {
        sites.push(usual_stack(lab, options, &app, mode, &mut servers).await?);
        if our_rows.is_empty() {
            continue;
        }
        let shop = lab.shop(&app, &[]).await?;
        let node_flags = vec!["--app".into(), shop.address(), "--counter".into()];
        let shape = Shape { router_on: Some(Core::Server), node_flags, ..Shape::new(mode) };
        let roost = Roost::start(lab, shape).await?;
        let (router, address) = roost.router()?;
        for &row in our_rows {
            let (path, app) = match row {
                Row::CounterApp => ("/count", Some(shop.id())),
                _ => ("/_roost/count", None),
            };
            let mut accounts = roost.accounts();
            accounts.server.extend([router].into_iter().chain(app));
            sites.push(Site {
                name: format!("roost {}", name_of(mode)),
                visitors: visitors(options, &address, "POST", path),
                accounts,
                trail: Trail::Node(roost.node().socket.clone()),
            });
        }
        servers.push(shop);
        clusters.push(roost);
    }
    let series = measure_all(options, &mut sites, |cost| cost.server + cost.backend).await?;
    for (place, &row) in rows.iter().enumerate() {
        let mut section = row.section();
        for of_mode in series.chunks(1 + our_rows.len()) {
            let (usual, ours) = of_mode.split_at(1);
            section.compare(ours.get(place..=place).unwrap_or_default(), usual, row.target());
        }
        section.notes.push(
            "the rate counts server and backend; each side's Redis is on the client's core".into(),
        );
        done.insert(row, section);
    }
    Ok(())
}
