//! What followed tasks and workers work with, on threads that may block.

use std::io;
use std::sync::{Arc, OnceLock};

use roost_backend::Backend;
use roost_jsflow::Threads;
use roost_model::Claim;
use roost_model::sift::{Sift, Sifted};
use roost_net::{Courier, give_way_to_serving};
use roost_sandbox::Sandbox;
use tokio::runtime::Handle;

use super::board::Board;
use super::placing::{Homes, is_placed};
use crate::core::Core;

pub(super) struct Context {
    pub core: Arc<Core>,
    pub board: Arc<Board>,
    pub homes: Arc<Homes>,
    pub courier: Arc<Courier>,
    pub sandbox: Arc<Sandbox>,
    pub backend: Arc<dyn Backend>,
    /// Drives the connections on which those threads wait.
    pub runtime: Handle,
    pub threads: OnceLock<Threads>,
}

impl Context {
    /// They start with the first task that could use them.
    pub fn threads(&self) -> io::Result<&Threads> {
        if let Some(threads) = self.threads.get() {
            return Ok(threads);
        }
        let threads = Threads::new(self.core.settings.flow.thread_count(), give_way_to_serving)?;
        Ok(self.threads.get_or_init(|| threads))
    }

    pub fn holds(&self, claim: Claim) -> bool {
        self.core.may_serve()
            && match is_placed(claim) {
                true => self.homes.holds(claim),
                false => self.core.slots.open_claim(claim.slot) == Some(claim),
            }
    }

    pub fn sift(&self, request: &Sift) -> Sifted {
        let may_serve = self.core.may_serve();
        self.board.taps.sift(request, |slot| {
            (may_serve && slot.0 < self.core.layout().slots)
                .then(|| self.core.slots.open_claim(slot))?
        })
    }
}
