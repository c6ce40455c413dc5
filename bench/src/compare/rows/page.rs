//! A page of five dependent reads, on each stack, with Redis as far as another zone is.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use hyper::Method;

use crate::args::flag_value;
use crate::compare::options::Options;
use crate::compare::row::{Row, ratio};
use crate::compare::stacks::{NO_SHOP, Shop};
use crate::compare::visitors::{Arrivals, Visitors};
use crate::experiment::interleave;
use crate::lab::{Core, Gate, Lab, Persistence, Relay, Topology};
use crate::report::{Section, Series, Target, rounded};

const DISTANCE: Duration = Duration::from_millis(1);
const PAGES_PER_SECOND: f64 = 1000.0;
const WRITES: f64 = 0.1;
const USERS: usize = 1000;
/// The usual stack gives no read-your-writes, so a user must not return at once.
const MIN_USERS: usize = 100;
const P99_TARGET: Target = ratio(0.9, 1.2);

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let Some(shop) = Shop::find(lab, options) else { return Ok(Row::Page.not_run(NO_SHOP)) };
    let (_awake, mode) = (lab.keep_awake()?, options.durability[0]);
    let redis = lab.backend(Core::Client, Persistence::Synced).await?;
    let relay = Relay::start(&redis.tcp, DISTANCE)?;
    let remote = shop.on_redis(relay.address()).await?;
    let usual = shop.on_usual_stack(relay.address(), mode).await?;
    let mut sites = vec![
        ("remote Redis".to_owned(), remote.address.clone()),
        ("usual stack".to_owned(), usual.address.clone()),
    ];
    let (mut clusters, mut trips) = (Vec::new(), vec![rounded(relay.round_trip_ms()?)]);
    for &gate in Gate::value_variants().iter().filter(|_| !options.peers_only) {
        let topology = Topology {
            redis_distance: Some(DISTANCE),
            env: gate.variable().into_iter().collect(),
            ..Topology::synced(mode).in_one_process()
        };
        let (roost, app) = shop.behind_roost(topology).await?;
        sites.push((format!("roost, gate {}", flag_value(gate)), roost.router()?.1));
        trips.push(rounded(roost.relay()?.round_trip_ms()?));
        clusters.push((roost, app));
    }

    let (mut stacks, users) = (Vec::new(), options.scaled(USERS).max(MIN_USERS));
    for (name, address) in &sites {
        let visitors = Visitors::new(address, Method::PUT, "/page", users).await;
        stacks.push((name, visitors.with_context(|| format!("while filling {name}"))?));
    }
    // A turn is long, so that its p99 rests on several pages.
    let duration = 3 * options.duration;
    let arrivals = Arrivals { per_second: PAGES_PER_SECOND, duration, writes: WRITES };
    let samples = interleave(options.fewer_rounds(), &mut stacks, async |(name, visitors)| {
        visitors.arrive(arrivals).await.with_context(|| format!("while measuring {name}"))
    });
    let samples = samples.await?;

    let mut section = Row::Page.section();
    let figures = [("p50", 0.5, 0, Row::Page.target()), ("p99", 0.99, 1, P99_TARGET)];
    for (label, quantile, peer, target) in figures {
        let series = Vec::from_iter(sites.iter().zip(&samples).map(|((name, _), rounds)| {
            let figure = rounds.iter().map(|latencies| latencies.micros_at(quantile) / 1e3);
            Series::plain(format!("{name}, {label}"), figure)
        }));
        for (ours, (name, _)) in series.iter().zip(&sites).skip(2) {
            let case = format!("{label}: {} / {name}", sites[peer].0);
            section.judge(&case, series[peer].figure.ratio_to(&ours.figure), target);
        }
        section.measured.extend(series);
    }
    section.notes.extend([
        format!("{PAGES_PER_SECOND} pages a second at random moments; Roost is one process"),
        format!("the relays' round trips, the peers' first, in ms: {}", trips.join(", ")),
    ]);
    Ok(section)
}
