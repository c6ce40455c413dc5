//! `roost bench publish`: the same events into one Redis, through Roost and by plain `XADD`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use hyper::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::api::{Event, PublishApi, subscription_path, topic_path};
use crate::args;
use crate::experiment::{interleave, score_row};
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::launch::{Admin, STEP_TIMEOUT};
use crate::report::{Scorecard, Section, Series, Target};

const USERS: u64 = 100_000;
const STREAM: &str = "bench:stream";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Events in each measurement
    #[arg(long, value_name = "N", default_value = "200000", value_parser = args::one_to(5_000_000))]
    events: usize,
    /// Events in each request, and commands in each pipeline
    #[arg(long, value_name = "N", default_value = "1000", value_parser = args::one_to(5000))]
    batch: usize,
    #[arg(long, value_name = "N", default_value = "4", value_parser = args::one_to(256))]
    connections: usize,
    /// Interleaved rounds
    #[arg(long, value_name = "N", default_value = "11", value_parser = args::one_to(100))]
    rounds: usize,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
}

/// An encoded request or pipeline, with its number of events.
type Batch = (usize, Bytes);

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// The API to publish through, or `None` to send `XADD` to Redis.
    api: Option<PublishApi>,
    has_ids: bool,
    has_dead_subscribers: bool,
}

const XADD: Case = Case { name: "XADD", api: None, has_ids: false, has_dead_subscribers: false };
const EVENTS: Case = Case { name: "/v1/events", api: Some(PublishApi::Events), ..XADD };
const PUBLISH: Case = Case { name: ":publish", api: Some(PublishApi::PubSub), ..XADD };
const CASES: [Case; 6] = [
    XADD,
    EVENTS,
    Case { name: "/v1/events, with ids", has_ids: true, ..EVENTS },
    PUBLISH,
    Case { name: ":publish, with ids", has_ids: true, ..PUBLISH },
    Case { name: ":publish, dead subscribers", has_dead_subscribers: true, ..PUBLISH },
];

pub(crate) fn run(options: &Options) -> Result<Scorecard> {
    let Options { events, batch, connections, .. } = options;
    let load = format!("{events} events in batches of {batch}, on {connections} connections");
    let section =
        Section::new("publish", "events a second, against pipelined XADD", Target::at_least(0.5));
    score_row(section, ("load", load), async |lab, section| measure(lab, options, section).await)
}

async fn measure(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let topology = Topology::unpinned(Durability::Queued).with_router(Core::Any);
    let roost = Roost::start(lab, topology).await?;
    lab.pin_to(Core::Any)?;
    let mut loads = CASES.map(|case| (case, batches(options, case)));
    let rates = interleave(options.rounds, &mut loads, async |(case, batches)| {
        let took = match case.api {
            None => add_to_stream(&roost.redis().tcp, batches, options).await?,
            Some(api) => {
                publish(&lab.name("rate"), options, &roost.admin, *case, api, batches).await?
            }
        };
        Ok(options.events as f64 / took.as_secs_f64())
    });

    let series = Series::each(CASES.map(|case| case.name), rates.await?);
    for (case, ours) in CASES.iter().zip(&series).skip(1) {
        // XADD has nothing like the check for repeats.
        let target = if case.has_ids { Target::NONE } else { section.target };
        section.judge(
            &format!("{} / XADD", case.name),
            ours.figure.ratio_to(&series[0].figure),
            target,
        );
    }
    section.measured = series;
    Ok(())
}

/// Encodes the batches before they are timed, so that the client costs little.
fn batches(options: &Options, case: Case) -> Vec<Batch> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut event = |number: usize| {
        let (user, item) = (format!("u{:06}", random.u64(..USERS)), random.u32(..1_000_000));
        let (field, id) = (if case.has_ids { "id" } else { "no" }, format!("e{number:08}"));
        let json = format!(
            r#"{{"user":"{user}","{field}":"{id}","kind":"view","item":{item},"page":"/shop/shoes/running","price":59.95}}"#
        );
        Event { user, id: case.has_ids.then_some(id), json }
    };
    let as_command = |event: Event| {
        redis::cmd("XADD").arg(&[STREAM, "*", "data", &event.json]).get_packed_command()
    };
    let starts = (0..options.events).step_by(options.batch);
    let batch = |start: usize| {
        let numbers = start..options.events.min(start + options.batch);
        let events = numbers.clone().map(&mut event);
        let bytes = match case.api {
            Some(api) => api.body(events),
            None => events.flat_map(as_command).collect(),
        };
        (numbers.len(), bytes)
    };
    starts.map(batch).collect()
}

/// Runs `send` for each connection's share of the batches, all at once.
async fn timed(
    batches: &[Batch],
    connections: usize,
    send: impl AsyncFn(&[Batch]) -> Result<()>,
) -> Result<Duration> {
    let (shares, started) = (batches.chunks(batches.len().div_ceil(connections)), Instant::now());
    timeout(STEP_TIMEOUT * 5, try_join_all(shares.map(|share| send(share)))).await??;
    Ok(started.elapsed())
}

async fn add_to_stream(address: &str, batches: &[Batch], options: &Options) -> Result<Duration> {
    let took = timed(batches, options.connections, async |share| {
        let (mut stream, mut replies) = (TcpStream::connect(address).await?, vec![0; 64 << 10]);
        stream.set_nodelay(true)?;
        for (commands, bytes) in share {
            stream.write_all(bytes).await?;
            // Each reply is a length and an id, on a line each.
            let mut lines = 0;
            while lines < 2 * commands {
                let read = stream.read(&mut replies).await?;
                ensure!(read > 0, "Redis closed the connection");
                lines += memchr::memchr_iter(b'\n', &replies[..read]).count();
            }
        }
        Ok(())
    });
    let took = took.await?;
    let client = redis::Client::open(format!("redis://{address}"))?;
    let mut redis = client.get_multiplexed_async_connection().await?;
    let length: usize = redis::cmd("XLEN").arg(STREAM).query_async(&mut redis).await?;
    ensure!(length == options.events, "the stream holds {length} events");
    redis::cmd("DEL").arg(STREAM).exec_async(&mut redis).await?;
    Ok(took)
}

async fn publish(
    topic: &str,
    options: &Options,
    address: &str,
    case: Case,
    api: PublishApi,
    batches: &[Batch],
) -> Result<Duration> {
    let mut admin = Admin::new(address);
    admin.create_topic(topic).await?;
    let never_answers = TcpListener::bind("127.0.0.1:0").await?;
    let push = json!({ "pushConfig": { "pushEndpoint": format!("http://{}", never_answers.local_addr()?) } });
    let subscribers = [("never-pulls", json!({})), ("never-answers", push)];
    let subscribers = if case.has_dead_subscribers { &subscribers[..] } else { &[] };
    for (name, settings) in subscribers {
        admin.subscribe(name, topic, settings.clone()).await?;
    }

    let path = api.path(topic);
    let took = timed(batches, options.connections, async |share| {
        let mut admin = Admin::new(address);
        for (_, body) in share {
            admin.call(Method::POST, &path, body.clone()).await?;
        }
        Ok(())
    });
    let took = took.await.context(case.name)?;

    let published = admin.overview().await?.published(topic);
    ensure!(published == options.events, "{}: the topic took {published} events", case.name);
    for (name, _) in subscribers {
        admin.delete(&subscription_path(name)).await?;
    }
    admin.delete(&topic_path(topic)).await?;
    Ok(took)
}
