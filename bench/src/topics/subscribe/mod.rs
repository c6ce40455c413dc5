//! `roost bench subscribe`: one topic and a subscription of each kind, while nodes and consumers
//! are killed.

mod checker;
mod clients;
mod files;
mod options;
mod subscribers;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::sleep;

use self::clients::{BalancedClient, expect_success};
use self::files::has_drafts;
pub use self::options::Options;
use self::subscribers::{Subscribers, Summaries, TOPIC};
use super::api::{Event, PublishApi};
use crate::experiment::{keep_logs_on_failure, temp_folder};
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::launch::{Admin, POLL, STEP_TIMEOUT, until};
use crate::report::Verdict;
use crate::runtime::block_on;

const NODES: usize = 3;
const PUBLISHERS: [PublishApi; 4] =
    [PublishApi::Events, PublishApi::PubSub, PublishApi::Events, PublishApi::PubSub];
const BATCH: usize = 500;
/// Publishers stay this share of the run ahead of the slowest subscriber, so kills meet them too.
const LEAD_SHARE: usize = 10;
const LOG_EVERY: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize)]
pub struct Report {
    events: usize,
    /// The number of events in the topic, by Roost's own count.
    stored: usize,
    /// The messages that Roost has yet to deliver, summed over the subscriptions.
    backlog: usize,
    nodes_killed: usize,
    consumers_killed: usize,
    seconds: u64,
    subscriptions: Summaries,
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<String>,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        let is_complete = self.stored == self.events && self.backlog == 0;
        is_complete && self.subscriptions.values().all(|summary| summary.breaches.is_empty())
    }
}

pub fn run(options: &Options) -> Result<Report> {
    let folder = temp_folder("roost-subscribe-")?;
    let files =
        std::path::absolute(options.keep_files.clone().unwrap_or(folder.path().join("files")))?;
    let is_used = std::fs::read_dir(&files).is_ok_and(|mut entries| entries.next().is_some());
    ensure!(!is_used, "{} is not empty", files.display());
    let outcome =
        block_on(async { run_on_cluster(&Lab::new(None, &folder)?, options, &files).await });
    let (report, logs) = keep_logs_on_failure(folder, outcome)?;
    Ok(Report { logs, ..report })
}

async fn run_on_cluster(lab: &Lab, options: &Options, files: &Path) -> Result<Report> {
    let started = Instant::now();
    let mut env = vec![("ROOST_TOPICS_FOLDER".into(), files.display().to_string())];
    env.extend(options.server_env.iter().cloned());
    let topology = Topology { nodes: NODES, env, ..Topology::unpinned(Durability::Queued) };
    let mut roost = Roost::start(lab, topology).await?;
    lab.pin_to(Core::Any)?;
    let (nodes, handled) = (watch::Sender::new(admin_addresses(&roost)), watch::Sender::new(0));
    let mut admin = Admin::new(&roost.admin);
    admin.create_topic(TOPIC).await?;
    let mut subscribers = Subscribers::start(&mut admin, options, nodes.subscribe()).await?;

    let publishers = (0..PUBLISHERS.len()).map(|index| {
        publish(options, index, BalancedClient::new(nodes.subscribe()), handled.subscribe())
    });
    let killing = inject_kills(lab, options, &mut roost, &mut subscribers, &nodes, &handled);
    let (nodes_killed, consumers_killed) = tokio::select! {
        Err(error) = try_join_all(publishers) => return Err(error),
        kills = killing => kills?,
    };

    // This also fails if a process has ended by itself.
    roost.await_warm().await?;
    let mut admin = Admin::new(&roost.admin);
    let backlog = async |admin: &mut Admin| {
        anyhow::Ok(admin.overview().await?.subscriptions.iter().map(|it| it.backlog).sum::<usize>())
    };
    // What is still missing after this wait shows in the report.
    let _ = until("the backlogs to empty", POLL, async || {
        let is_done = backlog(&mut admin).await? == 0 && !has_drafts(files)?;
        Ok(is_done.then_some(()))
    })
    .await;
    Ok(Report {
        events: options.events,
        stored: admin.overview().await?.published(TOPIC),
        backlog: backlog(&mut admin).await?,
        nodes_killed,
        consumers_killed,
        seconds: started.elapsed().as_secs(),
        subscriptions: subscribers.summaries(options, files)?,
        logs: None,
    })
}

fn admin_addresses(roost: &Roost<'_>) -> Vec<String> {
    roost.nodes.iter().filter_map(|node| node.admin.clone()).collect()
}

/// Publishes the events of one share of the users, and resends each batch until it is taken.
async fn publish(
    options: &Options,
    index: usize,
    mut client: BalancedClient,
    mut handled: watch::Receiver<usize>,
) -> Result<()> {
    let (api, lead) = (PUBLISHERS[index], options.events / LEAD_SHARE);
    let own =
        (0..options.events).filter(|number| number % options.users % PUBLISHERS.len() == index);
    let event = |&number: &usize| {
        let user = format!("u{}", number % options.users);
        let json = format!(r#"{{"user":"{user}","id":{number},"kind":"order"}}"#);
        Event { user, id: Some(number.to_string()), json }
    };
    for batch in Vec::from_iter(own).chunks(BATCH) {
        handled.wait_for(|handled| batch[0] <= handled + lead).await?;
        let body = api.body(batch.iter().map(event));
        expect_success(&client.post_until_answered(&api.path(TOPIC), body).await?)?;
    }
    Ok(())
}

/// Spreads the kills over the slowest subscriber's progress, until that is complete or stalls.
/// Returns how many nodes and how many consumers it killed.
async fn inject_kills(
    lab: &Lab,
    options: &Options,
    roost: &mut Roost<'_>,
    subscribers: &mut Subscribers,
    nodes: &watch::Sender<Vec<String>>,
    handled: &watch::Sender<usize>,
) -> Result<(usize, usize)> {
    let Options { events, node_kills, consumer_kills, .. } = *options;
    let (mut nodes_killed, mut consumers_killed) = (0, 0);
    let (mut progressed, mut logged) = (Instant::now(), Instant::now());
    while *handled.borrow() < events && progressed.elapsed() < STEP_TIMEOUT * 2 {
        sleep(POLL).await;
        let slowest = subscribers.slowest()?;
        if handled.send_replace(slowest) < slowest {
            progressed = Instant::now();
        }
        let due = |kills: u16| usize::from(kills).min(slowest * (usize::from(kills) + 1) / events);
        while consumers_killed < due(consumer_kills) {
            subscribers.kill_one(consumers_killed).await?;
            consumers_killed += 1;
        }
        while nodes_killed < due(node_kills) {
            roost.kill_node(0);
            roost.add_node().await?;
            lab.pin_to(Core::Any)?;
            nodes.send_replace(admin_addresses(roost));
            nodes_killed += 1;
        }
        if logged.elapsed() >= LOG_EVERY {
            logged = Instant::now();
            eprintln!(
                "every subscriber has {slowest} of {events} events; {nodes_killed} nodes killed"
            );
        }
    }
    Ok((nodes_killed, consumers_killed))
}
