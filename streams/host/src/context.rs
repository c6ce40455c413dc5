//! What followed tasks and workers work with, on threads that may block.

use std::io;
use std::sync::{Arc, OnceLock};

use roost_backend::Backend;
use roost_client::{CallTimeouts, ClusterClient};
use roost_http::give_way_to_serving;
use roost_jsflow::Threads;
use roost_plugin::NodeHandle;
use roost_sandbox::Sandbox;
use roost_streams_model::tap::{TapPages, TapRead};
use tokio::runtime::Handle;

use crate::deployment::{Deployed, Scope};
use crate::placements::{PlacementCache, Tenure};
use crate::registry::TaskRegistry;

pub(crate) struct Context {
    pub node: Arc<NodeHandle>,
    pub registry: Arc<TaskRegistry>,
    pub placements: Arc<PlacementCache>,
    pub cluster: Arc<ClusterClient>,
    pub sandbox: Arc<Sandbox>,
    pub backend: Arc<dyn Backend>,
    /// Drives the connections on which those threads wait.
    pub runtime: Handle,
    pub threads: OnceLock<Threads>,
}

impl Context {
    /// Returns the engines' threads, which start with the first task that could use them.
    pub fn threads(&self) -> io::Result<&Threads> {
        if let Some(threads) = self.threads.get() {
            return Ok(threads);
        }
        let threads = Threads::new(self.node.settings().flow.thread_count(), give_way_to_serving)?;
        Ok(self.threads.get_or_init(|| threads))
    }

    pub fn now_ms(&self) -> u64 {
        self.node.clock().wall_ms()
    }

    pub fn timeouts(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.node.settings().timeouts)
    }

    /// Waits for a call to the backend or to another node.
    pub fn block_on<T, E: ToString>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> io::Result<T> {
        self.runtime.block_on(call).map_err(|error| io::Error::other(error.to_string()))
    }

    pub fn holds(&self, tenure: Tenure) -> bool {
        self.node.may_serve()
            && match tenure {
                Tenure::Slot(claim) => self.node.claim_on(claim.slot) == Some(claim),
                Tenure::Placed { term, .. } => self.placements.holds(term),
                Tenure::Query(_) => false,
            }
    }

    /// Names a task that has yet to catch up on this node, or to be placed. One that fails does not count.
    pub fn first_behind(&self) -> Option<String> {
        let (placements, table) = (self.placements.current(), self.cluster.table());
        let is_rebuilding = !self.node.rebuilding_slots().is_empty();
        let is_behind = |(name, deployed): &(&String, &Arc<Deployed>)| {
            let home = placements.units.get(*name).map(|placed| placed.home);
            let is_elsewhere = deployed.scope == Scope::OneNode
                && home.is_some_and(|it| it != self.node.session() && table.member(it).is_some());
            let status = deployed.status.lock();
            let is_caught_up = status.is_running && status.is_caught_up && !is_rebuilding;
            !is_elsewhere && !is_caught_up && status.error.is_none()
        };
        self.registry.current().tasks.iter().find(is_behind).map(|(name, _)| name.clone())
    }

    pub fn read_tap(&self, request: &TapRead) -> TapPages {
        let may_serve = self.node.may_serve();
        self.registry.taps.read(request, |slot| self.node.claim_on(slot).filter(|_| may_serve))
    }
}
