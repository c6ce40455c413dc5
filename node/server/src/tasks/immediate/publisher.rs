//! How requests hand events to the task host.

use std::sync::Arc;

use hyper::StatusCode;
use roost_backend::{Append, Appended};
use roost_model::wire::{Fate, Published};
use roost_model::{Claim, Packed, Slot, TopicName, UserId};
use roost_net::Failure;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::core::{Core, Ticket};
use crate::tasks::erasures;

pub(super) struct Publication {
    pub appends: Vec<Append>,
    /// One for each append. They keep the slots here until the features are written.
    pub tickets: Vec<Ticket>,
    /// To be forgotten before the appends.
    pub erased: Option<(Claim, UserId)>,
    /// Gets an answer for each append.
    pub reply: oneshot::Sender<Result<Vec<Appended>, Failure>>,
}

impl Publication {
    pub fn events(&self) -> usize {
        self.appends.iter().map(|append| append.events.len()).sum()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// A user who was erased since then gets none of the events.
    pub caused_ms: Option<u64>,
    /// The setting `topics.max_bytes` applies.
    pub is_capped: bool,
}

#[derive(Clone)]
pub struct Publisher {
    core: Arc<Core>,
    host: mpsc::Sender<Publication>,
}

impl Publisher {
    pub(super) fn new(core: Arc<Core>, host: mpsc::Sender<Publication>) -> Self {
        Self { core, host }
    }

    /// Returns once the events are in their topic and the tasks have seen them. If no slot took
    /// its events, the whole is refused. Name each slot once.
    pub async fn publish(
        &self,
        topic: TopicName,
        events: Vec<(Slot, Packed)>,
        terms: Terms,
    ) -> Result<Published, Failure> {
        let core = &self.core;
        core.check_lease()?;
        let cap = core.settings.topics.max_bytes.filter(|_| terms.is_capped);
        let shard_cap_bytes = cap.map(|cap| cap as u64 / u64::from(core.layout().queue_shards));
        let (mut appends, mut tickets, mut places) =
            (Vec::with_capacity(events.len()), Vec::new(), Vec::new());
        let mut all = Vec::new();
        for (slot, events) in events {
            if slot.0 >= core.layout().slots {
                return Err(Failure::bad_request(format_args!("there is no slot {slot}")));
            }
            let place = all.len()..all.len() + events.len();
            all.resize(place.end, Fate::Refused);
            let Ok(ticket) = core.admit_to_slot(slot) else { continue };
            let append = Append::new(topic.clone(), ticket.claim(), events);
            appends.push(Append { caused_ms: terms.caused_ms, shard_cap_bytes, ..append });
            tickets.push(ticket);
            places.push(place);
        }
        if appends.is_empty() {
            return Err(core.not_serving());
        }
        for (appended, place) in self.hand_to_host(appends, tickets, None).await?.iter().zip(places)
        {
            match appended {
                Appended::Done { fates, .. } => all[place].copy_from_slice(fates),
                Appended::Full => all[place].fill(Fate::Full),
                Appended::Fenced => {}
            }
        }
        match all.iter().all(|fate| *fate == Fate::Refused) {
            true => Err(core.not_serving()),
            false => Ok(Published { fates: all }),
        }
    }

    /// Returns once the log hides the user's events and their keys are deleted from memory.
    pub async fn erase(&self, user: UserId) -> Result<(), Failure> {
        let (core, place) = (&self.core, self.core.layout().place(user.hash()));
        // So that the host, which all publishers wait for, seldom has to load them.
        core.operate(Some(place), |_| core.store.admit(place)).await?;
        let ticket = core.admit_to_slot(place.slot)?;
        let (claim, events) =
            (ticket.claim(), Packed::of([&erasures::note_of(user.hash(), core.clock.wall_ms())]));
        let note = Append::new(erasures::topic(), claim, events);
        match self.hand_to_host(vec![note], vec![ticket], Some((claim, user))).await?.first() {
            Some(Appended::Done { .. }) => Ok(()),
            Some(Appended::Full) => Err(Failure::full_log().after_an_effect()),
            _ => Err(core.not_serving()),
        }
    }

    async fn hand_to_host(
        &self,
        appends: Vec<Append>,
        tickets: Vec<Ticket>,
        erased: Option<(Claim, UserId)>,
    ) -> Result<Vec<Appended>, Failure> {
        let (reply, replied) = oneshot::channel();
        self.host
            .try_send(Publication { appends, tickets, erased, reply })
            .map_err(|_| Failure::unavailable("too many events wait for the backend"))?;
        match timeout(self.core.settings.timeouts.gate, replied).await {
            Ok(Ok(appended)) => appended,
            _ => Err(Failure::unknown(
                StatusCode::SERVICE_UNAVAILABLE,
                "the backend has not confirmed the events in time",
            )),
        }
    }
}
