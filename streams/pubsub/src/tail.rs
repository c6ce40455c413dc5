//! Following a topic without a subscription. The caller keeps the place.

use std::collections::BTreeSet;
use std::time::Duration;

use roost_backend::ReadRequest;
use roost_model::{Slot, TopicName};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::broker::Broker;
use crate::error::{Result, invalid};
use crate::message::{Message, Row, oldest_first};

const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_LAST: u64 = 1000;
const PAGE_MESSAGES: u64 = 4096;
const PAGE_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TailFrom {
    /// So many of the newest messages.
    Last(u64),
    /// From a publish time, in epoch milliseconds.
    Since(u64),
    /// The `cursor` of the page before.
    After(Vec<u64>),
    /// As `After`, but it waits for a message if there is none.
    Follow(Vec<u64>),
}

#[derive(Serialize)]
struct Page<'m> {
    messages: Vec<Row<'m>>,
    cursor: Vec<u64>,
    more: bool,
}

impl Broker {
    /// Returns JSON.
    pub async fn tail(&self, topic: &TopicName, from: TailFrom) -> Result<Vec<u8>> {
        self.require_topic(&*self.directory().await?, topic).await?;
        let (topics, appends) = (self.backend.topics(), self.watcher.watch_appends(topic));
        let mut heads = topics.heads(topic).await?;
        let (mut cursor, newest) = match from {
            TailFrom::Last(count) if count > MAX_LAST => {
                return Err(invalid(format_args!("`last` is at most {MAX_LAST}")));
            }
            TailFrom::Last(count) => {
                (heads.iter().map(|it| it.saturating_sub(count)).collect(), Some(count as usize))
            }
            TailFrom::Since(time_ms) => (topics.offsets_at(topic, time_ms).await?, None),
            TailFrom::Follow(cursor) if cursor == heads => {
                tokio::select! {
                    _ = timeout(MAX_WAIT, appends.changed()) => {}
                    () = self.watcher.closed() => {}
                }
                heads = topics.heads(topic).await?;
                (cursor, None)
            }
            TailFrom::After(cursor) | TailFrom::Follow(cursor) => (cursor, None),
        };
        if cursor.len() != heads.len() {
            return Err(invalid("the cursor is not one that this cluster gave"));
        }
        cursor.iter_mut().zip(&heads).for_each(|(after, head)| *after = (*after).min(*head));

        let mut messages = Vec::new();
        while cursor != heads {
            let place = cursor.clone();
            messages.extend(self.read_on(topic, &mut cursor, &heads).await?);
            messages = oldest_first(messages, |message| message);
            match newest {
                Some(count) if cursor != place => keep_newest(&mut messages, count),
                _ => break,
            }
        }
        let more = cursor != heads;
        let messages = messages.iter().map(Message::as_row).collect();
        crate::rest::encoded(&Page { messages, cursor, more })
    }

    /// Reads a little of every partition that is behind, so that pages follow time roughly.
    async fn read_on(
        &self,
        topic: &TopicName,
        cursor: &mut [u64],
        heads: &[u64],
    ) -> Result<Vec<Message>> {
        let behind = BTreeSet::from_iter((0..heads.len()).filter(|&at| cursor[at] < heads[at]));
        let share = PAGE_MESSAGES.div_ceil(behind.len().max(1) as u64);
        let wants = Vec::from_iter(behind.into_iter().map(|at| {
            let limit = share.min(heads[at] - cursor[at]) as usize;
            ReadRequest { slot: Slot(at as u16), after: cursor[at], limit }
        }));
        let pages = self.backend.topics().pages(topic, &wants).await?;
        let (mut messages, mut bytes) = (Vec::new(), 0);
        for (ReadRequest { slot, after, .. }, stretch) in wants.into_iter().zip(pages) {
            if bytes >= PAGE_BYTES {
                break;
            }
            let through = stretch.through.max(stretch.trimmed).clamp(after, heads[slot.index()]);
            cursor[slot.index()] = through;
            for (offset, event) in stretch.events.into_iter().filter(|(at, _)| *at <= through) {
                bytes += event.weight();
                messages.push(Message { slot, offset, event });
            }
        }
        Ok(messages)
    }
}

fn keep_newest(messages: &mut Vec<Message>, count: usize) {
    let mut bytes = 0;
    let fits = |message: &&Message| {
        let has_room = bytes < PAGE_BYTES;
        bytes += message.event.weight();
        has_room
    };
    let kept = messages.iter().rev().take(count).take_while(fits).count();
    messages.drain(..messages.len() - kept);
}
