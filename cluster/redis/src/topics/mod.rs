//! Topics on Redis: a stream for each partition, in its slot's queue shard.

mod append;

use std::collections::BTreeMap;
use std::fmt::Display;

use async_trait::async_trait;
use futures_util::future::join_all;
use roost_backend::shared::bundle::Bundle;
use roost_backend::shared::checks::{check_erasure, damaged};
use roost_backend::shared::erasure::{Digest, Markers, digest_of, hide_erased, users_in};
use roost_backend::{
    Append, Appended, BundleInfo, EventPage, PAGE_BYTES, ReadRequest, Result, Size, TRIM_EVENTS,
    Topics, Trim,
};
use roost_model::{Area, Claim, Slot, TopicName, UserId};

use super::Redis;
use super::keyspace::grouped;
use super::script::{APPEND, Call, TOPICS};

/// A script reads every bundle that it outlines, and holds up the server meanwhile.
const OUTLINES_PER_CALL: usize = 32;

const MARKERS: &str = "erased";
const MARKER_BYTES: usize = size_of::<Slot>() + size_of::<Digest>();

/// Whether the shard has markers. Then each partition's last trimmed offset, and its bundles by
/// their last offsets.
type Read = (bool, Vec<(u64, Vec<(u64, Vec<u8>)>)>);

type Placed<'u> = (Slot, &'u UserId);

impl Redis {
    fn on_slot(&self, function: &str, slot: Slot) -> Call {
        self.queue.call(&TOPICS, function, self.shard_of(Area::Slot(slot)))
    }

    /// Asks each shard about its items side by side, each to its end. A shard gets them sorted by
    /// `rank`. Answers in the items' order.
    async fn by_shard<'i, I, T, R: Ord, Asking: Future<Output = Result<Vec<T>>>>(
        &self,
        items: &'i [I],
        slot_of: fn(&I) -> Slot,
        rank: fn(&'i I) -> R,
        ask: impl Fn(u16, Vec<&'i I>) -> Asking,
    ) -> Result<Vec<T>> {
        let mut order = Vec::from_iter(0..items.len());
        order.sort_by_key(|&at| rank(&items[at]));
        let shards = grouped(order, |&at| self.shard_of(Area::Slot(slot_of(&items[at]))));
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

    async fn stretches_in(
        &self,
        shard: u16,
        topic: &TopicName,
        wants: Vec<&ReadRequest>,
    ) -> Result<Vec<EventPage>> {
        let slots = wants.iter().map(|want| want.slot.0);
        let call = self.queue.call(&TOPICS, "pages", shard).key(&topic_key(topic, "tails"));
        let (first, last) = (slots.clone().min().unwrap_or(0), slots.max().unwrap_or(0));
        let call = call.key(MARKERS).arg((PAGE_BYTES, first, last));
        let call =
            wants.iter().fold(call, |call, want| with_want(call.arg(want.slot.0), topic, want));
        let (has_markers, reads): Read = self.queue.run(call.confirmed()).await?;
        let mut pages = Vec::with_capacity(wants.len());
        for (want, (trimmed, bundles)) in wants.iter().zip(reads) {
            let stretch = pages.push_mut(EventPage::start(want, trimmed));
            for (last, bundle) in &bundles {
                stretch.take(want, &Bundle::open(*last, bundle)?)?;
            }
        }
        if has_markers {
            self.hide_erased(shard, &wants, &mut pages).await?;
        }
        Ok(pages)
    }

    /// Markers take a call of their own, so that the server's one thread neither parses events nor
    /// hashes ids.
    async fn hide_erased(
        &self,
        shard: u16,
        wants: &[&ReadRequest],
        read: &mut [EventPage],
    ) -> Result<()> {
        let users = Vec::from_iter(read.iter().map(|stretch| users_in(&stretch.events)));
        let placed =
            wants.iter().zip(&users).flat_map(|(want, own)| own.iter().map(|it| (want.slot, *it)));
        let mut times = self.marker_times(shard, placed.collect()).await?.into_iter();
        let markers_of = |own: Vec<&UserId>| {
            own.into_iter().filter_map(|user| times.next()?.map(|at| (user.clone(), at))).collect()
        };
        let markers: Vec<Markers> = users.into_iter().map(markers_of).collect();
        read.iter_mut().zip(&markers).for_each(|(it, own)| hide_erased(&mut it.events, own));
        Ok(())
    }

    async fn marker_times(&self, shard: u16, users: Vec<Placed<'_>>) -> Result<Vec<Option<u64>>> {
        if users.is_empty() {
            return Ok(Vec::new());
        }
        let call = self.queue.call(&TOPICS, "fetch", shard).key(MARKERS).arg(users.len());
        let fields = users.into_iter().map(|(slot, user)| marker_of(slot, user.as_str()));
        self.queue.run(fields.fold(call, |call, field| call.arg(&field[..]))).await
    }

    /// `which` is `heads` or `tails`. A shard holds zeros for the slots of the others.
    async fn offsets(&self, topic: &TopicName, which: &str) -> Result<Vec<u64>> {
        let call = |shard| {
            self.queue.call(&TOPICS, "offsets", shard).key(&topic_key(topic, which)).confirmed()
        };
        let shards: Vec<Vec<u8>> = self.queue.run_all(self.shards().map(call).collect()).await?;
        let mut offsets = vec![0; self.cluster.layout.slots.into()];
        for bytes in &shards {
            let pairs = offsets.iter_mut().zip(bytes.as_chunks().0);
            pairs.for_each(|(it, own)| *it |= u64::from_be_bytes(*own));
        }
        Ok(offsets)
    }
}

#[async_trait]
impl Topics for Redis {
    async fn append(&self, appends: &[Append]) -> Result<Vec<Appended>> {
        let ask = |shard, own: Vec<_>| async move {
            let failed = |error| vec![Appended::Failed(error); own.len()];
            Ok(self.append_to(shard, &own).await.unwrap_or_else(failed))
        };
        let answers = self
            .by_shard(appends, |it| it.claim.slot, |it| (&it.topic, it.claim.slot), ask)
            .await?;
        Appended::unless_all_failed(answers)
    }

    async fn pages(&self, topic: &TopicName, wants: &[ReadRequest]) -> Result<Vec<EventPage>> {
        let ask = |shard, own| self.stretches_in(shard, topic, own);
        self.by_shard(wants, |want| want.slot, |_| (), ask).await
    }

    async fn outlines(
        &self,
        topic: &TopicName,
        wants: &[ReadRequest],
    ) -> Result<Vec<Vec<BundleInfo>>> {
        let ask = |shard, wants: Vec<&ReadRequest>| {
            let call = self.queue.call(&TOPICS, "outlines", shard).arg(PAGE_BYTES);
            let call = wants.iter().fold(call, |call, want| with_want(call, topic, want));
            self.queue.run::<Vec<Vec<(u64, u64, u64)>>>(call)
        };
        let outline = |(last, received_ms, bytes)| BundleInfo { last, received_ms, bytes };
        let mut outlines = Vec::with_capacity(wants.len());
        for some in wants.chunks(OUTLINES_PER_CALL) {
            let replies = self.by_shard(some, |want| want.slot, |_| (), ask).await?;
            outlines.extend(replies.into_iter().map(|own| own.into_iter().map(outline).collect()));
        }
        Ok(outlines)
    }

    async fn heads(&self, topic: &TopicName) -> Result<Vec<u64>> {
        self.offsets(topic, "heads").await
    }

    async fn tails(&self, topic: &TopicName) -> Result<Vec<u64>> {
        self.offsets(topic, "tails").await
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

    async fn appended(&self, topics: &[TopicName]) -> Result<Vec<u64>> {
        let fields = Vec::from_iter(topics.iter().map(|topic| format!("appended:{topic}")));
        let call = |shard| {
            self.queue.call(&TOPICS, "fetch", shard).key("sizes").arg(fields.len()).arg(&fields)
        };
        let shards: Vec<Vec<Option<u64>>> =
            self.queue.run_all(self.shards().map(call).collect()).await?;
        let total = |at: usize| shards.iter().filter_map(|own| *own.get(at)?).sum();
        Ok((0..topics.len()).map(total).collect())
    }

    async fn trim(&self, topic: &TopicName, slot: Slot, trim: Trim) -> Result<u64> {
        let keys = [topic_key(topic, slot), topic_key(topic, "once"), topic_key(topic, "tails")];
        let call =
            keys.iter().fold(self.on_slot("trim", slot), |call, key| call.key(key)).key("sizes");
        let call = call.arg((topic.as_str(), slot.0, trim.received_before_ms, trim.through));
        self.queue.run(call.arg((TRIM_EVENTS, PAGE_BYTES))).await
    }

    async fn erase(&self, claim: Claim, user: &UserId, at_ms: u64) -> Result<bool> {
        check_erasure(&self.cluster.layout, claim, user)?;
        let call = self.queue.call(&APPEND, "erase", self.shard_of(Area::Slot(claim.slot)));
        let call = call.key("epochs").key(MARKERS).arg((claim.slot.0, claim.epoch));
        let marker = marker_of(claim.slot, user.as_str());
        self.queue.run(call.arg(&marker[..]).arg(at_ms).replicated()).await
    }

    async fn erased_at(&self, users: &[UserId]) -> Result<Vec<Option<u64>>> {
        let placed = Vec::from_iter(users.iter().map(|it| (self.cluster.layout.slot_of(it), it)));
        let ask = |shard, own: Vec<_>| self.marker_times(shard, own.into_iter().copied().collect());
        self.by_shard(&placed, |(slot, _)| *slot, |_| (), ask).await
    }
}

/// The user's field among the markers.
fn marker_of(slot: Slot, user: &str) -> [u8; MARKER_BYTES] {
    let mut field = [0; MARKER_BYTES];
    let (start, digest) = field.split_at_mut(size_of::<Slot>());
    start.copy_from_slice(&slot.0.to_be_bytes());
    digest.copy_from_slice(&digest_of(user));
    field
}

/// With a slot, it names that partition's stream.
fn topic_key(topic: &TopicName, part: impl Display) -> String {
    format!("topic:{topic}:{part}")
}

fn with_want(call: Call, topic: &TopicName, want: &ReadRequest) -> Call {
    call.key(&topic_key(topic, want.slot)).arg((want.after.saturating_add(1), want.limit))
}
