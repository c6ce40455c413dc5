//! A slot's checkpoint: which tasks have state in it, and where the replay of each starts.

use std::collections::BTreeMap;

use roost_model::{Slot, StateId, Stored, TopicName};
use serde::{Deserialize, Serialize};

use crate::deployment::{Deployed, Deployment};

/// A node may be started without its `--tasks` by mistake, so their state is kept for this long.
const KEEP_FILE_TASKS_MS: u64 = 7 * 86_400_000;
/// By then a followed task that is gone has surely written its last checkpoint.
const KEEP_CHECKPOINTS_MS: u64 = 30_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SlotRecord {
    /// A node with an older catalog would take a newer task for one that is gone.
    pub catalog_version: u64,
    /// Counts the checkpoints. Each user's state names the last one before it was written.
    pub sequence: u32,
    /// A state from this sequence on may have reached the queue without its features.
    pub doubtful_from: u32,
    pub entries: Vec<Entry>,
    pub retired: Vec<Retired>,
}

impl Stored<'_> for SlotRecord {
    const WHAT: &'static str = "slot's checkpoint";
    const IS_COMPACT: bool = true;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub state: StateId,
    pub name: String,
    pub is_submitted: bool,
    pub version: u32,
    /// `None` for a followed task, which has checkpoints of its own.
    pub progress: Option<Progress>,
}

/// How far an immediate task has got in one slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub features: Vec<String>,
    /// All events through these offsets are in the users' states, which name topics by this order.
    pub read: Vec<(TopicName, u64)>,
    /// A replay sends records again, and those past these offsets show them to be repeats.
    pub sent: Vec<(TopicName, u64)>,
    /// Changes when the log is lost and starts again, after which older offsets mean nothing.
    pub log_epoch: u64,
    /// Each topic that it reads has one.
    pub times: Vec<Times>,
    /// It goes on from the state of the version before.
    pub is_continued: bool,
    /// It sends no record from before this time. `None` until that is known.
    pub resume_at: Option<i64>,
    pub has_read_history: bool,
    /// Its task came after the slot did, and has yet to catch up. Nothing waits for it.
    pub is_backfill: bool,
}

/// When a lane's events were received, which still tells them apart after a log has lost its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Times {
    pub newest_ms: i64,
    /// The events up to this time were taken under the offsets of an earlier epoch.
    pub taken_through_ms: Option<i64>,
}

/// What a task has left behind, until a sweep has deleted it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Retired {
    pub entry: Entry,
    pub sweep_at_ms: u64,
    /// An edit goes on with the state, and has only dropped the features.
    pub keeps_state: bool,
    /// The task may come back, and then goes on where it was.
    pub is_absent: bool,
}

impl Entry {
    fn of(deployed: &Deployed, is_backfill: bool) -> Self {
        let (task, history) = (&deployed.task, &deployed.origin.history);
        let read = history.iter().map(|it| &it.source).chain(task.topics());
        let progress = deployed.is_immediate().then(|| Progress {
            features: task.features().map(String::from).collect(),
            read: read.map(|topic| (topic.clone(), 0)).collect(),
            sent: task.sent_topics().map(|topic| (topic.clone(), 0)).collect(),
            log_epoch: 0,
            times: vec![Times::default(); history.len() + deployed.topics.len()],
            is_continued: false,
            resume_at: None,
            has_read_history: history.is_empty(),
            is_backfill,
        });
        let (name, is_submitted) = (task.name().into(), deployed.life.is_some());
        Self {
            state: deployed.origin.state,
            name,
            is_submitted,
            version: deployed.version,
            progress,
        }
    }

    /// Returns what is left of the version before, if that had further features.
    fn edit(&mut self, deployed: &Deployed) -> Option<Retired> {
        let (mut old, new) = (self.clone(), Self::of(deployed, false));
        (self.is_submitted, self.version) = (new.is_submitted, new.version);
        let (own, mut new) = self.progress.as_mut().zip(new.progress)?;
        for (topic, offset) in &mut new.sent {
            *offset = own.sent.iter().find(|it| it.0 == *topic).map_or(0, |it| it.1);
        }
        (own.resume_at, own.is_continued) = (None, true);
        (own.features, own.sent) = (new.features, new.sent);
        let dropped = &mut old.progress.as_mut()?.features;
        dropped.retain(|name| !own.features.contains(name));
        let is_any = !dropped.is_empty();
        is_any.then_some(Retired {
            entry: old,
            sweep_at_ms: 0,
            keeps_state: true,
            is_absent: false,
        })
    }
}

impl SlotRecord {
    pub fn key(slot: Slot) -> String {
        format!("slot:{slot}")
    }

    /// Makes the entries those of the deployment's tasks. Says whether that changed anything.
    pub fn follow(&mut self, deployment: &Deployment, is_backfill: bool, now_ms: u64) -> bool {
        let before = self.clone();
        let mut old = BTreeMap::from_iter(self.entries.drain(..).map(|it| (it.state, it)));
        for deployed in deployment.tasks.values() {
            let state = deployed.origin.state;
            let is_back = |it: &mut Retired| it.is_absent && it.entry.state == state;
            let known = old.remove(&state);
            let known = known.or_else(|| Some(self.retired.extract_if(.., is_back).last()?.entry));
            // A sweep may have taken some of that state already, so it must take the rest first.
            let is_swept = self.retired.iter().any(|it| !it.keeps_state && it.entry.state == state);
            match known {
                Some(mut entry) if entry.version != deployed.version => {
                    self.retired.extend(entry.edit(deployed));
                    self.entries.push(entry);
                }
                Some(entry) => self.entries.push(entry),
                None if is_swept => {}
                None => self.entries.push(Entry::of(deployed, is_backfill)),
            }
        }
        for entry in old.into_values() {
            let is_absent = !entry.is_submitted && !deployment.tasks.contains_key(&entry.name);
            let sweep_at_ms = match entry.progress {
                _ if is_absent => now_ms + KEEP_FILE_TASKS_MS,
                None => now_ms + KEEP_CHECKPOINTS_MS,
                Some(_) => 0,
            };
            self.retired.push(Retired { entry, sweep_at_ms, keeps_state: false, is_absent });
        }
        let has_changed = *self != before;
        self.catalog_version = deployment.catalog_version;
        has_changed
    }
}
