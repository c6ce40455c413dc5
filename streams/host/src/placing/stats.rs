//! What this node reports to the placer.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use roost_model::TopicName;
use roost_plugin::{NodeHandle, Profile};
use roost_streams_model::placement::{Demand, Destination, NodeStats, StageDemand, StreamStats};
use roost_streams_model::workers::WorkerOutput;

use super::estimates::{bytes_per_second, fields};
use super::machine::Machine;
use super::round_trips::RoundTrips;
use crate::context::Context;
use crate::deployment::{Deployed, DeployedWorker, Deployment, Outflow};

/// An event that a worker emits is assumed to take this much for each column, and for its time.
const COLUMN_BYTES: usize = 24;

type Profiles = HashMap<TopicName, Profile>;

pub(crate) struct StatsProbe {
    machine: Mutex<Machine>,
    round_trips: Arc<RoundTrips>,
}

impl StatsProbe {
    pub fn new(node: &NodeHandle) -> Self {
        let address = node.address();
        let is_local = address.starts_with("localhost:")
            || address.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback());
        let machine = Machine::new(is_local, node.settings().placement.network).into();
        Self { machine, round_trips: Arc::default() }
    }

    pub async fn stats(&self, context: &Arc<Context>, is_for_people: bool) -> NodeStats {
        let round_trips_ms = match is_for_people || context.registry.current().has_units() {
            true => self.round_trips.report(context).await,
            false => Vec::new(),
        };
        let (deployment, now_ms) = (context.registry.current(), context.now_ms());
        let profiles = context.node.topic_profiles();
        context.registry.taps.evict(now_ms);
        let of_stream = |(topic, profile): (&TopicName, &Profile)| StreamStats {
            topic: topic.clone(),
            events_per_second: profile.events.per_second(now_ms),
            bytes_per_second: bytes_per_second(profile, None, now_ms),
            schema: match deployment.schemas.get(topic) {
                Some(own) => own.columns.iter().map(|it| (it.name.clone(), it.kind)).collect(),
                None => fields(profile),
            },
        };
        let mut streams = Vec::from_iter(profiles.iter().filter(|_| is_for_people).map(of_stream));
        streams.sort_by(|a, b| a.topic.cmp(&b.topic));
        NodeStats {
            catalog_version: deployment.catalog_version,
            is_leaving: context.node.is_leaving(),
            usage: self.machine.lock().usage(),
            round_trips_ms,
            streams,
            units: demands(&context.node, &deployment, &profiles),
            prefiltered: context.registry.taps.counts(),
        }
    }
}

fn demands(node: &NodeHandle, deployment: &Deployment, profiles: &Profiles) -> Vec<Demand> {
    let now_ms = node.clock().wall_ms();
    let stage = |name: &str, deployed: &Deployed| {
        let inflows = deployed.prefilters.iter().map(|(topic, prefilter)| {
            let prefilter =
                Some(&**prefilter).filter(|_| node.settings().placement.filter_at_source);
            let rate = profiles.get(topic).map(|it| bytes_per_second(it, prefilter, now_ms));
            (topic.clone(), rate.unwrap_or(0.0))
        });
        let outflow = deployed.outflow.lock().other.settled(now_ms);
        StageDemand { name: name.into(), inflows: inflows.collect(), outflow }
    };
    let tasks = deployment.placed_tasks().map(|deployed| {
        let Outflow { to_users, other } = *deployed.outflow.lock();
        let own_slot = Destination::Slot(deployed.own_slot(node.layout()));
        Demand {
            name: deployed.task.name().into(),
            revision: deployed.submitted_ms().unwrap_or(0),
            is_worker: false,
            pin: None,
            stages: vec![stage(deployed.task.name(), deployed)],
            outputs: vec![
                (Destination::Users, to_users.per_second(now_ms)),
                (own_slot, other.per_second(now_ms)),
            ],
        }
    });
    let workers = deployment.workers.values().map(Arc::as_ref);
    let workers = workers.map(|DeployedWorker { spec, queries, .. }| Demand {
        name: spec.name.clone(),
        revision: spec.revision,
        is_worker: true,
        pin: spec.pin.clone(),
        stages: spec.queries.iter().zip(queries).map(|((id, _), it)| stage(id, it)).collect(),
        outputs: spec.outputs.iter().map(expected).collect(),
    });
    tasks.chain(workers).collect()
}

fn expected(WorkerOutput { schema, events_per_hour }: &WorkerOutput) -> (Destination, f64) {
    let destination = match schema.column("user") {
        Some(_) => Destination::Users,
        None => Destination::Readers(schema.topic.clone()),
    };
    let event_bytes = COLUMN_BYTES * (1 + schema.columns.len());
    (destination, *events_per_hour as f64 / 3600.0 * event_bytes as f64)
}
