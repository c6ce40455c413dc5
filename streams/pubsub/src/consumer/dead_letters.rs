//! Moves messages that have used up their attempts, whether or not anyone pulls.

use std::collections::BTreeSet;

use roost_backend::ReadRequest;
use roost_client::{CallTimeouts, ClusterClient, Source};
use roost_model::cursor::Pending;
use roost_model::{Event, Slot};

use super::Consumer;
use crate::error::Result;
use crate::message::{Message, message_id};

const DEAD_LETTERS_PER_STEP: usize = 500;

impl Consumer {
    /// Publishes first, under ids that make a repeat harmless, so a crash loses and doubles none.
    /// Says whether it moved any.
    pub async fn move_dead_letters(
        &self,
        cluster: &ClusterClient,
        timeouts: CallTimeouts,
    ) -> Result<bool> {
        let Some(policy) = &self.subscription.dead_letters else { return Ok(false) };
        let (rules, now_ms) = (self.rules(), self.now_ms());
        let mut progress = self.store.progress().await?;
        progress.expire(&rules, now_ms);
        let exhausted = progress.cursors().flat_map(|(slot, cursor)| {
            cursor.exhausted(&rules).map(move |pending| (slot, *pending))
        });
        let exhausted: Vec<(Slot, Pending)> = exhausted.collect();
        let exhausted = &exhausted[..exhausted.len().min(DEAD_LETTERS_PER_STEP)];
        if exhausted.is_empty() {
            return Ok(false);
        }

        let want =
            |&(slot, it): &(Slot, Pending)| ReadRequest { slot, after: it.offset - 1, limit: 1 };
        let wants = Vec::from_iter(exhausted.iter().map(want));
        let pages = self.store.backend.topics().pages(&self.topic, &wants).await?;
        let era = progress.summary().era;
        let (mut letters, mut moved, mut erased) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (&(slot, Pending { offset, failures, .. }), stretch) in exhausted.iter().zip(pages) {
            let is_covered = stretch.trimmed < offset && offset <= stretch.through;
            match stretch.events.into_iter().find(|(at, _)| *at == offset) {
                Some((_, event)) => {
                    let letter = self.letter(Message { slot, offset, event }, era, failures);
                    letters.push((slot, letter));
                    moved.insert((slot, offset));
                }
                None if is_covered => drop(erased.insert((slot, offset))),
                None => {}
            }
        }
        let receipt = cluster.publish_to_slots(&policy.topic, letters, Source::Roost, timeouts);
        receipt.await.into_result()?;

        let slots = BTreeSet::from_iter(moved.iter().chain(&erased).map(|(slot, _)| *slot));
        let forget = self.store.change(|draft| {
            for &slot in slots.iter().filter(|_| draft.summary().era == era).collect::<Vec<_>>() {
                let cursor = draft.cursor_mut(slot);
                cursor.expire(&rules, now_ms);
                cursor.discard(&rules, now_ms, |it| erased.contains(&(slot, it.offset)));
                let count = cursor.discard(&rules, now_ms, |it| moved.contains(&(slot, it.offset)));
                draft.summary_mut().dead_lettered += count;
            }
        });
        forget.await?;
        self.store.wakeup.send_replace(());
        Ok(!slots.is_empty())
    }

    fn letter(&self, message: Message, era: u64, attempts: u16) -> Event {
        let notes = [
            ("DeliveryCount", attempts.to_string()),
            ("Subscription", self.name.clone()),
            ("SubscriptionProject", self.subscription.project.clone()),
            ("TopicPublishTime", message.publish_time()),
        ];
        let Message { slot, offset, mut event } = message;
        event.id = Some(format!("dead {:x} {era:x} {}", self.store.id, message_id(slot, offset)));
        let named =
            notes.map(|(name, value)| (format!("CloudPubSubDeadLetterSource{name}"), value));
        event.envelope.get_or_insert_default().attributes.extend(named);
        event
    }
}
