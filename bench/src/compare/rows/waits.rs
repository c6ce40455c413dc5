//! What a reply waits for when Redis is far away, in units of one synced write to that Redis.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::Method;

use crate::compare::options::Options;
use crate::compare::row::Row;
use crate::compare::stacks::{NO_SHOP, Shop};
use crate::compare::visitors::{Arrivals, Visitors};
use crate::experiment::interleave;
use crate::lab::{Gate, Lab, Relay, Roost, Topology};
use crate::report::{Samples, Section, Series, Target, rounded};

const DISTANCE: Duration = Duration::from_millis(10);
const WRITERS: usize = 8;
const TIMED_USERS: usize = 20;
const TIMED_PER_SECOND: f64 = 200.0;
const SYNCED_WRITES: usize = 9;
/// The writers also take CPU from a reader, so no added wait cannot mean the very same latency.
const NO_WAIT: Target = Target::under(0.1);

/// One route of one cluster.
struct Route<'r> {
    name: &'static str,
    /// The target for a read beside the writers.
    target: Target,
    relay: &'r Relay,
    timed: Visitors,
    writers: Visitors,
}

/// One round's figures in ms. The first is a median, and the others are at p90.
struct Round {
    synced_write: f64,
    read_alone: f64,
    read: f64,
    write: f64,
}

impl<'r> Route<'r> {
    async fn new(
        name: &'static str,
        roost: &'r Roost<'_>,
        path: &'static str,
        target: Target,
    ) -> Result<Self> {
        let (_, address) = roost.router()?;
        let timed = Visitors::new(&address, Method::POST, path, TIMED_USERS).await?;
        let writers = Visitors::new(&address, Method::POST, path, WRITERS).await?;
        Ok(Self { name, target, relay: roost.relay()?, timed, writers })
    }

    async fn measure(&mut self, duration: Duration) -> Result<Round> {
        let Self { relay, timed, writers, .. } = self;
        let mut p90 = async |writes| {
            let arrivals = Arrivals { per_second: TIMED_PER_SECOND, duration, writes };
            anyhow::Ok(timed.arrive(arrivals).await?.micros_at(0.9) / 1e3)
        };
        let (synced_write, read_alone) = (relay.write_ms(SYNCED_WRITES)?, p90(0.0).await?);
        let read = writers.write_during(p90(0.0)).await?;
        let write = writers.write_during(p90(1.0)).await?;
        Ok(Round { synced_write, read_alone, read, write })
    }
}

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let Some(shop) = Shop::find(lab, options) else { return Ok(Row::Waits.not_run(NO_SHOP)) };
    let _awake = lab.keep_awake()?;
    let topology = |gate: Gate| Topology {
        redis_distance: Some(DISTANCE),
        node_flags: vec!["--counter".into()],
        env: gate.variable().into_iter().collect(),
        ..Topology::synced(options.durability[0]).in_one_process()
    };
    let (all, _app) = shop.behind_roost(topology(Gate::All)).await?;
    let (user, _other_app) = shop.behind_roost(topology(Gate::User)).await?;
    let mut routes = [
        Route::new("built-in", &all, "/_roost/count", NO_WAIT).await?,
        Route::new("app, gate user", &user, "/count", NO_WAIT).await?,
        Route::new("app, gate all", &all, "/count", Row::Waits.target()).await?,
    ];
    let samples = interleave(options.fewer_rounds(), &mut routes, async |route| {
        let round = route.measure(options.duration).await;
        round.with_context(|| format!("while measuring {}", route.name))
    });
    let samples = samples.await?;

    let mut section = Row::Waits.section();
    for (route, rounds) in routes.iter().zip(samples) {
        judge(&mut section, route.name, route.target, &rounds);
    }
    let [first, second] =
        [all.relay()?.round_trip_ms()?, user.relay()?.round_trip_ms()?].map(rounded);
    section.notes.extend([
        format!("the relays' round trips are {first} and {second} ms; {WRITERS} other users write"),
        "an added wait is the p90 beside the writers less that of a read alone".into(),
        "under a tenth of a synced write counts as no wait".into(),
    ]);
    Ok(section)
}

fn judge(section: &mut Section, name: &str, read_target: Target, rounds: &[Round]) {
    let mut show = |what: &str, figure: fn(&Round) -> f64| {
        section.measured.push(Series::plain(format!("{name}: {what}"), rounds.iter().map(figure)));
    };
    show("a synced write to Redis, median", |round| round.synced_write);
    show("a read alone", |round| round.read_alone);
    show("a read beside writers", |round| round.read);
    show("a write beside writers", |round| round.write);
    let added = |figure: fn(&Round) -> f64| {
        Samples::of(rounds.iter().map(|it| (figure(it) - it.read_alone) / it.synced_write))
    };
    let case = |what| format!("{name}: a {what}'s added wait / a synced write");
    section.judge(&case("read"), added(|round| round.read), read_target);
    section.judge(&case("write"), added(|round| round.write), Row::Waits.target());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_waits_and_a_write_of_two_trips_are_caught() {
        let missed = |read, write| {
            let mut section = Row::Waits.section();
            let round = Round { synced_write: 11.0, read_alone: 0.9, read, write };
            judge(&mut section, "app", NO_WAIT, &[round]);
            section.missed().join(", ")
        };
        assert_eq!(missed(1.2, 13.0), "");
        assert_eq!(missed(3.0, 13.0), "app: a read's added wait / a synced write");
        assert_eq!(missed(1.2, 22.0), "app: a write's added wait / a synced write");
    }
}
