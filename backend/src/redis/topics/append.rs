//! One call that appends to many partitions of a queue shard.

use std::collections::HashMap;

use roost_model::wire::Fate;
use roost_model::{Event, Slot, TopicName};

use super::{markers_key, partition_name};
use crate::bundle::{pack, runs};
use crate::checks::damaged;
use crate::erasure::{Digest, digest_of, origin_ms};
use crate::redis::Redis;
use crate::redis::failure::is_out_of_memory;
use crate::redis::script::{APPEND, Call};
use crate::{Append, Appended, Result};

const FENCED: i64 = -1;
const FULL: i64 = -2;

/// A head or a refusal for each bundle. Then, by bundle's number, its events that were left out:
/// their positions, and the offsets of what they repeat.
type Reply = (Vec<i64>, Vec<(usize, Vec<(usize, u64)>)>);

impl Redis {
    pub(super) async fn append_to(&self, shard: u16, appends: &[&Append]) -> Result<Vec<Appended>> {
        match self.queue.run(self.append_call(shard, appends)).await {
            Ok(reply) => answers(appends, reply).ok_or_else(|| damaged("reply to an append")),
            Err(error) if is_out_of_memory(&error) => Ok(vec![Appended::Full; appends.len()]),
            Err(error) => Err(error),
        }
    }

    fn append_call(&self, shard: u16, appends: &[&Append]) -> Call {
        let (mut topics, mut partitions) = (Vec::<&TopicName>::new(), Vec::new());
        let mut numbers = HashMap::<(usize, Slot), usize>::with_capacity(appends.len());
        let mut terms = Vec::with_capacity(appends.len());
        for Append { topic, claim, shard_cap_bytes, .. } in appends {
            let topic_number = 1 + topics.iter().position(|it| *it == topic).unwrap_or_else(|| {
                topics.push(topic);
                topics.len() - 1
            });
            let partition_number =
                *numbers.entry((topic_number, claim.slot)).or_insert_with(|| {
                    partitions.push((partition_name(topic, claim.slot), claim.slot));
                    partitions.len()
                });
            let fields: [&[u8]; 5] = [
                &claim.slot.0.to_be_bytes(),
                &claim.epoch.to_be_bytes(),
                &shard_cap_bytes.unwrap_or(u64::MAX).to_be_bytes(),
                &(partition_number as u32).to_be_bytes(),
                &(topic_number as u32).to_be_bytes(),
            ];
            terms.push(fields.concat());
        }

        let slots = appends.iter().map(|append| append.claim.slot.0);
        let mut call = (self.queue.call(&APPEND, "append", shard).replicated())
            .key("epochs")
            .key("heads")
            .key("sizes")
            .arg((slots.clone().min().unwrap_or(0), slots.max().unwrap_or(0), topics.len()));
        call =
            topics.iter().fold(call, |call, topic| call.arg(topic.as_str())).arg(partitions.len());
        for (name, slot) in &partitions {
            call = super::with_partition(call, name).key(&markers_key(*slot)).arg(name);
        }
        for (append, terms) in appends.iter().zip(&terms) {
            for run in bundled(append) {
                call = call.arg(terms).arg(origins_of(append, run)).arg(pack(run.iter()));
            }
        }
        call
    }
}

/// An append without events is sent as an empty bundle, to learn its fate.
fn bundled(append: &Append) -> impl Iterator<Item = &[Event]> {
    runs(&append.events).chain(append.events.is_empty().then_some(&[][..]))
}

/// One argument, which the script need not open in a slot without markers.
fn origins_of(append: &Append, run: &[Event]) -> Vec<u8> {
    let mut origins = Vec::with_capacity(run.len() * (size_of::<Digest>() + size_of::<u64>()));
    for event in run {
        origins.extend(event.user.as_ref().map_or(Digest::default(), digest_of));
        origins.extend(origin_ms(append, event).to_be_bytes());
    }
    origins
}

fn answers(appends: &[&Append], (heads, repeats): Reply) -> Option<Vec<Appended>> {
    let (mut heads, mut repeats) = ((1..).zip(heads), repeats.into_iter().peekable());
    let answer = |append: &&Append| {
        let (mut answer, mut fates) = (0, Vec::with_capacity(append.events.len()));
        for run in bundled(append) {
            let (number, head) = heads.next()?;
            answer = head;
            let Ok(head) = u64::try_from(head) else { continue };
            let own = repeats.next_if(|(of, _)| *of == number).map_or(Vec::new(), |(_, own)| own);
            let mut offset = (head + own.len() as u64).checked_sub(run.len() as u64)?;
            let mut own = own.into_iter().peekable();
            fates.extend((1..=run.len()).map(|at| match own.next_if(|(of, _)| *of == at) {
                Some((_, earlier)) => Fate::Repeat(earlier),
                None => {
                    offset += 1;
                    Fate::Appended(offset)
                }
            }));
        }
        Some(match answer {
            FENCED => Appended::Fenced,
            FULL => Appended::Full,
            head => Appended::Done { head: head.try_into().ok()?, fates },
        })
    };
    appends.iter().map(answer).collect()
}
