//! What this node reports to the placer.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use roost_model::TopicName;
use roost_model::placement::{Demand, Destination, StageDemand, StreamVitals, Vitals};
use roost_model::workers::WorkerOutput;

use super::machine::Machine;
use super::round_trips::RoundTrips;
use crate::core::Core;
use crate::tasks::board::{Deployed, Deployment};
use crate::tasks::context::Context;
use crate::tasks::taps::Profile;

/// Taken for each column of an event that a worker is expected to emit, and for its time.
const COLUMN_BYTES: usize = 24;

type Profiles = HashMap<TopicName, Profile>;

pub(in crate::tasks) struct Gauges {
    machine: Mutex<Machine>,
    round_trips: Arc<RoundTrips>,
}

impl Gauges {
    pub fn new(core: &Core) -> Self {
        let address = &core.options.address;
        let is_local = address.starts_with("localhost:")
            || address.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback());
        let machine = Machine::new(is_local, core.settings.placement.network).into();
        Self { machine, round_trips: Arc::default() }
    }

    pub async fn vitals(&self, context: &Arc<Context>, is_for_people: bool) -> Vitals {
        let round_trips_ms = match is_for_people || context.board.current().has_units() {
            true => self.round_trips.report(context).await,
            false => Vec::new(),
        };
        let (deployment, now_ms) = (context.board.current(), context.core.clock.wall_ms());
        let profiles = context.board.taps.profiles(now_ms);
        let streams =
            profiles.iter().filter(|_| is_for_people).map(|(topic, profile)| StreamVitals {
                topic: topic.clone(),
                events_per_second: profile.events.per_second(now_ms),
                bytes_per_second: profile.bytes_per_second(None, now_ms),
                schema: match deployment.schemas.get(topic) {
                    Some(declared) => {
                        declared.columns.iter().map(|it| (it.name.clone(), it.kind)).collect()
                    }
                    None => profile.fields(),
                },
            });
        let mut streams = Vec::from_iter(streams);
        streams.sort_by(|a, b| a.topic.cmp(&b.topic));
        Vitals {
            catalog_version: deployment.catalog_version,
            is_leaving: context.core.is_leaving(),
            usage: self.machine.lock().usage(),
            round_trips_ms,
            streams,
            units: demands(&context.core, &deployment, &profiles),
            sifting: context.board.taps.counts(),
        }
    }
}

fn demands(core: &Core, deployment: &Deployment, profiles: &Profiles) -> Vec<Demand> {
    let now_ms = core.clock.wall_ms();
    let stage = |name: &str, deployed: &Deployed| {
        let inflows = deployed.sieves.iter().map(|(topic, sieve)| {
            let sieve = Some(&**sieve).filter(|_| core.settings.placement.filter_at_source);
            (
                topic.clone(),
                profiles.get(topic).map_or(0.0, |it| it.bytes_per_second(sieve, now_ms)),
            )
        });
        let outflow = deployed.outflow.lock().other.settled(now_ms);
        StageDemand { name: name.into(), inflows: inflows.collect(), outflow }
    };
    let tasks = deployment.placed_tasks().map(|deployed| {
        let outflow = *deployed.outflow.lock();
        Demand {
            name: deployed.task.name().into(),
            revision: deployed.submitted_ms().unwrap_or(0),
            is_worker: false,
            pin: None,
            stages: vec![stage(deployed.task.name(), deployed)],
            outputs: vec![
                (Destination::Users, outflow.to_users.per_second(now_ms)),
                (
                    Destination::Slot(deployed.own_slot(core.layout())),
                    outflow.other.per_second(now_ms),
                ),
            ],
        }
    });
    let workers = deployment.workers.values().map(|worker| Demand {
        name: worker.spec.name.clone(),
        revision: worker.spec.revision,
        is_worker: true,
        pin: worker.spec.pin.clone(),
        stages: worker
            .spec
            .queries
            .iter()
            .zip(&worker.queries)
            .map(|((id, _), it)| stage(id, it))
            .collect(),
        outputs: worker.spec.outputs.iter().map(expected).collect(),
    });
    tasks.chain(workers).collect()
}

fn expected(WorkerOutput { schema, events_per_hour }: &WorkerOutput) -> (Destination, f64) {
    let destination = match schema.column("user") {
        Some(_) => Destination::Users,
        None => Destination::Readers(schema.topic.clone()),
    };
    (
        destination,
        *events_per_hour as f64 / 3600.0 * (COLUMN_BYTES * (1 + schema.columns.len())) as f64,
    )
}
