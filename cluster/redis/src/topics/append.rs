//! One call that appends to many partitions of a queue shard.

use roost_backend::shared::bundle::{pack, runs};
use roost_backend::shared::checks::damaged;
use roost_backend::shared::erasure::origin_ms;
use roost_backend::{Append, Appended, Result};
use roost_model::wire::AppendResult;

use super::{MARKER_BYTES, MARKERS, marker_of, topic_key};
use crate::Redis;
use crate::script::{APPEND, Call};

const FENCED: i64 = -1;
const FULL: i64 = -2;
/// An event's origin and a dedup key of the usual length fit in this.
const ROOM_PER_EVENT: usize = 96;

/// A head or a refusal for each bundle. Then, by bundle's number, its events that were left out:
/// their positions, and the offsets of what they repeat.
type Reply = (Vec<i64>, Vec<(usize, Vec<(usize, u64)>)>);

impl Redis {
    /// `appends` must be sorted by topic and slot.
    pub(super) async fn append_to(&self, shard: u16, appends: &[&Append]) -> Result<Vec<Appended>> {
        let room = |it: &&Append| it.events.bytes() + (it.events.len() + 1) * ROOM_PER_EVENT;
        let call = self.queue.call(&APPEND, "append", shard).replicated();
        let call = call.reserve(2 * appends.len(), appends.iter().map(room).sum());
        let (mut call, mut counts) = (call.key("epochs").key("sizes").key(MARKERS), Vec::new());
        for own in appends.chunk_by(|a, b| a.topic == b.topic) {
            call = with_topic(call, own, &mut counts);
        }
        let reply = self.queue.run(call).await?;
        answers(appends, &counts, reply).ok_or_else(|| damaged("reply to an append"))
    }
}

/// Each key and argument costs the server more than its bytes do, so the small ones are joined.
/// Adds each bundle's count of events to `counts`.
fn with_topic(mut call: Call, appends: &[&Append], counts: &mut Vec<usize>) -> Call {
    let topic = &appends[0].topic;
    call = call.key(&topic_key(topic, "heads")).key(&topic_key(topic, "once"));
    for of_slot in appends.chunk_by(|a, b| a.claim.slot == b.claim.slot) {
        call = call.key(&topic_key(topic, of_slot[0].claim.slot));
    }
    let mut events = Vec::with_capacity(appends.iter().map(|append| append.events.len()).sum());
    events.extend(appends.iter().flat_map(|append| append.events.iter()));
    let mut origins = Vec::with_capacity(events.len() * (MARKER_BYTES + size_of::<u64>()));
    let (mut terms, mut bundles, mut rest) = (Vec::new(), Vec::new(), &events[..]);
    for append @ Append { claim, shard_cap_bytes, .. } in appends.iter().copied() {
        let own = rest.split_off(..append.events.len()).unwrap_or_default();
        // An append without events is sent as an empty bundle, to learn its outcome.
        for run in runs(own).chain(own.is_empty().then_some(own)) {
            terms.extend(claim.slot.0.to_be_bytes());
            terms.extend(claim.epoch.to_be_bytes());
            terms.extend(shard_cap_bytes.unwrap_or(u64::MAX).to_be_bytes());
            terms.extend((run.len() as u16).to_be_bytes());
            terms.push(run.iter().any(|event| event.id.is_some()).into());
            for event in run {
                let marker = event.user.map(|user| marker_of(claim.slot, user));
                origins.extend(marker.unwrap_or_default());
                origins.extend(origin_ms(append, event).to_be_bytes());
            }
            bundles.push((claim.slot, run));
            counts.push(run.len());
        }
    }
    call = call.arg(topic.as_str()).arg(terms).arg(origins).arg(bundles.len());
    let mut bytes = Vec::new();
    for (slot, run) in bundles {
        pack(slot, run, &mut bytes);
        call = call.arg(&bytes);
    }
    call
}

fn answers(appends: &[&Append], counts: &[usize], reply: Reply) -> Option<Vec<Appended>> {
    let (heads, repeats) = reply;
    let (mut bundles, mut repeats) = ((1..).zip(heads).zip(counts), repeats.into_iter().peekable());
    let answer = |append: &&Append| {
        let (mut left, mut outcomes) =
            (append.events.len(), Vec::with_capacity(append.events.len()));
        loop {
            let ((number, head), &count) = bundles.next()?;
            if let Ok(head) = u64::try_from(head) {
                let own =
                    repeats.next_if(|(of, _)| *of == number).map_or(Vec::new(), |(_, own)| own);
                let mut offset = (head + own.len() as u64).checked_sub(count as u64)?;
                let mut own = own.into_iter().peekable();
                outcomes.extend((1..=count).map(|at| match own.next_if(|(of, _)| *of == at) {
                    Some((_, earlier)) => AppendResult::Repeat(earlier),
                    None => {
                        offset += 1;
                        AppendResult::Appended(offset)
                    }
                }));
            }
            left -= count;
            match head {
                _ if left > 0 => {}
                FENCED => return Some(Appended::Fenced),
                FULL => return Some(Appended::Full),
                head => return Some(Appended::Done { head: head.try_into().ok()?, outcomes }),
            }
        }
    };
    appends.iter().map(answer).collect()
}
