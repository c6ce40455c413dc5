//! A batch of a table's changes on its way to the owners of the rows' keys.

use std::collections::{BTreeSet, HashMap};

use roost_failure::{Failure, Kind};
use roost_kafka::{Message, RowChange, RowWrite, RowWrites, Table, Unusable};
use roost_model::wire::KeyValue;
use roost_model::{Event, Slot, Stored};
use roost_streams_model::{Row, StreamsCall, Values};

use super::Ingest;
use super::bookmarks::Permit;
use super::notes::Notes;

/// An owner may have to load each row's user, and must still answer in time.
const CHANGES_PER_TURN: usize = 1000;
const BYTES_PER_TURN: usize = 4 << 20;
/// A change that needs its earlier row counts as this large, which bounds what one turn reads.
const UNKNOWN_ROW_BYTES: usize = 256 << 10;

pub(super) struct RowBatch {
    table: Table,
    changes: Vec<(Message, RowChange)>,
    notes: Notes,
}

impl Ingest {
    pub(super) fn rows_in(&self, table: Table, messages: Vec<Message>) -> RowBatch {
        let mut batch = RowBatch { table, changes: Vec::new(), notes: Vec::new() };
        for message in messages {
            match batch.table.read(&message, self.context.now_ms()) {
                Ok(change) => batch.changes.push((message, change)),
                Err(fault) => batch.notes.push(self.note_on_row(&batch.table, &message, &fault)),
            }
        }
        batch
    }

    pub(super) async fn store_rows(&self, batch: RowBatch, permit: &Permit) -> Result<(), Failure> {
        let RowBatch { table, changes, mut notes } = batch;
        let (count, mut changes) = (changes.len(), changes.into_iter());
        while changes.len() > 0 {
            let (mut messages, mut turn, mut bytes) = (Vec::new(), Vec::new(), 0);
            while turn.len() < CHANGES_PER_TURN
                && bytes < BYTES_PER_TURN
                && let Some((message, change)) = changes.next()
            {
                bytes += message.bytes();
                bytes += usize::from(change.lacks_columns()) * UNKNOWN_ROW_BYTES;
                messages.push(message);
                turn.push(change);
            }
            let mut stored =
                self.read_keys(turn.iter().filter_map(RowChange::pointer).collect()).await?;
            let earlier = turn.iter().flat_map(|change| change.earlier_rows(&stored)).collect();
            let earlier = self.read_keys(earlier).await?;
            stored.extend(earlier);
            let RowWrites { steps, faults } = RowWrites::of(turn, stored);
            for writes in steps {
                self.write_keys(writes, permit).await?;
            }
            for (at, fault) in faults {
                notes.push(self.note_on_row(&table, &messages[at], &fault));
            }
        }
        self.status.count_ingested(count);
        self.set_aside(notes).await
    }

    fn note_on_row(&self, table: &Table, message: &Message, fault: &Unusable) -> (Slot, Event) {
        self.note_on(message, table.origin_of(message, self.context.now_ms()), fault)
    }

    async fn read_keys(&self, keys: BTreeSet<&str>) -> Result<HashMap<String, String>, Failure> {
        // Any node has a replicated key.
        let slot_of = |key| self.slot_of_key(key).unwrap_or(Slot::FIRST);
        let keys = Vec::from_iter(keys.into_iter().map(|key| (slot_of(key), key.to_owned())));
        let call = |keys: &[(Slot, String)]| {
            StreamsCall::ReadRows(keys.iter().map(|it| it.1.clone()).collect())
        };
        let mut found = HashMap::new();
        let reading =
            self.context.cluster.scatter(keys, self.context.timeouts(), call, |keys, reply| {
                let values = Values::decode(&reply?)
                    .map_err(|it| Failure::unknown(Kind::BadGateway, it.to_string()))?;
                found.extend(
                    keys.into_iter().zip(values.0).filter_map(|((_, key), it)| Some((key, it?))),
                );
                Ok(Vec::new())
            });
        reading.await.map(|()| found)
    }

    async fn write_keys(&self, writes: Vec<RowWrite>, permit: &Permit) -> Result<(), Failure> {
        let (mut owned, mut replicated) = (Vec::new(), Vec::new());
        for RowWrite { key, value, origin } in writes {
            let slot = self.slot_of_key(&key);
            let row = Row {
                pair: KeyValue::of_task(key, value, 0),
                user: origin.user,
                changed_ms: origin.time_ms,
            };
            match slot {
                Some(slot) => owned.push((slot, row)),
                None => replicated.push(row),
            }
        }
        let Permit { bookmarks, batch } = permit;
        let call =
            |rows| StreamsCall::StoreRows { bookmarks: bookmarks.clone(), batch: *batch, rows };
        let (cluster, timeouts) = (&self.context.cluster, self.context.timeouts());
        cluster
            .deliver(owned, timeouts, |own| call(own.iter().map(|it| it.1.clone()).collect()))
            .await?;
        // Replicated keys go to every node, so that they show before the next flush.
        let is_set =
            replicated.is_empty() || cluster.broadcast(&call(replicated), timeouts).await?;
        is_set.then_some(()).ok_or_else(|| Failure::unavailable("no node is running"))
    }

    fn slot_of_key(&self, key: &str) -> Option<Slot> {
        self.context.node.layout().place_of_key(key.as_bytes()).map(|place| place.slot)
    }
}
