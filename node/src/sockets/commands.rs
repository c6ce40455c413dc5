//! Runs one client's commands: here if the key is ours, else on its user's owner.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_model::limits::MAX_VALUE_BYTES;
use roost_model::wire::Call;
use roost_model::{Place, Session};
use roost_net::{Failure, Patience, Target, headers};
use roost_store::protocol::{self, KeyOp, ServerFacts, StatsKind};
use roost_store::{Counter, Counters, Done};

use super::Sockets;
use crate::core::{Core, Since, Standing};

pub struct Client<'a> {
    sockets: &'a Arc<Sockets>,
    core: &'a Core,
    counters: &'a Counters,
    pub out: Vec<u8>,
    now_ms: u64,
    may_serve: bool,
    /// Taken before this batch ran.
    batch_since: Since,
    wrote_in_batch: bool,
    /// From before the first write that no `sync` has yet covered.
    unsynced_since: Option<Since>,
    lost_a_write: bool,
    /// Owners that took a forwarded write without shipping it, as they do under local durability.
    unsynced_owners: Vec<Session>,
}

impl<'a> Client<'a> {
    pub fn new(sockets: &'a Arc<Sockets>) -> Self {
        Self {
            sockets,
            core: &sockets.core,
            counters: sockets.counters(),
            out: Vec::new(),
            now_ms: 0,
            may_serve: false,
            batch_since: sockets.core.since(),
            wrote_in_batch: false,
            unsynced_since: None,
            lost_a_write: false,
            unsynced_owners: Vec::new(),
        }
    }

    /// Reads the clocks once for all commands that arrived together, and again after any wait.
    #[inline]
    pub fn begin_batch(&mut self) {
        self.batch_since = self.core.since();
        self.now_ms = self.core.clock.wall_ms();
        self.may_serve = self.core.may_serve();
    }

    #[inline]
    pub fn end_batch(&mut self) {
        if std::mem::take(&mut self.wrote_in_batch) {
            self.core.note_write();
        }
    }

    /// The hot path. False if the command has to wait or travel, and nothing was done.
    #[inline]
    pub fn run_at_once(&mut self, op: &KeyOp<'_>) -> bool {
        let place = self.core.layout().place_of_key(op.key());
        if place.is_some() && (!self.may_serve || self.core.slots.has_stale_requests()) {
            return false;
        }
        let executed =
            self.core.store.execute(op, place, self.now_ms, self.counters, &mut self.out);
        executed.map(|done| self.note(op, done)).is_ok()
    }

    #[inline]
    fn note(&mut self, op: &KeyOp<'_>, done: Done) {
        if done.wrote {
            self.note_own_write();
        }
        if done.failed && op.is_noreply() {
            self.note_silent_refusal(op.key());
        }
    }

    #[inline]
    fn note_own_write(&mut self) {
        self.wrote_in_batch = true;
        self.unsynced_since.get_or_insert(self.batch_since);
    }

    fn note_silent_refusal(&mut self, key: &[u8]) {
        self.lost_a_write = true;
        self.core.note_silent_refusal(self.core.layout().place_of_key(key));
    }

    pub fn reject(&mut self, reply: &[u8], skip: usize, lost_write: Option<&[u8]>) {
        self.out.extend_from_slice(reply);
        if skip > MAX_VALUE_BYTES {
            self.counters.add(Counter::StoreTooLarge, 1);
        }
        if let Some(key) = lost_write {
            self.note_silent_refusal(key);
        }
    }

    pub async fn run_slowly(&mut self, op: &KeyOp<'_>, command: &[u8]) {
        match self.run_anywhere(op, command, b"").await {
            Ok(()) => {}
            Err(_) if op.is_noreply() => self.note_silent_refusal(op.key()),
            Err(failure) => self.server_error(&failure),
        }
    }

    /// One key of a retrieval. False if it failed, and the error has ended the reply.
    pub async fn retrieve_slowly(&mut self, op: &KeyOp<'_>, command: &[u8]) -> bool {
        let ran = self.run_anywhere(op, command, protocol::END).await;
        ran.map_err(|failure| self.server_error(&failure)).is_ok()
    }

    /// `ending` is cut from a forwarded reply.
    async fn run_anywhere(
        &mut self,
        op: &KeyOp<'_>,
        command: &[u8],
        ending: &[u8],
    ) -> Result<(), Failure> {
        self.end_batch();
        let place = self.core.layout().place_of_key(op.key());
        let ran = match (run_here(self.core, op, place, self.counters, &mut self.out).await, place)
        {
            (Ok(done), _) => {
                self.note(op, done);
                Ok(())
            }
            // A request here has read our copy. Its write must not overwrite another owner's.
            (Err(failure), Some(place))
                if failure.is_not_owner() && self.core.slots.standing(place) == Standing::Idle =>
            {
                self.forward(op, place, command, ending).await
            }
            (Err(failure), _) => Err(failure),
        };
        self.begin_batch();
        ran
    }

    async fn forward(
        &mut self,
        op: &KeyOp<'_>,
        place: Place,
        command: &[u8],
        ending: &[u8],
    ) -> Result<(), Failure> {
        let call = Call::Forward { command: command.to_vec() };
        let courier = &self.sockets.courier;
        let reply = courier.call(Target::Slot(place.slot), &call, self.patience()).await?;
        if reply.headers().contains_key(headers::WRITE_FAILED) && op.is_noreply() {
            self.note_silent_refusal(op.key());
        }
        let owner = reply.headers().get(headers::UNSYNCED).and_then(|value| value.to_str().ok());
        if let Some(owner) = owner.and_then(|text| text.parse().ok()).map(Session)
            && !self.unsynced_owners.contains(&owner)
        {
            self.unsynced_owners.push(owner);
        }
        self.out.extend_from_slice(reply.body().strip_suffix(ending).unwrap_or(reply.body()));
        Ok(())
    }

    fn patience(&self) -> Patience {
        Patience::for_calls(&self.core.settings.timeouts)
    }

    pub async fn sync(&mut self) {
        let since = self.unsynced_since.take();
        let lost_a_write = std::mem::take(&mut self.lost_a_write);
        let owners = std::mem::take(&mut self.unsynced_owners);
        let synced = async {
            if let Some(since) = since {
                self.core.sync(since).await?;
            }
            let patience = Patience { hold: Duration::ZERO, ..self.patience() };
            for &owner in &owners {
                self.sockets.courier.call(Target::Node(owner), &Call::Sync, patience).await?;
            }
            match lost_a_write {
                true => Err(Failure::unavailable("a noreply write was refused")),
                false => Ok(()),
            }
        };
        match synced.await {
            Ok(()) => self.out.extend_from_slice(b"OK\r\n"),
            Err(failure) => {
                // The writes may only be slow, so the next `sync` must wait for them too.
                self.unsynced_since = since.map(|_| self.core.since());
                let table = self.sockets.courier.table();
                self.unsynced_owners = owners;
                self.unsynced_owners.retain(|&owner| table.member(owner).is_some());
                self.server_error(&failure);
            }
        }
        self.begin_batch();
    }

    pub async fn flush_all(&mut self, exptime: i64, noreply: bool) {
        self.counters.add(Counter::CmdFlush, 1);
        let reply_starts = self.out.len();
        if !self.sockets.allows_flush_all {
            self.out.extend_from_slice(b"CLIENT_ERROR flush_all not allowed\r\n");
        } else {
            self.note_own_write();
            let delay_ms = protocol::expiry(exptime, self.now_ms).saturating_sub(self.now_ms);
            match self.sockets.flush_after(Duration::from_millis(delay_ms)).await {
                Ok(()) => self.out.extend_from_slice(b"OK\r\n"),
                Err(failure) => self.server_error(&failure),
            }
        }
        if noreply {
            self.out.truncate(reply_starts);
        }
        self.begin_batch();
    }

    pub fn stats(&mut self, kind: StatsKind) {
        let sockets = self.sockets;
        let (user_cpu, system_cpu) = cpu_times().unwrap_or_default();
        let facts = ServerFacts {
            pid: std::process::id(),
            uptime: sockets.started.elapsed(),
            now_ms: self.now_ms,
            user_cpu,
            system_cpu,
            threads: sockets.workers.count(),
            connections: sockets.connections.load(Ordering::Relaxed) as u64,
            max_connections: self.core.settings.limits.connections as u64,
            flush_enabled: sockets.allows_flush_all,
        };
        protocol::write_stats(kind, &self.core.store, &sockets.counters, &facts, &mut self.out);
    }

    fn server_error(&mut self, failure: &Failure) {
        let cause = failure.message.replace(['\r', '\n'], " ");
        let line = format!("SERVER_ERROR {}: {cause}\r\n", failure.outcome.as_str());
        self.out.extend_from_slice(line.as_bytes());
    }
}

pub async fn run_here(
    core: &Core,
    op: &KeyOp<'_>,
    place: Option<Place>,
    counters: &Counters,
    out: &mut Vec<u8>,
) -> Result<Done, Failure> {
    core.operate(place, |now_ms| core.store.execute(op, place, now_ms, counters, out)).await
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
