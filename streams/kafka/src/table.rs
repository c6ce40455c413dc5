//! Turns a table's changes into writes of keys.

use std::collections::{BTreeMap, HashMap};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use roost_model::{UserId, parse_user};
use serde_json::Value;

use crate::debezium::{Change, fill_in, is_unavailable, origin_of};
use crate::fields::{Fields, value_at};
use crate::{Message, Origin, Unusable};

/// These would end a key, name a user in it, or make two primary keys one.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b':').add(b'{').add(b'}');

pub struct Table {
    pub name: String,
    pub user_column: Option<String>,
}

pub struct RowChange {
    user: Option<UserId>,
    /// It is `None` for a delete that does not tell whose row it was.
    key: Option<String>,
    /// If the primary key does not tell the row's key, this key holds it.
    pointer: Option<String>,
    after: Option<Fields>,
    changed_ms: u64,
    fault: Option<Unusable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowWrite {
    pub key: String,
    /// `None` deletes the key.
    pub value: Option<String>,
    /// A value is left out if its user was erased after the change.
    pub origin: Origin,
}

#[derive(Default)]
pub struct RowWrites {
    /// Each step must be stored before the next, so that a replay after a crash finds every row.
    pub steps: [Vec<RowWrite>; 3],
    /// The changes that were stored only in part or not at all, by their place among all.
    pub faults: Vec<(usize, Unusable)>,
}

impl Table {
    pub fn read(&self, message: &Message, now_ms: u64) -> Result<RowChange, Unusable> {
        let Change { key: mut primary, after, changed_ms } = Change::of(message)?;
        let changed_ms = changed_ms.unwrap_or(message.time_ms(now_ms));
        let column = self.user_column.as_deref();
        let in_key = column.and_then(|column| primary.shift_remove(column));
        let name = primary.values().fold(self.name.clone(), |name, value| {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            format!("{name}:{}", utf8_percent_encode(&text, ESCAPED))
        });
        let pointer = (column.is_some() && in_key.is_none()).then(|| pointer_of(&name));
        let user = match column.zip(after.as_ref()).filter(|_| in_key.is_none()) {
            Some((column, row)) => value_at(row, column)
                .ok_or_else(|| format!("the row has no column `{column}`").into()),
            None => Ok(in_key.unwrap_or(Value::Null)),
        };
        let gone =
            RowChange { user: None, key: None, pointer, after: None, changed_ms, fault: None };
        match user.and_then(|user| key_of(&user, name)) {
            Ok(_) if gone.pointer.is_some() && after.is_none() => Ok(gone),
            Ok((user, key)) => Ok(RowChange { user, key: Some(key), after, ..gone }),
            // Its former user must not go on seeing it.
            Err(fault) if gone.pointer.is_some() => Ok(RowChange { fault: Some(fault), ..gone }),
            Err(fault) => Err(fault),
        }
    }

    pub fn origin_of(&self, message: &Message, now_ms: u64) -> Origin {
        origin_of(message, self.user_column.as_deref(), now_ms)
    }
}

fn key_of(user: &Value, name: String) -> Result<(Option<UserId>, String), Unusable> {
    let user = match user.as_str() {
        Some(text) => UserId::from_foreign(text),
        None => parse_user(user).map_err(|_| "the user's column is neither text nor an integer")?,
    };
    let key = user.as_ref().map_or(name.clone(), |user| format!("{{{user}}}:{name}"));
    match key.len() <= MAX_KEY_BYTES {
        true => Ok((user, key)),
        false => Err(format!("the row's key would be longer than {MAX_KEY_BYTES} bytes").into()),
    }
}

/// The braces give it one owner, whatever the cluster's prefixes say.
fn pointer_of(name: &str) -> String {
    let digest = UserId::from_foreign(&format!("row {name}")).expect("it is not blank");
    format!("{{{digest}}}:roost:row")
}

impl RowChange {
    /// The key that [`RowWrites::of`] needs first.
    pub fn pointer(&self) -> Option<&str> {
        self.pointer.as_deref()
    }

    pub fn lacks_columns(&self) -> bool {
        self.after.iter().flat_map(Fields::values).any(|column| is_unavailable(column))
    }

    /// The further keys that it needs, once `stored` has the pointers.
    pub fn earlier_rows<'c>(&'c self, stored: &'c HashMap<String, String>) -> Vec<&'c str> {
        let former = self.pointer.as_ref().and_then(|pointer| stored.get(pointer));
        let keys = former.into_iter().chain(&self.key).filter(|_| self.lacks_columns());
        keys.map(String::as_str).collect()
    }
}

impl RowWrites {
    /// `stored` holds the present values of the keys that the changes need.
    pub fn of(changes: Vec<RowChange>, mut stored: HashMap<String, String>) -> Self {
        let (mut written, mut faults) = (BTreeMap::new(), Vec::new());
        for (at, mut change) in changes.into_iter().enumerate() {
            let earlier = change.earlier_rows(&stored).into_iter().filter_map(|it| stored.get(it));
            let earlier = Vec::from_iter(earlier.filter_map(|it| serde_json::from_str(it).ok()));
            let value = change.after.take().and_then(|row| {
                let (json, fault) = json_of(row, &earlier);
                faults.extend(fault.map(|fault| (at, fault)));
                json
            });
            let RowChange { user, key, pointer, changed_ms, fault, .. } = change;
            faults.extend(fault.map(|fault| (at, fault)));
            let former = pointer.as_ref().and_then(|pointer| stored.get(pointer)).cloned();
            let pointed = key.clone().filter(|_| value.is_some());
            let row_step = usize::from(value.is_none());
            for (step, key, value) in
                [(1, former, None), (row_step, key, value), (2, pointer, pointed)]
            {
                let Some(key) = key else { continue };
                match &value {
                    Some(value) => stored.insert(key.clone(), value.clone()),
                    None => stored.remove(&key),
                };
                let origin =
                    Origin { user: user.clone().filter(|_| value.is_some()), time_ms: changed_ms };
                written.insert(key, (step, value, origin));
            }
        }
        let mut writes = Self { faults, ..Self::default() };
        for (key, (step, value, origin)) in written {
            writes.steps[step].push(RowWrite { key, value, origin });
        }
        writes
    }
}

/// A row that is too large has no value, as its key must not go on showing an older one.
fn json_of(mut row: Fields, earlier: &[Fields]) -> (Option<String>, Option<Unusable>) {
    earlier.iter().for_each(|earlier| fill_in(&mut row, earlier));
    let unknown = Vec::from_iter(row.extract_if(.., |_, it| is_unavailable(it)).map(|it| it.0));
    let json = serde_json::to_string(&row).ok().filter(|json| json.len() <= MAX_VALUE_BYTES);
    let fault = match unknown.first() {
        _ if json.is_none() => Some("the row is larger than 1 MiB, so it has no key".into()),
        Some(name) => Some(format!(
            "the row lacks `{name}`, which neither this change nor an earlier one holds"
        )),
        None => None,
    };
    (json, fault.map(Into::into))
}
