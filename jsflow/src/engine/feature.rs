//! The state of one `tofeature`: rows in, one value for each user out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use roost_model::UserId;
use roost_model::limits::MAX_VALUE_BYTES;
use serde_json::Value;

use super::cell::{entry_named_by, user_named_by};
use super::{Context, Extent, Output, Position};
use crate::eval::Fault;
use crate::plan::Task;

/// What a feature needs of one record.
pub(super) struct Entry {
    user: UserId,
    key: Option<Arc<str>>,
    json: Box<str>,
}

impl Entry {
    pub fn of(record: &Value) -> Result<Self, Fault> {
        let no_user = Fault::Other("`user` must be an integer or a string that is not blank");
        let user = user_named_by(&record["user"]).ok_or(no_user)?;
        let key = record.get("key").map(|key| {
            let wrong = || Fault::wrong_type("`key` must be a string, a number or a boolean", key);
            entry_named_by(key).map(Arc::from).ok_or_else(wrong)
        });
        let value = record.get("value").ok_or(Fault::Other("the record has no `value`"))?;
        Ok(Self { user, key: key.transpose()?, json: value.to_string().into() })
    }
}

/// User, key, and the row's last position: of several rows for one entry, the latest wins.
type Place = (UserId, Option<Arc<str>>, Position);

#[derive(PartialEq)]
struct Feature {
    json: String,
    expires_at: u64,
}

#[derive(Default)]
pub(super) struct Features {
    places: BTreeMap<Position, Place>,
    values: BTreeMap<Place, Box<str>>,
    /// Events that have arrived and do not count yet. They keep a feature alive until they do.
    awaited: BTreeSet<(UserId, Position)>,
    sent: BTreeMap<UserId, Feature>,
    changed: BTreeSet<UserId>,
}

impl Features {
    pub fn insert(&mut self, extent: Extent, entry: Entry) {
        self.changed.insert(entry.user.clone());
        let place = (entry.user, entry.key, extent.last);
        self.places.insert(extent.first, place.clone());
        self.values.insert(place, entry.json);
    }

    pub fn remove(&mut self, first: Position) {
        if let Some(place) = self.places.remove(&first) {
            self.values.remove(&place);
            self.changed.insert(place.0);
        }
    }

    pub fn set_awaited(&mut self, user: &UserId, position: Position, awaited: bool) {
        match awaited {
            true => self.awaited.insert((user.clone(), position)),
            false => self.awaited.remove(&(user.clone(), position)),
        };
        self.changed.insert(user.clone());
    }

    /// Sends the features whose value or expiry differs from what was last sent.
    pub fn send_changes(&mut self, context: &mut Context, name: &Arc<str>) {
        let task = context.task;
        while let Some(user) = self.changed.pop_first() {
            let mut feature = self.compute(task, &user);
            if feature.take_if(|feature| feature.json.len() > MAX_VALUE_BYTES).is_some() {
                context.fail(&task.sink_site, Fault::TooLarge);
            }
            if feature.as_ref() == self.sent.get(&user) {
                continue;
            }
            let value = feature.as_ref().map(|feature| feature.json.clone());
            let expires_at =
                feature.as_ref().map_or(epoch_ms(context.now), |feature| feature.expires_at);
            context.out.push(Output::Feature {
                user: user.clone(),
                name: Arc::clone(name),
                value,
                expires_at,
            });
            match feature {
                Some(feature) => self.sent.insert(user, feature),
                None => self.sent.remove(&user),
            };
        }
    }

    pub fn current(&self, name: &Arc<str>) -> impl Iterator<Item = Output> {
        self.sent.iter().map(|(user, feature)| Output::Feature {
            user: user.clone(),
            name: Arc::clone(name),
            value: Some(feature.json.clone()),
            expires_at: feature.expires_at,
        })
    }

    /// The winning row of each of the user's entries, found without visiting the others.
    fn winners(&self, user: &UserId) -> impl Iterator<Item = (&Place, &str)> {
        let mut from = Included((user.clone(), None, Position::MIN));
        std::iter::from_fn(move || {
            let ((owner, key, _), _) = self.values.range((from.as_ref(), Unbounded)).next()?;
            let end = (owner == user).then(|| (user.clone(), key.clone(), Position::MAX))?;
            let (place, json) = self.values.range(..=&end).next_back()?;
            from = Excluded(end);
            Some((place, &**json))
        })
    }

    fn compute(&self, task: &Task, user: &UserId) -> Option<Feature> {
        let (mut plain, mut entries, mut latest) = (None, Vec::new(), None);
        for ((_, key, last), json) in self.winners(user) {
            latest = latest.max(Some(last.time));
            match key {
                Some(key) => entries.push(format!("{}:{json}", Value::from(&**key))),
                None => plain = Some(json),
            }
        }
        let json =
            if entries.is_empty() { plain?.into() } else { format!("{{{}}}", entries.join(",")) };

        let leaves = task.window.leaves(latest?);
        let in_time = Position { time: task.window.latest_entering_by(leaves), ..Position::MAX };
        let successor =
            self.awaited.range((user.clone(), Position::MIN)..=(user.clone(), in_time)).next_back();
        let gone =
            successor.map_or(leaves, |(_, event)| leaves.max(task.window.leaves(event.time)));
        Some(Feature { json, expires_at: epoch_ms(gone) })
    }
}

fn epoch_ms(time: i64) -> u64 {
    time.try_into().unwrap_or(0)
}
