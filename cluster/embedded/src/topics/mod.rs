//! The embedded topics.

mod append;

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_backend::shared::bundle::Bundle;
use roost_backend::shared::checks::{check_erasure, damaged};
use roost_backend::shared::erasure::{Markers, hide_erased, users_in};
use roost_backend::shared::range::KeyRange;
use roost_backend::{
    Append, Appended, BundleInfo, EventPage, PAGE_BYTES, ReadRequest, Result, Size, TRIM_EVENTS,
    Topics, Trim,
};
use roost_model::{Area, Claim, Slot, TopicName, UserId};

use super::Embedded;
use super::keys::{self, Partition};
use super::kv::{Lookup, Transaction, View, number_in};
use crate::disk::Priority::{Bulk, Urgent};

impl Embedded {
    /// A scan would walk over every old version of these keys, and each append leaves one.
    async fn offsets(&self, topic: &TopicName, key: fn(&Partition) -> Vec<u8>) -> Result<Vec<u64>> {
        let (topic, slots) = (topic.clone(), self.cluster.layout.all_slots());
        self.view(Bulk, move |view| {
            slots.map(|slot| view.number(&key(&Partition::new(&topic, slot)))).collect()
        })
        .await
    }
}

#[async_trait]
impl Topics for Embedded {
    async fn append(&self, appends: &[Append]) -> Result<Vec<Appended>> {
        let (appends, cluster) = (appends.to_vec(), self.cluster.clone());
        self.edit(Urgent, move |edit| append::append_all(edit, &cluster.layout, &appends)).await
    }

    async fn pages(&self, topic: &TopicName, wants: &[ReadRequest]) -> Result<Vec<EventPage>> {
        let (topic, wants) = (topic.clone(), wants.to_vec());
        self.view(Bulk, move |view| {
            let mut bytes = 0;
            wants.iter().map(|want| stretch(view, &topic, want, &mut bytes)).collect()
        })
        .await
    }

    async fn outlines(
        &self,
        topic: &TopicName,
        wants: &[ReadRequest],
    ) -> Result<Vec<Vec<BundleInfo>>> {
        let (topic, wants) = (topic.clone(), wants.to_vec());
        let outline = move |view: &dyn View, want: &ReadRequest| {
            let (mut outlines, mut bytes) = (Vec::new(), 0);
            if want.limit > 0 {
                walk(view, &Partition::new(&topic, want.slot), want.after, |bundle| {
                    outlines.push(bundle.outline);
                    bytes += bundle.outline.bytes;
                    Ok(outlines.len() < want.limit && bytes < PAGE_BYTES as u64)
                })?;
            }
            Ok(outlines)
        };
        self.view(Bulk, move |view| wants.iter().map(|want| outline(view, want)).collect()).await
    }

    async fn heads(&self, topic: &TopicName) -> Result<Vec<u64>> {
        self.offsets(topic, Partition::head).await
    }

    async fn tails(&self, topic: &TopicName) -> Result<Vec<u64>> {
        self.offsets(topic, Partition::trimmed).await
    }

    async fn sizes(&self) -> Result<BTreeMap<TopicName, Size>> {
        self.view(Bulk, |view| {
            let sized = |(key, _): (Vec<u8>, Vec<u8>)| {
                let name = str::from_utf8(&key[keys::TOPICS.len()..]).unwrap_or_default();
                let topic = TopicName::parse(name).map_err(|_| damaged("topic's name"))?;
                size_of(view, &topic).map(|size| (topic, size))
            };
            view.range(KeyRange::new(keys::TOPICS, None)).map(|pair| sized(pair?)).collect()
        })
        .await
    }

    async fn appended(&self, topics: &[TopicName]) -> Result<Vec<u64>> {
        let topics = topics.to_vec();
        let appended = |view: &dyn View, topic: &TopicName| Ok(size_of(view, topic)?.appended);
        self.view(Bulk, move |view| topics.iter().map(|it| appended(view, it)).collect()).await
    }

    async fn trim(&self, topic: &TopicName, slot: Slot, trim: Trim) -> Result<u64> {
        let (topic, shard) = (topic.clone(), self.cluster.layout.shard_of(Area::Slot(slot)));
        let [scanned, edited] = [(); 2].map(|()| Partition::new(&topic, slot));
        // A transaction cannot scan, so it checks that the front is still the one that was seen.
        let front = self.view(Bulk, move |view| Front::of(view, &scanned, trim)).await?;
        if front.through == front.after {
            return Ok(0);
        }
        self.edit(Bulk, move |edit| {
            if edit.number(&edited.trimmed())? != front.after {
                return Ok(0);
            }
            let gone = front.through - front.after;
            front.keys.into_iter().for_each(|key| edit.delete(key));
            edit.put(edited.trimmed(), front.through.to_be_bytes());
            resize(edit, shard, &topic, (0, gone), -(front.bytes as i64))?;
            Ok(gone)
        })
        .await
    }

    async fn erase(&self, claim: Claim, user: &UserId, at_ms: u64) -> Result<bool> {
        check_erasure(&self.cluster.layout, claim, user)?;
        let key = keys::erased(claim.slot, user.as_str());
        self.edit(Urgent, move |edit| {
            if edit.number(&keys::fence(claim.slot))? != claim.epoch {
                return Ok(false);
            }
            let highest = at_ms.max(edit.number(&key)?);
            edit.put(key, highest.to_be_bytes());
            edit.put(keys::has_erased(claim.slot), []);
            Ok(true)
        })
        .await
    }

    async fn erased_at(&self, users: &[UserId]) -> Result<Vec<Option<u64>>> {
        let (cluster, users) = (self.cluster.clone(), users.to_vec());
        self.view(Bulk, move |view| {
            let time_of = |user| erased_at(view, cluster.layout.slot_of(user), user.as_str());
            users.iter().map(time_of).collect()
        })
        .await
    }
}

/// What one trim drops.
struct Front {
    after: u64,
    through: u64,
    bytes: u64,
    keys: Vec<Vec<u8>>,
}

impl Front {
    fn of(view: &dyn View, partition: &Partition, trim: Trim) -> Result<Self> {
        let after = view.number(&partition.trimmed())?;
        let mut front = Self { after, through: after, bytes: 0, keys: Vec::new() };
        walk(view, partition, after, |bundle| {
            let BundleInfo { last, received_ms, bytes } = bundle.outline;
            if received_ms >= trim.received_before_ms || last > trim.through {
                return Ok(false);
            }
            for entry in bundle.entries() {
                let (_, dedup_key, _) = entry?;
                front.keys.extend((!dedup_key.is_empty()).then(|| partition.dedup(dedup_key)));
            }
            front.keys.push(partition.bundle(last));
            (front.through, front.bytes) = (last, front.bytes + bytes);
            Ok(last - after < TRIM_EVENTS && front.bytes < PAGE_BYTES as u64)
        })?;
        Ok(front)
    }
}

/// Passes the bundles that end past `after` to `visit`, until it returns false.
fn walk(
    view: &dyn View,
    partition: &Partition,
    after: u64,
    mut visit: impl FnMut(&Bundle<'_>) -> Result<bool>,
) -> Result<()> {
    // Starting past the trimmed bundles spares a walk over their deleted keys.
    let after = partition.bundle(after.max(view.number(&partition.trimmed())?));
    let prefix = partition.bundles();
    for pair in view.range(KeyRange::new(&prefix, Some(&after))) {
        let (key, bundle) = pair?;
        if !visit(&Bundle::open(number_in(&key[prefix.len()..])?, &bundle)?)? {
            break;
        }
    }
    Ok(())
}

/// `bytes` counts what the call has read so far.
fn stretch(
    view: &dyn View,
    topic: &TopicName,
    want: &ReadRequest,
    bytes: &mut u64,
) -> Result<EventPage> {
    let partition = Partition::new(topic, want.slot);
    let mut stretch = EventPage::start(want, view.number(&partition.trimmed())?);
    if want.limit > 0 && *bytes < PAGE_BYTES as u64 {
        walk(view, &partition, want.after, |bundle| {
            stretch.take(want, bundle)?;
            *bytes += bundle.outline.bytes;
            Ok(stretch.events.len() < want.limit && *bytes < PAGE_BYTES as u64)
        })?;
    }
    if view.get(&keys::has_erased(want.slot))?.is_some() {
        let mut markers = Markers::new();
        for user in users_in(&stretch.events) {
            let erased_ms = erased_at(view, want.slot, user.as_str())?;
            markers.extend(erased_ms.map(|at_ms| (user.clone(), at_ms)));
        }
        hide_erased(&mut stretch.events, &markers);
    }
    Ok(stretch)
}

fn erased_at(store: &(impl Lookup + ?Sized), slot: Slot, user: &str) -> Result<Option<u64>> {
    store.get(&keys::erased(slot, user))?.map(|bytes| number_in(&bytes)).transpose()
}

fn size_of(store: &(impl Lookup + ?Sized), topic: &TopicName) -> Result<Size> {
    let Some(stored) = store.get(&keys::topic_size(topic))? else { return Ok(Size::default()) };
    let (&[appended, trimmed, bytes], []) = stored.as_chunks::<8>() else {
        return Err(damaged("topic's size"));
    };
    let [appended, trimmed, bytes] = [appended, trimmed, bytes].map(u64::from_be_bytes);
    Ok(Size { appended, trimmed, bytes })
}

fn resize(
    edit: &mut Transaction,
    shard: u16,
    topic: &TopicName,
    (appended, trimmed): (u64, u64),
    bytes: i64,
) -> Result<()> {
    let old = size_of(edit, topic)?;
    if old.appended == 0 {
        edit.put([keys::TOPICS, topic.as_str().as_bytes()].concat(), []);
    }
    let new =
        [old.appended + appended, old.trimmed + trimmed, old.bytes.saturating_add_signed(bytes)];
    edit.put(keys::topic_size(topic), new.map(u64::to_be_bytes).concat());
    edit.add(keys::log_bytes(shard), bytes).map(drop)
}
