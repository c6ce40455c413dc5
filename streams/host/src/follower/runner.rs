//! One engine that follows the log: of one slot, or of all.

mod files;
mod start;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use roost_jsflow::{Engine, Entry, FileSinks, Mode, Sink, Task};
use roost_model::{Slot, TopicName};

use self::files::Seen;
use super::backfill::Backfill;
use super::checkpoints::Saved;
use super::erased::ErasedUsers;
use super::expiry::Expiries;
use super::writer::ResultWriter;
use super::{Context, supply};
use crate::admission::folder;
use crate::deployment::Deployed;
use crate::erasures;
use crate::history::Past;
use crate::key_writes::KeyWrites;
use crate::merge::{Merge, entry_of};
use crate::outbox::Outbox;
use crate::placements::Tenure;
use crate::waiting_rows::PAGE_BYTES;

/// Each topic's last offsets, by slot.
pub(super) type Heads = BTreeMap<TopicName, Vec<u64>>;

/// An event is stamped before it is appended, so the last moments of the log may still change.
pub(super) const SETTLE_MS: u64 = 200;
/// A few events can fire many slow windows, so their number alone does not bound a turn.
const WORK_PER_TURN: Duration = Duration::from_secs(1);

/// Returns the time through which the log no longer changes.
pub(crate) fn settled_ms(context: &Context) -> u64 {
    context.now_ms().saturating_sub(SETTLE_MS)
}

/// `None` if the backend is away, which the shipper and the lease report.
pub(super) fn heads_for(context: &Context, task: &Task) -> Option<Heads> {
    let erasures = erasures::topic();
    let heads = |topic| context.block_on(context.backend.topics().heads(topic)).ok();
    task.topics().into_iter().chain([&erasures]).map(|it| Some((it.clone(), heads(it)?))).collect()
}

pub(super) struct Runner {
    pub engine: Engine,
    deployed: Arc<Deployed>,
    writer: ResultWriter,
    merge: Merge,
    has_started: bool,
    /// It reads these files of past events before the log.
    past: Option<Past>,
    /// `None` for a worker's query.
    saved: Option<Saved>,
    /// It takes the events received by this time.
    target_ms: u64,
    /// When the last event that it has read was received.
    pub read_to_ms: u64,
    /// Nothing has been sent under its task's name, so it may start with the oldest event.
    pub is_first: bool,
    pub backfill: Backfill,
    /// It has had every event received by this time.
    pub caught_up_to_ms: Option<u64>,
    /// The key is the input's index.
    files_seen: BTreeMap<usize, Seen>,
    /// Why a `read` goes on with older records.
    pub warning: Option<String>,
}

impl Runner {
    /// `keys` are the removals of an earlier version's, which this one may overrule.
    pub fn new(
        context: &Context,
        Outbox { sender: deployed, account, .. }: &Outbox,
        engine: Engine,
        tenure: Tenure,
        slots: Vec<Slot>,
        keys: KeyWrites,
    ) -> io::Result<Self> {
        let task = engine.task().clone();
        let writes_files = task.sinks().filter_map(Sink::path).next().is_some();
        let folder = writes_files.then(|| folder(context.node.settings())).transpose()?;
        let files = folder
            .map(|folder| FileSinks::new(task.clone(), folder, Some(deployed.identity.clone())));
        let merge = Merge::new(&task.topics(), &slots);
        let watch = || context.registry.erasures.watch(Some(tenure.slot()));
        let own_erasures = task.needs_one_node().is_none().then(watch);
        let erased = ErasedUsers::new(context.node.clock().elapsed());
        let expiries = Expiries::new(context.node.settings().flush_every);
        let keys_charge = account.charge();
        let writer = ResultWriter {
            tenure,
            slots,
            own_erasures,
            files,
            keys,
            keys_charge,
            expiries,
            erased,
        };
        Ok(Self {
            engine: engine.charged_to(account.charge()),
            deployed: deployed.clone(),
            writer,
            merge,
            has_started: false,
            past: None,
            saved: None,
            target_ms: 0,
            read_to_ms: context.now_ms(),
            is_first: false,
            backfill: Backfill::until(None),
            caught_up_to_ms: None,
            files_seen: BTreeMap::new(),
            warning: None,
        })
    }

    pub fn tenure(&self) -> Tenure {
        self.writer.tenure
    }

    /// Returns the slots whose events it reads.
    pub fn slots(&self) -> &[Slot] {
        &self.writer.slots
    }

    /// Whether it holds events of erased users, and it is time to replace it.
    pub fn wants_restart(&self, context: &Context) -> bool {
        self.writer.erased.wants_restart(context.node.clock().elapsed())
    }

    /// Returns the removals of its features and keys.
    pub fn retire(mut self, context: &Context) -> KeyWrites {
        self.writer.keys.retire(&context.node, self.engine);
        self.writer.keys
    }

    /// Takes the events received by `through_ms`, until `events_left` runs out, which slow work also
    /// makes it do. Says whether it got there. After an error it is of no further use.
    pub fn follow(
        &mut self,
        context: &Context,
        heads: &Heads,
        through_ms: u64,
        events_left: &mut usize,
        outbox: &mut Outbox,
    ) -> io::Result<bool> {
        let task = self.engine.task().clone();
        let ResultWriter { erased, slots, .. } = &mut self.writer;
        let update = erased.update(&*context.backend, slots, &heads[&erasures::topic()]);
        if context.runtime.block_on(update).is_err() {
            return Ok(false);
        }
        let through_ms = self.aim_at(through_ms);
        let time = through_ms as i64 - task.delay_ms();
        self.read_files(context, &task, time)?;
        if !self.read_past(context, events_left, outbox)? {
            return Ok(false);
        }
        if !self.merge.extend_to(|topic, slot| heads[topic][slot.index()]) {
            return Err(io::Error::other("the backend has lost events"));
        }
        let (clock, mut time_left) = (&context.node.clock(), WORK_PER_TURN);
        while self.merge.needs_fill() {
            // Nothing is harmed by a read that fails, so the next turn tries again.
            let filled = (*events_left > 0).then(|| context.runtime.block_on(self.fill(context)));
            let Some(Ok(dropped)) = filled else { return Ok(false) };
            *events_left = events_left.saturating_sub(dropped);
            for (topic, lost) in self.merge.take_lost() {
                self.deployed.health.note_lost(&task, &topic, lost.end - lost.start);
            }
            let (mut is_cut_short, waiting) = (false, outbox.rows.clone());
            let yield_at = clock.elapsed() + time_left;
            self.writer.drive(context, &task, outbox, |host| {
                while !is_cut_short
                    && let Some((reader, offset, event)) = self.merge.pop(through_ms)
                {
                    *events_left = events_left.saturating_sub(1);
                    let Some(entry) = entry_of(reader.partition, offset, &event) else { continue };
                    let entry = Entry { user: reader.user, ..entry };
                    self.read_to_ms = event.received_ms;
                    let now = self.backfill.clock_at(entry.received_ms) - task.delay_ms();
                    let sent_before = self.engine.counts().records;
                    self.engine.push(&reader.topic, entry, now, host)?;
                    // One event can give a query many rows, and a worker takes them at its own pace.
                    if task.is_query() {
                        let rows = self.engine.counts().records - sent_before;
                        *events_left = events_left.saturating_sub(rows as usize);
                        is_cut_short = *events_left == 0
                            || waiting.as_ref().is_some_and(|it| it.bytes() >= PAGE_BYTES);
                    }
                    if clock.elapsed() >= yield_at {
                        (*events_left, is_cut_short) = (0, true);
                    }
                }
                Ok(())
            })?;
            if is_cut_short {
                return Ok(false);
            }
            // The wait for a page is left out, or a far backend would allow one event a turn.
            time_left = yield_at.saturating_sub(clock.elapsed());
        }
        self.writer.drive(context, &task, outbox, |host| self.engine.advance(time, host))?;
        let written = self.writer.keys.0.iter().map(|(key, write)| key.len() + write.bytes());
        outbox.note_outflow(true, written.sum());
        self.writer.commit(context)?;
        (self.caught_up_to_ms, self.read_to_ms) = (Some(through_ms), through_ms);
        self.writer.erased.note_caught_up(context.node.clock().elapsed());
        Ok(true)
    }

    /// Says how many events were dropped on the way.
    async fn fill(&mut self, context: &Context) -> roost_backend::Result<usize> {
        if self.has_started {
            return supply::fill(context, &self.deployed, &mut self.merge, &mut self.engine).await;
        }
        if let Some(time) = self.engine.needs_events_from() {
            for topic in self.deployed.task.topics() {
                let offsets =
                    context.backend.topics().offsets_at(topic, time.max(0) as u64).await?;
                let own = self.merge.readers.iter_mut().filter(|reader| reader.topic == *topic);
                own.for_each(|reader| reader.after = offsets[reader.slot.index()]);
            }
        }
        // Only the log shows where it starts.
        context.registry.taps.note_read_from_log(self.merge.fill(&*context.backend).await?);
        self.start_at_front_of_log();
        self.has_started = true;
        Ok(0)
    }

    fn start_at_front_of_log(&mut self) {
        for reader in &self.merge.readers {
            self.engine.skip_through(&reader.topic, reader.partition, reader.place());
        }
        // With nothing trimmed, even the oldest windows are whole.
        if self.is_first && self.merge.readers.iter().all(|reader| reader.place() == 0) {
            self.engine.resume_at(0);
        }
    }

    pub fn set_mode(
        &mut self,
        context: &Context,
        mode: Mode,
        outbox: &mut Outbox,
    ) -> io::Result<()> {
        let task = self.engine.task().clone();
        if mode == self.engine.mode() || mode == Mode::Batch && !self.is_in_log(context)? {
            return Ok(());
        }
        self.writer.drive(context, &task, outbox, |host| self.engine.set_mode(mode, host))
    }

    /// Whether the log has all events of its windows, which it may not if retention was raised.
    fn is_in_log(&self, context: &Context) -> io::Result<bool> {
        for topic in &self.deployed.topics {
            let tails = context.block_on(context.backend.topics().tails(topic))?;
            let is_trimmed = |(partition, slot): (u16, &Slot)| {
                self.engine.oldest_read(topic, partition).is_some_and(|it| it < tails[slot.index()])
            };
            if (0..).zip(self.slots()).any(is_trimmed) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
