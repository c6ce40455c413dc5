//! Forgets a user. It runs between appends, so that no task sees an event between its steps.

use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Append, Appended};
use roost_client::log_is_full;
use roost_failure::{Failure, Kind};
use roost_model::{Claim, Packed, UserId};
use roost_plugin::{NodeHandle, Ticket};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::TaskHost;
use crate::erasures;

const MAX_WAITING: usize = 4096;
/// A marker covers its whole millisecond, and must not cover the user's next event.
const CLOCK_TICK: Duration = Duration::from_millis(1);

pub(super) struct Erasure {
    user: UserId,
    ticket: Ticket,
    reply: oneshot::Sender<Result<(), Failure>>,
}

/// Hands erasures to the task host.
pub struct Eraser {
    node: Arc<NodeHandle>,
    host: mpsc::Sender<Erasure>,
}

impl Eraser {
    pub(super) fn new(node: Arc<NodeHandle>) -> (Self, mpsc::Receiver<Erasure>) {
        let (host, erasures) = mpsc::channel(MAX_WAITING);
        (Self { node, host }, erasures)
    }

    /// Returns once the log hides the user's events and their keys are deleted from memory.
    pub(crate) async fn erase(&self, user: UserId) -> Result<(), Failure> {
        let (node, place) = (&self.node, self.node.layout().place(user.hash()));
        // Publishers wait for the host, so it should seldom have to load the user itself.
        node.load_user(place).await?;
        let ((reply, replied), ticket) = (oneshot::channel(), node.hold_slot(place.slot)?);
        let sent = self.host.try_send(Erasure { user, ticket, reply });
        sent.map_err(|_| Failure::unavailable("too many erasures wait for the backend"))?;
        let late = "the backend has not confirmed the erasure in time";
        let replied =
            timeout(node.settings().timeouts.gate, replied).await.ok().and_then(Result::ok);
        replied.unwrap_or_else(|| Err(Failure::unknown(Kind::Unavailable, late)))
    }
}

impl TaskHost {
    pub(super) async fn erase(&mut self, Erasure { user, ticket, reply }: Erasure) {
        if !reply.is_closed() {
            let _under_way = self.registry.erasures.begin(ticket.claim().slot, user.hash());
            let erased = self.erase_under(ticket.claim(), user).await;
            let _ = reply.send(erased.map_err(Failure::after_an_effect));
        }
    }

    async fn erase_under(&mut self, claim: Claim, user: UserId) -> Result<(), Failure> {
        // The replay that follows leaves the user out.
        self.tasks.iter_mut().for_each(|task| drop(task.partitions.remove(&claim.slot)));
        self.registry.taps.forget(claim.slot);
        let note = Packed::of([&erasures::note_of(user.hash(), self.node.clock().wall_ms())]);
        self.node.erase_events(&*self.backend, claim, &user).await?;
        self.node.erase_keys(user).await?;
        sleep(CLOCK_TICK).await;
        match self.append_and_feed(vec![Append::new(erasures::topic(), claim, note)]).await?[..] {
            [Appended::Done { .. }] => Ok(()),
            [Appended::Full] => Err(log_is_full()),
            _ => Err(self.node.not_serving()),
        }
    }
}
