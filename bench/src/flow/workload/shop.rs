//! A cluster of separate processes on Redis, and the calls that the rows make to it.

use anyhow::Result;

use super::features::Feature;
use super::history::{Event, History, Topic};
use super::readings::{Reading, read_until_right};
use crate::flow::options::Options;
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::launch::{Admin, STEP_TIMEOUT};

const EVENTS_IN_A_REQUEST: usize = 1000;

/// The nodes share the server's core, and all else the client's.
pub struct Shop<'l> {
    pub roost: Roost<'l>,
    pub admin: Admin,
}

impl<'l> Shop<'l> {
    pub async fn start(lab: &'l Lab, options: &Options, nodes: usize) -> Result<Self> {
        let topology = Topology {
            nodes,
            env: options.server_env.clone(),
            ..Topology::new(Durability::Queued).with_router(Core::Client)
        };
        let roost = Roost::start(lab, topology).await?;
        Ok(Self { admin: Admin::new(&roost.admin).with_timeout(STEP_TIMEOUT), roost })
    }

    /// Publishes the events in order, as fast as the cluster takes them.
    pub async fn publish(&mut self, events: &[Event]) -> Result<()> {
        for some in events.chunks(EVENTS_IN_A_REQUEST) {
            for topic in Topic::ALL {
                let lines = topic.json_lines(some);
                if !lines.is_empty() {
                    self.admin.post(&format!("/v1/events/{}", topic.name()), lines).await?;
                }
            }
        }
        Ok(())
    }

    /// Checks every value of these features, and returns how many there are.
    pub async fn check(&self, features: &'static [Feature], history: &History) -> Result<usize> {
        let mut readings = Reading::of_all(features, history);
        read_until_right(&self.roost.node().socket, history, &mut readings).await?;
        Ok(readings.iter().filter(|reading| !reading.value.is_null()).count())
    }
}
