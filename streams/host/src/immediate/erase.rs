//! Forgets a user. It runs between appends, so that no task sees an event between its steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Append, Appended};
use roost_client::log_is_full;
use roost_failure::Failure;
use roost_model::{Claim, Packed, UserId};
use roost_plugin::{NodeHandle, Ticket, hand_over};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::TaskHost;
use super::slot::SlotTasks;
use crate::erasures;

const MAX_WAITING: usize = 4096;
/// Publishers wait for a turn, in which each erasure makes a call to the backend.
const ERASURES_PER_TURN: usize = 64;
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
        let (ticket, within) = (node.hold_slot(place.slot)?, node.settings().timeouts.gate);
        hand_over(&self.host, "erasures", within, |reply| Erasure { user, ticket, reply }).await
    }
}

impl TaskHost {
    /// It also takes those that wait behind `first`, so that they share one append of their notes.
    pub(super) async fn erase(&mut self, first: Erasure) {
        let more = std::iter::from_fn(|| self.erasures.try_recv().ok());
        let batch = Vec::from_iter([first].into_iter().chain(more).take(ERASURES_PER_TURN));
        let (mut notes, mut waiting) = (BTreeMap::<Claim, Vec<_>>::new(), Vec::new());
        for Erasure { user, ticket, reply } in batch.into_iter().filter(|it| !it.reply.is_closed())
        {
            let (claim, hash) = (ticket.claim(), user.hash());
            let under_way = self.registry.erasures.begin(claim.slot, hash);
            if let Err(failure) = self.forget(claim, user).await {
                let _ = reply.send(Err(failure.after_an_effect()));
                continue;
            }
            notes
                .entry(claim)
                .or_default()
                .push(erasures::note_of(hash, self.node.clock().wall_ms()));
            waiting.push((ticket, under_way, reply));
        }
        sleep(CLOCK_TICK).await;
        let append = |(claim, own): (&Claim, &Vec<_>)| {
            Append::new(erasures::topic(), *claim, Packed::of(own))
        };
        let answers = self.append(notes.iter().map(append).collect()).await;
        for (ticket, _under_way, reply) in waiting {
            let place = notes.range(..ticket.claim()).count();
            let noted = match answers.as_ref().map(|all| &all[place]) {
                Ok(Appended::Done { .. }) => Ok(()),
                Ok(Appended::Full) => Err(log_is_full()),
                Ok(Appended::Fenced) => Err(self.node.not_serving()),
                Ok(Appended::Failed(error)) | Err(error) => Err(error.clone().into()),
            };
            let _ = reply.send(noted.map_err(Failure::after_an_effect));
        }
    }

    async fn forget(&mut self, claim: Claim, user: UserId) -> Result<(), Failure> {
        let change = |change: &dyn Fn(&mut SlotTasks)| {
            self.slots.open(claim).into_iter().for_each(|mut slot| change(&mut slot));
        };
        change(&|slot| slot.is_erasing = true);
        self.registry.taps.forget(claim.slot);
        let forgotten = async {
            self.node.erase_events(&*self.backend, claim, &user).await?;
            change(&|slot| slot.forget(&user));
            self.node.erase_keys(user.clone()).await
        };
        let forgotten = forgotten.await;
        // A replay may hold a page from before the log hid the user's events.
        change(&|slot| (slot.is_erasing, slot.interruptions) = (false, slot.interruptions + 1));
        forgotten
    }
}
