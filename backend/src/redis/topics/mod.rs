//! Topics on Redis: a stream for each partition, in its slot's queue shard.

mod append;

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use roost_model::{Area, Claim, Slot, TopicName, UserId};

use super::Redis;
use super::script::{APPEND, Call, TOPICS};
use super::side::grouped;
use crate::bundle::Bundle;
use crate::checks::{check_erasure, damaged};
use crate::erasure::{Markers, digest_of, hide_erased, users_in};
use crate::{
    Append, Appended, Outline, PAGE_BYTES, Result, Size, Stretch, TRIM_EVENTS, Topics, Trim, Want,
};

/// A script reads every bundle that it outlines, and holds up the server meanwhile.
const OUTLINES_PER_CALL: usize = 32;

/// A partition's last trimmed offset, the count of its slot's markers, and bundles by last offset.
type Read = (u64, u64, Vec<(u64, Vec<u8>)>);

impl Redis {
    fn on_slot(&self, function: &str, slot: Slot) -> Call {
        self.queue.call(&TOPICS, function, self.shard_of(Area::Slot(slot)))
    }

    /// Asks each shard about its items side by side, each to its end. Answers in the items' order.
    async fn by_shard<'i, I, T, Asking: Future<Output = Result<Vec<T>>>>(
        &self,
        items: &'i [I],
        slot_of: fn(&I) -> Slot,
        ask: impl Fn(u16, Vec<&'i I>) -> Asking,
    ) -> Result<Vec<T>> {
        let shards = grouped(0..items.len(), |&at| self.shard_of(Area::Slot(slot_of(&items[at]))));
        let asked = (shards.iter())
            .map(|(&shard, group)| ask(shard, group.iter().map(|&at| &items[at]).collect()));
        let replies = join_all(asked).await.into_iter().collect::<Result<Vec<_>>>()?;
        let mut answers =
            Vec::from_iter(shards.values().flatten().zip(replies.into_iter().flatten()));
        answers.sort_by_key(|&(at, _)| at);
        match answers.len() == items.len() {
            true => Ok(answers.into_iter().map(|(_, answer)| answer).collect()),
            false => Err(damaged("reply about partitions")),
        }
    }

    async fn stretch(
        &self,
        want: &Want,
        (trimmed, marker_count, bundles): Read,
    ) -> Result<Stretch> {
        let mut stretch = Stretch::start(want, trimmed);
        for (last, bundle) in &bundles {
            stretch.take(want, &Bundle::open(*last, bundle)?)?;
        }
        if marker_count > 0 {
            let markers = self.markers(want.slot, &users_in(&stretch.events)).await?;
            hide_erased(&mut stretch.events, &markers);
        }
        Ok(stretch)
    }

    /// A call of its own, so that the server's one thread neither parses events nor hashes ids.
    async fn markers(&self, slot: Slot, users: &[&UserId]) -> Result<Markers> {
        if users.is_empty() {
            return Ok(Markers::new());
        }
        let call = self.on_slot("fetch", slot).key(&markers_key(slot)).arg(users.len());
        let call = users.iter().fold(call, |call, user| call.arg(&digest_of(user)[..]));
        let times: Vec<Option<u64>> = self.queue.run(call).await?;
        let marked = users.iter().zip(times).filter_map(|(&user, at)| Some((user.clone(), at?)));
        Ok(marked.collect())
    }

    async fn offsets(&self, hash: &str, topic: &TopicName) -> Result<Vec<u64>> {
        let slots = Vec::from_iter(self.cluster.layout.all_slots());
        let ask = |shard, slots: Vec<&Slot>| {
            let call = self.queue.call(&TOPICS, "fetch", shard).key(hash).arg(slots.len());
            let call =
                slots.iter().fold(call, |call, &&slot| call.arg(partition_name(topic, slot)));
            self.queue.run::<Vec<Option<u64>>>(call)
        };
        let offsets = self.by_shard(&slots, |&slot| slot, ask).await?;
        Ok(offsets.into_iter().map(Option::unwrap_or_default).collect())
    }
}

#[async_trait]
impl Topics for Redis {
    async fn append(&self, appends: &[Append]) -> Result<Vec<Appended>> {
        let ask = |shard, own: Vec<_>| async move { self.append_to(shard, &own).await };
        self.by_shard(appends, |append| append.claim.slot, ask).await
    }

    async fn stretches(&self, topic: &TopicName, wants: &[Want]) -> Result<Vec<Stretch>> {
        let ask = |shard, wants: Vec<&Want>| {
            let name = |want: &&Want| partition_name(topic, want.slot);
            let call = self.queue.call(&TOPICS, "stretches", shard).key("tails");
            let call = wants.iter().map(name).fold(call.arg((PAGE_BYTES, wants.len())), Call::arg);
            let with_markers =
                |call, want: &&Want| with_want(call, topic, want).key(&markers_key(want.slot));
            self.queue.run::<Vec<Read>>(wants.iter().fold(call, with_markers))
        };
        let reads = self.by_shard(wants, |want| want.slot, ask).await?;
        try_join_all(wants.iter().zip(reads).map(|(want, read)| self.stretch(want, read))).await
    }

    async fn outlines(&self, topic: &TopicName, wants: &[Want]) -> Result<Vec<Vec<Outline>>> {
        let ask = |shard, wants: Vec<&Want>| {
            let call = self.queue.call(&TOPICS, "outlines", shard).arg(PAGE_BYTES);
            let call = wants.iter().fold(call, |call, want| with_want(call, topic, want));
            self.queue.run::<Vec<Vec<(u64, u64, u64)>>>(call)
        };
        let outline = |(last, received_ms, bytes)| Outline { last, received_ms, bytes };
        let mut outlines = Vec::with_capacity(wants.len());
        for some in wants.chunks(OUTLINES_PER_CALL) {
            let replies = self.by_shard(some, |want| want.slot, ask).await?;
            outlines.extend(replies.into_iter().map(|own| own.into_iter().map(outline).collect()));
        }
        Ok(outlines)
    }

    async fn heads(&self, topic: &TopicName) -> Result<Vec<u64>> {
        self.offsets("heads", topic).await
    }

    async fn tails(&self, topic: &TopicName) -> Result<Vec<u64>> {
        self.offsets("tails", topic).await
    }

    async fn sizes(&self) -> Result<BTreeMap<TopicName, Size>> {
        let call = |shard| self.queue.call(&TOPICS, "sizes", shard).key("sizes");
        let shards: Vec<Vec<(String, u64)>> =
            self.queue.run_all(self.shards().map(call).collect()).await?;
        let mut sizes = BTreeMap::<TopicName, Size>::new();
        for (field, value) in shards.iter().flatten() {
            let (counter, topic) = field.split_once(':').unwrap_or_default();
            let topic = TopicName::parse(topic).map_err(|_| damaged("topic's name"))?;
            let size = sizes.entry(topic).or_default();
            *match counter {
                "appended" => &mut size.appended,
                "trimmed" => &mut size.trimmed,
                "bytes" => &mut size.bytes,
                _ => return Err(damaged("topic's size")),
            } += value;
        }
        Ok(sizes)
    }

    async fn trim(&self, topic: &TopicName, slot: Slot, trim: Trim) -> Result<u64> {
        let name = partition_name(topic, slot);
        let call = with_partition(self.on_slot("trim", slot), &name).key("tails").key("sizes");
        let call = call.arg((topic.as_str(), name, trim.received_before_ms, trim.through));
        self.queue.run(call.arg((TRIM_EVENTS, PAGE_BYTES))).await
    }

    async fn erase(&self, claim: Claim, user: &UserId, at_ms: u64) -> Result<bool> {
        check_erasure(&self.cluster.layout, claim, user)?;
        let call = self.queue.call(&APPEND, "erase", self.shard_of(Area::Slot(claim.slot)));
        let call = call.key("epochs").key(&markers_key(claim.slot));
        let call = call.arg((claim.slot.0, claim.epoch)).arg(&digest_of(user)[..]).arg(at_ms);
        self.queue.run(call.replicated()).await
    }
}

fn markers_key(slot: Slot) -> String {
    format!("erased:{slot}")
}

fn partition_name(topic: &TopicName, slot: Slot) -> String {
    format!("{topic}:{slot}")
}

fn with_partition(call: Call, name: &str) -> Call {
    call.key(&["topic:", name].concat()).key(&["topic:", name, ":once"].concat())
}

fn with_want(call: Call, topic: &TopicName, want: &Want) -> Call {
    let stream = ["topic:", &partition_name(topic, want.slot)].concat();
    call.key(&stream).arg((want.after.saturating_add(1), want.limit))
}
