//! Sends items that belong to many slots, in one call to each owner.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use hyper::StatusCode;
use roost_model::wire::{Call, Published};
use roost_model::{Event, Session, Slot, Stored, TopicName, UserHash};
use tokio::time::{Instant, sleep};

use crate::{Courier, Failure, Outcome, Patience, Target};

const RETRY_AFTER: Duration = Duration::from_millis(10);

impl Courier {
    /// `taken` reads a reply, and returns the slots that it refused. Their items are sent again,
    /// as are all those of a node that no longer owns them. A slot's items keep their order.
    pub async fn scatter<T: Clone>(
        &self,
        mut items: Vec<(Slot, T)>,
        patience: Patience,
        call: impl Fn(Vec<(Slot, T)>) -> Call,
        mut taken: impl FnMut(&Bytes) -> Result<Vec<Slot>, Failure>,
    ) -> Result<(), Failure> {
        let give_up_at = Instant::now() + patience.hold;
        let mut outcome = Outcome::Refused;
        loop {
            let table = self.table();
            let mut by_owner: BTreeMap<Option<Session>, Vec<(Slot, T)>> = BTreeMap::new();
            for (slot, item) in std::mem::take(&mut items) {
                let owner = table.owner(slot).map(|member| member.session);
                by_owner.entry(owner).or_default().push((slot, item));
            }
            items = by_owner.remove(&None).unwrap_or_default();
            let calls = by_owner.iter().filter_map(|(owner, items)| {
                let (target, call) = (Target::Node((*owner)?), call(items.clone()));
                let patience = Patience { hold: Duration::ZERO, ..patience };
                Some(async move { self.call(target, &call, patience).await })
            });
            let replies = join_all(calls).await;
            let mut fatal = None;
            for (reply, sent) in replies.into_iter().zip(by_owner.into_values()) {
                match reply.and_then(|reply| taken(reply.body())) {
                    Ok(refused) => {
                        outcome = Outcome::Unknown;
                        items.extend(sent.into_iter().filter(|(slot, _)| refused.contains(slot)));
                    }
                    Err(failure) if failure.is_not_owner() => items.extend(sent),
                    Err(failure) => {
                        if failure.outcome == Outcome::Unknown {
                            outcome = Outcome::Unknown;
                        }
                        fatal = Some(failure);
                    }
                }
            }
            let is_late = !items.is_empty() && Instant::now() >= give_up_at;
            let late = || is_late.then(|| Failure::unavailable("no node serves some of the users"));
            if let Some(mut failure) = fatal.or_else(late) {
                failure.outcome = outcome;
                return Err(failure);
            }
            if items.is_empty() {
                return Ok(());
            }
            self.hurry();
            sleep(RETRY_AFTER).await;
        }
    }

    /// Takes each event to its user's owner. One without a user goes by its id, else anywhere.
    pub async fn publish(
        &self,
        topic: &TopicName,
        events: Vec<Event>,
        patience: Patience,
    ) -> Result<serde_json::Value, Failure> {
        let layout = self.layout();
        let anywhere = Slot(fastrand::u16(..layout.slots));
        let slot_of = |event: &Event| match (&event.user, &event.id) {
            (Some(user), _) => layout.slot_of(user),
            (None, Some(id)) => layout.place(UserHash::of(id.as_bytes())).slot,
            (None, None) => anywhere,
        };
        let events = events.into_iter().map(|event| (slot_of(&event), event)).collect();
        let (mut accepted, mut duplicates) = (0, 0);
        let call = |events| Call::Publish { topic: topic.clone(), events };
        let taken = |reply: &Bytes| {
            let published = Published::decode(reply)
                .map_err(|error| Failure::unknown(StatusCode::BAD_GATEWAY, error.to_string()))?;
            accepted += published.accepted;
            duplicates += published.duplicates;
            Ok(published.refused)
        };
        self.scatter(events, patience, call, taken).await?;
        Ok(serde_json::json!({ "accepted": accepted, "duplicates": duplicates }))
    }
}
