//! One task's engine for one slot, and its place in each topic.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use roost_backend::{Append, Backend, Result};
use roost_jsflow::{Engine, Host, Measures, Mode, Output, Services};
use roost_memory::Charge;
use roost_model::wire::AppendResult;
use roost_model::{Claim, Event, TopicName};
use roost_plugin::NodeHandle;

use crate::key_writes::KeyWrites;
use crate::merge::{Merge, entry_of};
use crate::outbox::Outbox;

/// An append that failed may still land for about this long.
const RECHECK_AFTER: Duration = Duration::from_secs(10);
/// With this much in its outbox, a task takes no further event until that has been sent.
pub(super) const MAX_OUTBOX_BYTES: usize = 4 << 20;

pub(super) struct Partition {
    pub claim: Claim,
    engine: Engine,
    /// The last offset that the engine has seen.
    offsets: BTreeMap<TopicName, u64>,
    /// Until this is set, its results are partial, and the stored features are served instead.
    pub is_rebuilt: bool,
    /// Its task came after the slot did. Nothing waits for it to be rebuilt.
    pub is_backfill: bool,
    is_behind: bool,
    replay: Option<Merge>,
    recheck_at: Option<Duration>,
    /// These have yet to be stored.
    features: KeyWrites,
    features_charge: Charge,
}

impl Partition {
    /// A backfill gets the removals of an earlier version's `features`, which it may overrule.
    pub fn new(outbox: &Outbox, claim: Claim, resume_at: i64, features: Option<KeyWrites>) -> Self {
        let (task, account) = (&outbox.sender.task, &outbox.account);
        let mut engine = Engine::new(task.clone(), Mode::Stream).charged_to(account.charge());
        engine.resume_at(resume_at);
        Self {
            offsets: task.topics().into_iter().map(|topic| (topic.clone(), 0)).collect(),
            is_rebuilt: false,
            is_behind: true,
            replay: None,
            recheck_at: None,
            claim,
            engine,
            is_backfill: features.is_some(),
            features: features.unwrap_or_default(),
            features_charge: account.charge(),
        }
    }

    pub fn retire(mut self, node: &NodeHandle) -> KeyWrites {
        self.features.retire(node, self.engine);
        self.features
    }

    pub fn measures(&self) -> Measures {
        self.engine.measures()
    }

    pub fn is_behind(&self, now: Duration) -> bool {
        self.is_behind || self.recheck_at.is_some_and(|at| at <= now)
    }

    /// Whether it has seen all that the log holds or may come to hold from the past.
    fn is_current(&self) -> bool {
        !self.is_behind && self.recheck_at.is_none()
    }

    /// The time, at most `limit`, through which it has given all its results.
    pub fn done_through(&self, limit: i64) -> Option<i64> {
        self.is_current().then(|| self.engine.next_due().map_or(limit, |due| limit.min(due - 1)))
    }

    /// Whether it has nothing to do until the next event.
    pub fn is_idle(&self) -> bool {
        self.is_current() && self.engine.next_due().is_none()
    }

    /// The log may hold events that the engine has not seen, now or in a moment.
    pub fn schedule_recheck(&mut self, now: Duration) {
        (self.is_behind, self.replay) = (true, None);
        self.recheck_at = Some(now + RECHECK_AFTER);
    }

    pub fn advance(&mut self, now_ms: u64, outbox: &mut Outbox) {
        if !self.is_behind && self.engine.next_due().is_some_and(|due| due <= now_ms as i64) {
            self.drive(outbox, |engine, host| engine.advance(now_ms as i64, host));
        }
    }

    /// Hands over events just appended, unless others precede them that must be read first.
    pub fn feed(
        &mut self,
        append: &Append,
        (head, outcomes): (u64, &[AppendResult]),
        outbox: &mut Outbox,
    ) {
        let Some(seen) = self.offsets.get_mut(&append.topic) else { return };
        let appended =
            outcomes.iter().filter(|outcome| matches!(outcome, AppendResult::Appended(_))).count();
        let before = head.saturating_sub(appended as u64);
        self.is_behind |= before > *seen;
        if self.is_behind {
            // Lower than what we saw only if the log was lost and has started again.
            *seen = before.min(*seen);
            // It may have found the end of this topic already.
            self.replay = None;
            return;
        }
        *seen = head;
        for (event, outcome) in append.events.iter().zip(outcomes) {
            let (&AppendResult::Appended(offset), Ok(event)) = (outcome, event.decode()) else {
                continue;
            };
            if outbox.bytes >= MAX_OUTBOX_BYTES {
                // The rest is read back once the outbox has been sent.
                self.offsets.insert(append.topic.clone(), offset - 1);
                self.is_behind = true;
                return;
            }
            self.push(&append.topic, offset, &event, outbox);
        }
    }

    /// Reads on in the log, by a page or so.
    pub async fn catch_up(&mut self, backend: &dyn Backend, outbox: &mut Outbox) -> Result<()> {
        let now = outbox.node.clock().elapsed();
        self.is_behind = true;
        let mut replay = self.replay.take().unwrap_or_else(|| {
            let mut replay = Merge::new(&Vec::from_iter(self.offsets.keys()), &[self.claim.slot]);
            let readers = replay.readers.iter_mut().zip(self.offsets.values());
            readers.for_each(|(reader, seen)| reader.after = *seen);
            replay.extend_to(|_, _| u64::MAX);
            replay
        });
        replay.fill(backend).await?;
        while let Some((reader, offset, event)) = replay.pop(u64::MAX) {
            self.offsets.insert(reader.topic.clone(), offset);
            self.push(&reader.topic, offset, &event, outbox);
            if outbox.bytes >= MAX_OUTBOX_BYTES {
                break;
            }
        }
        if replay.needs_fill() || outbox.bytes >= MAX_OUTBOX_BYTES {
            self.replay = Some(replay);
            return Ok(());
        }
        self.is_behind = false;
        self.recheck_at.take_if(|at| *at <= now);
        self.advance(outbox.node.clock().wall_ms(), outbox);
        (self.is_rebuilt, self.is_backfill) = (true, false);
        self.store_features(&outbox.node);
        Ok(())
    }

    /// Stores nothing for a suspended task, as its features may be partial.
    fn store_features(&mut self, node: &NodeHandle) {
        if self.features_charge.check().is_ok() {
            self.features.store_own(node, self.claim);
            self.features_charge.set(0);
        }
    }

    fn push(&mut self, topic: &TopicName, offset: u64, event: &Event, outbox: &mut Outbox) {
        let Some(entry) = entry_of(0, offset, event) else { return };
        self.drive(outbox, |engine, host| engine.push(topic, entry, entry.received_ms, host));
    }

    fn drive(
        &mut self,
        outbox: &mut Outbox,
        work: impl FnOnce(&mut Engine, &mut Host) -> io::Result<()>,
    ) {
        let task = self.engine.task().clone();
        let deliver = &mut |output: Output<'_>| {
            self.features_charge.add(self.features.take(&outbox.node, &task, output));
            outbox.take(&task, self.claim.slot, output);
        };
        let worked = work(&mut self.engine, &mut Host { services: Services::none(), deliver });
        let is_stopped = || self.features_charge.check().is_err();
        debug_assert!(worked.is_ok() || is_stopped(), "an immediate task needs no service");
        if self.is_rebuilt {
            self.store_features(&outbox.node);
        }
    }
}
