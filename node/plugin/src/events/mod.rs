//! Appends events to their topics.
//!
//! The node's own [`Appender`] takes them, unless a plugin has subscribed to their topic. Then that
//! plugin appends them, so that it has seen them when the publisher gets its reply.

mod coalesce;
mod profile;
mod queue;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use roost_backend::{Append, Appended, Backend, BackendError};
use roost_failure::{Failure, Kind, LogLimiter};
use roost_model::wire::{AppendResult, Published};
use roost_model::{Claim, Packed, Slot, TopicName, UserId};
use tokio::time::{Instant, timeout, timeout_at};

pub use self::profile::Profile;
use self::profile::Profiles;
pub use self::queue::{AppendQueue, AppendSender, Turn, hand_over};
use crate::NodeHandle;

/// Checks the JSON of an event that comes from outside.
pub type Validator = Arc<dyn Fn(&str) -> Result<(), Failure> + Send + Sync>;

/// What a subscriber does in each publisher's own task, so that no other publisher waits for it.
#[async_trait::async_trait]
pub trait Subscriber: Send + Sync {
    /// Runs before the events are queued.
    async fn prepare(&self, topic: &TopicName, events: &[(Slot, Packed)]);

    /// Ends once the subscriber has seen what the log has taken in these slots.
    async fn settle(&self, topic: &TopicName, claims: &[Claim]);
}

pub struct Subscription {
    pub subscriber: Option<Arc<dyn Subscriber>>,
    pub topics: BTreeSet<TopicName>,
    pub queue: AppendSender,
    /// These also apply to topics that are not subscribed to.
    pub validators: BTreeMap<TopicName, Validator>,
}

#[derive(Clone, Copy, Default)]
pub struct PublishOptions {
    /// A user who was erased since then gets none of the events.
    pub caused_ms: Option<u64>,
    /// They must pass their topic's validator, and the setting `topics.max_bytes` applies.
    pub is_from_outside: bool,
}

/// The queue that takes a topic's events, and whoever must have seen them before the reply.
type Route = (AppendSender, Option<Arc<dyn Subscriber>>);

pub(crate) struct Events {
    appender: AppendSender,
    subscription: Mutex<Option<Subscription>>,
    profiles: Profiles,
    fence_log: Mutex<LogLimiter>,
}

impl Events {
    pub fn new() -> (Self, AppendQueue) {
        let (appender, queue) = AppendQueue::new(usize::MAX);
        let (subscription, profiles) = Default::default();
        let fence_log = LogLimiter::new("restore the slots' fences").into();
        (Self { appender, subscription, profiles, fence_log }, queue)
    }

    fn subscriber_of(&self, topic: &TopicName) -> Option<Route> {
        let subscription = self.subscription.lock();
        let own = subscription.as_ref().filter(|it| it.topics.contains(topic))?;
        Some((own.queue.clone(), own.subscriber.clone()))
    }

    fn validator_of(&self, topic: &TopicName) -> Option<Validator> {
        self.subscription.lock().as_ref()?.validators.get(topic).cloned()
    }
}

/// Appends the events that no plugin reads.
pub struct Appender {
    pub(crate) node: Arc<NodeHandle>,
    pub(crate) queue: AppendQueue,
}

impl Appender {
    /// Runs for ever.
    pub async fn run(mut self) {
        let backend = self.node.backend().lane();
        loop {
            let (mut appends, turn) = self.queue.next().await;
            let answers = self.node.append(&*backend, &mut appends).await;
            let told = self.tell_new_subscriber(&appends).await;
            let told = told.map_err(|it| BackendError::Unavailable(it.to_string()));
            self.queue.answer(turn, told.and(answers));
        }
    }

    /// One that came during the append may have read the log to its end before the events were there.
    /// It is told after a failure too, as they may have been appended all the same.
    async fn tell_new_subscriber(&self, appends: &[Append]) -> Result<(), Failure> {
        for Append { topic, claim, .. } in appends {
            let Some(subscriber) = self.node.events.subscriber_of(topic) else { continue };
            let nothing = vec![(claim.slot, Packed::default())];
            match self
                .node
                .publish_through(subscriber, topic, nothing, PublishOptions::default())
                .await
            {
                // A slot's next owner replays the log anyway.
                Err(failure) if !failure.is_misdirected() => return Err(failure),
                _ => {}
            }
        }
        Ok(())
    }
}

impl NodeHandle {
    /// Replaces the node's one subscription. Events that miss its queue are in the log before their
    /// publisher has a reply: either by now, or before an empty append that the queue then gets.
    pub fn subscribe(&self, subscription: Subscription) {
        *self.events.subscription.lock() = Some(subscription);
    }

    pub fn topic_profiles(&self) -> HashMap<TopicName, Profile> {
        self.events.profiles.current(self.clock().wall_ms())
    }

    /// Returns once the events are in their topic and its subscriber has seen them. If no slot took
    /// its events, the whole is refused. Name each slot once.
    pub async fn publish(
        &self,
        topic: TopicName,
        mut events: Vec<(Slot, Packed)>,
        options: PublishOptions,
    ) -> Result<Published, Failure> {
        if options.is_from_outside
            && let Some(validator) = self.events.validator_of(&topic)
        {
            let validating = move || validate(&events, &validator).map(|()| events);
            events = tokio::task::spawn_blocking(validating).await??;
        }
        self.core.check_lease()?;
        let route = self.events.subscriber_of(&topic);
        let route = route.unwrap_or_else(|| (self.events.appender.clone(), None));
        self.publish_through(route, &topic, events, options).await
    }

    async fn publish_through(
        &self,
        (queue, hooks): Route,
        topic: &TopicName,
        events: Vec<(Slot, Packed)>,
        options: PublishOptions,
    ) -> Result<Published, Failure> {
        let (settings, layout) = (self.settings(), self.layout());
        let cap = settings.topics.max_bytes.filter(|_| options.is_from_outside);
        let shard_cap_bytes = cap.map(|cap| cap as u64 / u64::from(layout.queue_shards));
        if let Some(hooks) = &hooks {
            let _ = timeout(settings.timeouts.hold, hooks.prepare(topic, &events)).await;
        }
        let (mut appends, mut tickets, mut places) = (Vec::new(), Vec::new(), Vec::new());
        let (mut all, mut is_any_stalled) = (Vec::new(), false);
        for (slot, events) in events {
            self.core.check_slot(slot)?;
            let place = all.len()..all.len() + events.len();
            all.resize(place.end, AppendResult::Refused);
            if self.is_stalled(slot) {
                is_any_stalled = true;
                continue;
            }
            let Ok(ticket) = self.hold_slot(slot) else { continue };
            let append = Append::new(topic.clone(), ticket.claim(), events);
            appends.push(Append { caused_ms: options.caused_ms, shard_cap_bytes, ..append });
            tickets.push(ticket);
            places.push(place);
        }
        if appends.is_empty() && is_any_stalled {
            return Err(Failure::unavailable("the backend takes no writes"));
        } else if appends.is_empty() {
            return Err(self.not_serving());
        }
        let claims = Vec::from_iter(hooks.iter().flat_map(|_| appends.iter().map(|it| it.claim)));
        let deadline = Instant::now() + settings.timeouts.gate;
        let answers = queue.send(appends, tickets, settings.timeouts.gate).await?;
        if let Some(hooks) = hooks {
            let taken = claims.into_iter().zip(&answers);
            let taken = taken.filter(|(_, it)| matches!(it, Appended::Done { .. })).map(|it| it.0);
            let late = "the events are stored, but their features are still being rebuilt";
            let settled = timeout_at(deadline, hooks.settle(topic, &Vec::from_iter(taken))).await;
            settled.map_err(|_| Failure::unknown(Kind::Unavailable, late))?;
        }
        for (appended, place) in answers.iter().zip(places) {
            match appended {
                Appended::Done { outcomes, .. } => all[place].copy_from_slice(outcomes),
                Appended::Full => all[place].fill(AppendResult::Full),
                Appended::Failed(_) => all[place].fill(AppendResult::Unknown),
                Appended::Fenced => {}
            }
        }
        match all.iter().all(|outcome| *outcome == AppendResult::Refused) {
            true => Err(self.not_serving()),
            false => Ok(Published { outcomes: all }),
        }
    }

    /// Stamps the events with the time, and appends them under their slots' fences.
    pub async fn append(
        &self,
        backend: &dyn Backend,
        appends: &mut [Append],
    ) -> roost_backend::Result<Vec<Appended>> {
        let (claims, now_ms) =
            (Vec::from_iter(appends.iter().map(|it| it.claim)), self.clock().wall_ms());
        for append in appends.iter_mut() {
            append.claim = self.fenced(append.claim);
            append.events.set_received_ms(now_ms);
        }
        let answers = backend.topics().append(appends).await;
        appends.iter_mut().zip(claims).for_each(|(append, claim)| append.claim = claim);
        let answers = answers?;
        for (append, answer) in appends.iter().zip(&answers) {
            if matches!(answer, Appended::Done { .. }) {
                self.events.profiles.note(&append.topic, &append.events, now_ms);
            }
        }
        let fenced = appends.iter().zip(&answers).filter(|(_, it)| **it == Appended::Fenced);
        for shard in
            BTreeSet::from_iter(fenced.map(|(it, _)| self.core.shard_of_slot(it.claim.slot)))
        {
            // A node that ships nothing has no other way to learn that its fences were lost. If this
            // fails, the next append that is fenced tries again.
            let restored = self.core.restore_fences(backend, shard).await;
            self.events.fence_log.lock().note(restored);
        }
        Ok(answers)
    }

    /// Has the log hide the user's events so far.
    pub async fn erase_events(
        &self,
        backend: &dyn Backend,
        claim: Claim,
        user: &UserId,
    ) -> Result<(), Failure> {
        match backend.topics().erase(self.fenced(claim), user, self.clock().wall_ms()).await? {
            true => Ok(()),
            false => Err(self.not_serving()),
        }
    }

    fn fenced(&self, claim: Claim) -> Claim {
        Claim { epoch: self.core.fence_epoch(claim.epoch), ..claim }
    }
}

fn validate(events: &[(Slot, Packed)], validator: &Validator) -> Result<(), Failure> {
    for event in events.iter().flat_map(|(_, packed)| packed.iter()) {
        validator(&event.decode().map_err(Failure::bad_request)?.json)?;
    }
    Ok(())
}
