//! `tofeature` and `tokey`: rows in, one value for each user or key out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Bound::{Excluded, Included, Unbounded};

use foldhash::HashMap;
use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

use super::Output;
use crate::codec::{Reader, Writer};
use crate::fault::Fault;
use crate::names::key_of_entry;
use crate::operators::Failure;
use crate::plan::{Sink, Task};
use crate::row::{Changes, NO_TIME, Order, Row};
use crate::value::{Text, Value};

/// Of the rows for one name and entry, the last in this order wins.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    name: Text,
    entry: Option<Text>,
    rank: Rank,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    BeforeAll,
    /// Rows rank by their latest event, and then by the flow's order.
    Row(i64, Order),
    AfterAll,
}

#[derive(Clone, Copy, PartialEq)]
struct Sent {
    digest: u64,
    expires_at: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Keyed {
    values: BTreeMap<RowKey, Value>,
    failing: BTreeMap<Order, Failure>,
    changed: BTreeSet<Text>,
    /// What was last sent for each name. Batch keeps it too, to know what to remove.
    sent: HashMap<Text, Sent>,
}

impl Keyed {
    pub fn apply(
        &mut self,
        task: &Task,
        sink: usize,
        changes: Changes,
        failures: &mut Vec<Failure>,
    ) {
        let output = &task.outputs[sink];
        for row in changes.removed {
            self.failing.remove(&row.order);
            if let Ok((row_key, _)) = row_key_of(&output.sink, &row) {
                self.values.remove(&row_key);
                self.changed.insert(row_key.name);
            }
        }
        for row in changes.added {
            match row_key_of(&output.sink, &row) {
                Ok((row_key, value)) => {
                    self.changed.insert(row_key.name.clone());
                    self.values.insert(row_key, value);
                }
                Err(fault) => {
                    let failure = Failure { site: output.site, fault, row };
                    self.failing.insert(failure.row.order.clone(), failure.clone());
                    failures.push(failure);
                }
            }
        }
    }

    pub fn failing(&self) -> impl Iterator<Item = Failure> {
        self.failing.values().cloned()
    }

    pub fn forget_rows(&mut self) {
        (self.values, self.failing) = Default::default();
    }

    /// The rows that follow are the whole result, so whatever they leave out has gone.
    pub fn reset(&mut self) {
        self.forget_rows();
        self.changed.extend(self.sent.keys().cloned());
    }

    /// Sends the values that differ from what was last sent, and counts them.
    pub fn send(
        &mut self,
        task: &Task,
        sink: usize,
        failures: &mut Vec<Failure>,
        deliver: &mut dyn FnMut(Output<'_>),
    ) -> u64 {
        let mut count = 0;
        while let Some(name) = self.changed.pop_first() {
            let mut value = self.compute(&name);
            if let Some((_, latest)) = value.take_if(|(json, _)| json.len() > MAX_VALUE_BYTES) {
                let row =
                    Row { order: Order::of_index(0), latest, record: Value::Text(name.clone()) };
                let site = task.outputs[sink].site;
                failures.push(Failure { site, fault: Fault::too_large(), row });
            }
            let new = value.as_ref().map(|(json, latest)| Sent {
                digest: xxhash_rust::xxh3::xxh3_64(json.as_bytes()),
                expires_at: (*latest != NO_TIME).then(|| task.superseded_at(*latest)).flatten(),
            });
            let old = match new {
                Some(new) => self.sent.insert(name.clone(), new),
                None => self.sent.remove(&name),
            };
            if let Some(Sent { expires_at, .. }) = new.or(old).filter(|_| new != old) {
                let json = value.as_ref().map(|(json, _)| json.as_str());
                let latest = value.as_ref().map(|(_, latest)| *latest).filter(|it| *it != NO_TIME);
                deliver(Output::Keyed { sink, name: &name, json, expires_at, latest });
                count += 1;
            }
        }
        count
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Writes the names that have a value, so that the next engine can remove those that lose it.
    pub fn write(&self, out: &mut Writer) {
        out.list(&self.sent, |out, (name, sent)| {
            out.slice(name.as_bytes());
            out.int(sent.expires_at.unwrap_or(0));
        });
    }

    /// Each name counts as changed, as a later value may have been stored since.
    pub fn read(&mut self, from: &mut Reader) -> Option<()> {
        self.sent = from.list(|from| {
            let (name, expires_at) = (from.text()?, Some(from.int()?).filter(|at| *at != 0));
            Some((name, Sent { digest: 0, expires_at }))
        })?;
        self.reset();
        Some(())
    }

    pub fn remove_all(&mut self, sink: usize, deliver: &mut dyn FnMut(Output<'_>)) {
        for (name, Sent { expires_at, .. }) in self.sent.drain() {
            deliver(Output::Keyed { sink, name: &name, json: None, expires_at, latest: None });
        }
    }

    /// The winning row of each of a name's entries, found without visiting the others.
    fn winners(&self, name: &Text) -> impl Iterator<Item = (&RowKey, &Value)> {
        let mut from = Included(RowKey { name: name.clone(), entry: None, rank: Rank::BeforeAll });
        std::iter::from_fn(move || {
            let (next, _) = self
                .values
                .range((from.as_ref(), Unbounded))
                .next()
                .filter(|(it, _)| it.name == *name)?;
            let end =
                RowKey { name: name.clone(), entry: next.entry.clone(), rank: Rank::AfterAll };
            let winner = self.values.range(..&end).next_back();
            from = Excluded(end);
            winner
        })
    }

    /// The JSON, and the time of the latest event behind it.
    fn compute(&self, name: &Text) -> Option<(String, i64)> {
        let (mut plain, mut entries, mut latest) = (None, String::new(), NO_TIME);
        for (row_key, value) in self.winners(name) {
            if let Rank::Row(own, _) = row_key.rank {
                latest = latest.max(own);
            }
            match &row_key.entry {
                Some(entry) => {
                    let separator = if entries.is_empty() { '{' } else { ',' };
                    write!(entries, "{separator}{}:{value}", Value::Text(entry.clone())).ok()?;
                }
                None => plain = Some(value),
            }
        }
        Some((if entries.is_empty() { plain?.to_string() } else { entries + "}" }, latest))
    }
}

/// Returns the entry of a feature that a row is for, or why the sink cannot take the row.
pub(crate) fn entry_of(sink: &Sink, row: &Row) -> Result<Option<Text>, Fault> {
    row_key_of(sink, row).map(|(key, _)| key.entry)
}

fn row_key_of(sink: &Sink, row: &Row) -> Result<(RowKey, Value), Fault> {
    let record = &row.record;
    let no_user = || Fault::new("`user` must be an integer or a string that is not blank");
    let user = matches!(sink, Sink::Feature(_))
        .then(|| record.field("user").user_name().ok_or_else(no_user));
    let user = user.transpose()?;
    let key = record.get("key").map(|key| {
        key.entry_name()
            .ok_or_else(|| key.wrong_type("`key` must be a string, a number or a boolean"))
    });
    let (name, entry) = match (sink, key.transpose()?) {
        (Sink::Key(name), None) => (name.into(), None),
        (Sink::Key(name), Some(key)) => (key_of_entry(name, &key).into(), None),
        (_, key) => (user.unwrap_or_default(), key),
    };
    if name.len() > MAX_KEY_BYTES {
        return Err(Fault::new(format!("the key is longer than {MAX_KEY_BYTES} bytes")));
    }
    let value = record.get("value").ok_or_else(|| Fault::new("the record has no `value`"))?;
    Ok((RowKey { name, entry, rank: Rank::Row(row.latest, row.order.clone()) }, value.clone()))
}
