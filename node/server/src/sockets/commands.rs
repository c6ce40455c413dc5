//! Runs one client's commands: in this process if it has the key or a copy, else on its owner.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_client::{CallTimeouts, Target};
use roost_core::{Core, Since};
use roost_failure::{Failure, Kind};
use roost_model::limits::MAX_VALUE_BYTES;
use roost_model::wire::{Call, Command, Unsynced};
use roost_model::{KeyKind, Place};
use roost_store::protocol::{self, FixedReply, KeyOp, ReplyFormat, ServerFacts, StatsKind};
use roost_store::{Counter, Counters, Done, Lookahead, Position};

use super::Sockets;
use super::forwarding::Forwarding;
use super::outbox::{Outbox, PendingCommand, ReplyKind, retrieval_failure, write_server_error};
use super::reservation::Reservation;
use super::sweep::Watch;

const BULK_WRITES: usize = 32;

pub struct Client<'a> {
    sockets: &'a Arc<Sockets>,
    core: &'a Core,
    counters: &'a Counters,
    pub lookahead: Lookahead,
    pub out: Vec<u8>,
    pub reservation: Reservation<'a>,
    now_ms: u64,
    /// The time on the clock that leases are counted by.
    now_us: u64,
    /// The moment before this batch ran.
    batch_since: Since,
    wrote_in_batch: bool,
    writes_since_read: usize,
    /// The moment before the first write that no `sync` has yet covered.
    unsynced_since: Option<Since>,
    unsynced_shards: BTreeSet<u16>,
    lost_a_write: bool,
    unsynced_owners: Vec<Unsynced>,
    pub outbox: Outbox,
    /// An error has ended the reply of the retrieval that is being run.
    pub retrieval_failed: bool,
    /// A [`ReplyKind::AnsweredOrClosed`] has failed, so no reply may follow those in the output.
    pub closing_failure: Option<Failure>,
}

impl<'a> Client<'a> {
    pub fn new(sockets: &'a Arc<Sockets>, watch: Option<&'a Watch>) -> Self {
        Self {
            sockets,
            core: &sockets.core,
            counters: sockets.counters(),
            lookahead: Lookahead::default(),
            out: Vec::new(),
            reservation: Reservation::new(sockets.share, watch),
            now_ms: 0,
            now_us: 0,
            batch_since: sockets.core.since(),
            wrote_in_batch: false,
            writes_since_read: 0,
            unsynced_since: None,
            unsynced_shards: BTreeSet::new(),
            lost_a_write: false,
            unsynced_owners: Vec::new(),
            outbox: Outbox::default(),
            retrieval_failed: false,
            closing_failure: None,
        }
    }

    /// Reads the clocks once for all commands that arrived together, and again after any wait.
    #[inline]
    pub fn begin_batch(&mut self) {
        self.batch_since = self.core.since();
        self.now_ms = self.core.clock.wall_ms();
        self.now_us = self.core.clock.elapsed().as_micros() as u64;
    }

    #[inline]
    pub fn end_batch(&mut self) {
        if std::mem::take(&mut self.wrote_in_batch) {
            self.core.note_write();
        }
    }

    /// Whether the last read held so many writes that the client must be loading data.
    #[inline]
    pub fn take_bulk_writes(&mut self) -> bool {
        std::mem::take(&mut self.writes_since_read) >= BULK_WRITES
    }

    /// This is the hot path. It does nothing and returns false if the command must wait or travel.
    #[inline]
    pub fn run_at_once(&mut self, op: &KeyOp<'_>) -> bool {
        let position = self.lookahead.locate(&self.core.store, op.key());
        let (core, room) = (self.core, self.reservation.bytes());
        let node = match position.place {
            _ if self.outbox.holds_back(op) => return false,
            None => core,
            Some(place) if self.outbox.holds(place.slot) => return false,
            Some(place) => match core.node_of(place.slot) {
                None => return self.read_copy(op, position).is_some_and(|done| !done.needs_room),
                Some(node) if !node.may_serve_at(self.now_us) => return false,
                Some(_) if position.kind == KeyKind::User && core.slots.has_stale_requests() => {
                    return false;
                }
                Some(node) => node,
            },
        };
        let executed =
            node.store.execute(op, position, self.now_ms, self.counters, &mut self.out, room);
        let Ok(done @ Done { needs_room: false, .. }) = executed else { return false };
        self.note(node, op, position, done);
        true
    }

    #[inline]
    fn read_copy(&mut self, op: &KeyOp<'_>, position: Position) -> Option<Done> {
        let (now, room) = ((self.now_ms, self.now_us), self.reservation.bytes());
        self.core.store.read_copy(op, position, now, self.counters, &mut self.out, room)
    }

    /// Says whether a copy has answered, after waiting for room if its value is large.
    async fn read_any_copy(&mut self, op: &KeyOp<'_>, position: Position) -> Result<bool, Failure> {
        while let Some(done) = self.read_copy(op, position) {
            if !done.needs_room {
                return Ok(true);
            }
            self.reservation.enlarge_for_reply().await?;
            self.begin_batch();
        }
        Ok(false)
    }

    #[inline(always)]
    fn note(&mut self, node: &Core, op: &KeyOp<'_>, position: Position, done: Done) {
        if let Some(dependency) = done.dependency {
            node.note_access(position.user(), dependency);
        }
        if done.wrote {
            match std::ptr::eq(node, self.core) {
                true => self.wrote_in_batch = true,
                false => node.note_write(),
            }
            self.writes_since_read += 1;
            self.unsynced_since.get_or_insert(self.batch_since);
            self.unsynced_shards.extend(done.dependency.map(|it| it.shard));
        }
        if done.failed && (op.is_noreply() || op.is_quiet_write()) {
            self.note_silent_refusal(position.user());
        }
    }

    fn note_silent_refusal(&mut self, user: Option<Place>) {
        self.lost_a_write = true;
        self.core.note_silent_refusal(user);
    }

    pub fn reject(&mut self, reply: FixedReply, skip: usize, lost_write: Option<&[u8]>) {
        reply.write(&mut self.out);
        if skip > MAX_VALUE_BYTES {
            self.counters.add(Counter::StoreTooLarge, 1);
        }
        if let Some(key) = lost_write {
            self.note_silent_refusal(self.core.store.locate(key).user());
        }
    }

    /// Runs a command that has to wait, or puts it in the outbox. False if the outbox must be
    /// flushed first, and nothing was done.
    pub async fn run_slowly(
        &mut self,
        op: &KeyOp<'_>,
        kind: ReplyKind,
        command: impl FnOnce() -> Vec<u8>,
    ) -> bool {
        let (core, position) = (self.core, self.core.store.locate(op.key()));
        let (place, user) = (position.place, position.user());
        // A request has read its user on its node. Its write must not overwrite another owner's.
        let pinned = user.and_then(|user| core.node_in_request(user));
        let may_travel = || user.is_none_or(|user| core.node_in_request(user).is_none());
        let is_held = place.is_some_and(|place| self.outbox.holds(place.slot));
        let nearby = pinned.or_else(|| place.map_or(Some(core), |place| core.node_of(place.slot)));
        let destination = match nearby {
            _ if self.outbox.holds_back(op) => return false,
            Some(_) if is_held => return false,
            None if is_held => place,
            None => match self.read_any_copy(op, position).await {
                Ok(is_answered) => place.filter(|_| !is_answered),
                Err(failure) => {
                    self.fail(op, kind, failure);
                    None
                }
            },
            Some(node) => match self.run_on(node, op, position).await {
                Ok(()) => None,
                Err(failure) if failure.is_misdirected() && place.is_some() && may_travel() => {
                    place
                }
                Err(failure) => {
                    self.fail(op, kind, failure);
                    None
                }
            },
        };
        if let Some(place) = destination {
            let entry = PendingCommand {
                place,
                key_kind: position.kind,
                kind,
                format: op.reply_format(),
                is_write: op.is_write(),
                is_delete: op.is_delete(),
                reply_at: self.out.len(),
            };
            let returned_copy = core.prepare_to_forward(op.key(), position, op.is_write());
            self.outbox.add(entry, Command { bytes: command(), returned_copy });
            self.counters.add(Counter::Forwarded, 1);
        }
        true
    }

    /// Runs a command on `node`, which is this one or a sibling in the process.
    async fn run_on(
        &mut self,
        node: &Core,
        op: &KeyOp<'_>,
        position: Position,
    ) -> Result<(), Failure> {
        self.end_batch();
        let noted = loop {
            let (counters, out, room) = (self.counters, &mut self.out, self.reservation.bytes());
            let execute = |now_ms| node.store.execute(op, position, now_ms, counters, out, room);
            match node.operate(position.place, execute).await {
                Ok(done) if done.needs_room => {
                    if let Err(failure) = self.reservation.enlarge_for_reply().await {
                        break Err(failure);
                    }
                }
                ran => {
                    node.note_write();
                    break ran.map(|done| self.note(node, op, position, done));
                }
            }
        };
        self.begin_batch();
        noted
    }

    fn fail(&mut self, op: &KeyOp<'_>, kind: ReplyKind, failure: Failure) {
        if matches!(kind, ReplyKind::Silent | ReplyKind::Quiet) {
            self.note_silent_refusal(self.core.store.locate(op.key()).user());
        }
        let (format, out) = (op.reply_format(), &mut self.out);
        match kind {
            ReplyKind::Silent => {}
            ReplyKind::Quiet | ReplyKind::Answered => write_server_error(&failure, format, out),
            ReplyKind::AnsweredOrClosed => self.closing_failure = Some(failure),
            ReplyKind::Retrieved => {
                write_server_error(&retrieval_failure(failure, op.is_write()), format, out);
                self.retrieval_failed = true;
            }
        }
    }

    pub fn begin_forwarding(&mut self) -> Forwarding {
        self.end_batch();
        Forwarding::new(std::mem::take(&mut self.outbox), &mut self.out)
    }

    /// Says whether a command on a plain key went unanswered.
    pub async fn forward_a_round(&mut self, forwarding: &mut Forwarding) -> bool {
        let (cluster, caller) =
            (&self.sockets.cluster, (self.core.holder_id(), self.call_timeouts()));
        forwarding.round(cluster, caller, &mut self.reservation, &mut self.out).await;
        let effects = std::mem::take(&mut forwarding.effects);
        self.retrieval_failed |= effects.open_retrieval_failed;
        if let Some((failure, at)) = effects.closing_failure {
            self.out.truncate(at);
            self.closing_failure = Some(failure);
        }
        for user in effects.silent_refusals {
            self.note_silent_refusal(user);
        }
        for owner in effects.unsynced {
            if self.unsynced_owners.iter().all(|known| known.session != owner.session) {
                self.unsynced_owners.push(owner);
            }
        }
        self.begin_batch();
        effects.is_unanswered
    }

    fn call_timeouts(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.core.settings.timeouts)
    }

    pub async fn sync(&mut self, format: ReplyFormat) {
        let confirmed = self.confirm_writes().await;
        self.write_outcome(&confirmed, format);
        self.begin_batch();
    }

    fn write_outcome(&mut self, outcome: &Result<(), Failure>, format: ReplyFormat) {
        match outcome {
            Ok(()) => format.write_ok(&mut self.out),
            Err(failure) => write_server_error(failure, format, &mut self.out),
        }
    }

    /// Writes that are only slow stay noted for the next `sync`. A loss is reported once.
    async fn confirm_writes(&mut self) -> Result<(), Failure> {
        let (core, cluster) = (self.core, &self.sockets.cluster);
        if std::mem::take(&mut self.lost_a_write) {
            self.unsynced_since = self.unsynced_since.map(|_| core.since());
            return Err(Failure::unknown(
                Kind::Unavailable,
                "a quiet or a noreply write was refused",
            ));
        }
        if let Some(since) = self.unsynced_since {
            self.unsynced_since = Some(core.since());
            core.sync_together(since, &self.unsynced_shards).await?;
            self.unsynced_shards.clear();
            self.unsynced_since = None;
        }
        let timeouts = CallTimeouts { hold: Duration::ZERO, ..self.call_timeouts() };
        while let Some(owner) = self.unsynced_owners.pop() {
            let call = Call::Sync { since: owner.since };
            if let Err(failure) = cluster.call(Target::Node(owner.session), &call, timeouts).await {
                if cluster.table().member(owner.session).is_some() {
                    self.unsynced_owners.push(Unsynced { since: None, ..owner });
                }
                return Err(failure.after_an_effect());
            }
        }
        Ok(())
    }

    pub async fn flush_all(&mut self, exptime: i64, quiet: bool, format: ReplyFormat) {
        self.counters.add(Counter::CmdFlush, 1);
        let reply_starts = self.out.len();
        let delay_ms = protocol::expiry(exptime, self.now_ms).saturating_sub(self.now_ms);
        let is_done = if !self.sockets.takes_flush_all() {
            format.write_flush_not_allowed(&mut self.out);
            false
        } else {
            let flushed = self.sockets.flush_after(Duration::from_millis(delay_ms)).await;
            self.write_outcome(&flushed, format);
            flushed.is_ok()
        };
        if quiet && (is_done || format == ReplyFormat::Text) {
            self.out.truncate(reply_starts);
        }
        if quiet && !is_done {
            self.note_silent_refusal(None);
        }
        self.begin_batch();
    }

    pub fn stats(&mut self, kind: StatsKind, format: ReplyFormat) {
        let sockets = self.sockets;
        let (user_cpu, system_cpu) = cpu_times().unwrap_or_default();
        let facts = ServerFacts {
            pid: std::process::id(),
            uptime: sockets.started.elapsed(),
            now_ms: self.now_ms,
            user_cpu,
            system_cpu,
            threads: sockets.threads.count(),
            connections: sockets.connections.load(Ordering::Relaxed) as u64,
            max_connections: self.core.settings.limits.connections as u64,
            flush_enabled: sockets.allows_flush_all,
            recalls: self.core.recalls(),
        };
        let (store, counters) = (&self.core.store, &sockets.counters);
        protocol::write_stats(kind, format, store, counters, &facts, &mut self.out);
    }
}

/// The process's user and system time.
fn cpu_times() -> Option<(Duration, Duration)> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut next = || {
        let ticks: f64 = fields.next()?.parse().ok()?;
        Some(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    };
    Some((next()?, next()?))
}
