//! Moves stored keys to the addresses that the layout gives them, after an upgrade or a change of
//! its prefixes.
//!
//! A key is copied before its old address gets a tombstone, and the new layout is stored as
//! unfinished before either. So a move that is cut short begins again, also towards other prefixes.
//! Several processes may do it at once: the master-sync's term fences one that has been overtaken.

use std::time::{Duration, Instant};

use roost_model::{
    Address, Area, Claim, Clock, Entry, KeyKind, Layout, Record, Span, SystemClock, Version,
    feature_alias,
};

use crate::lifetimes::sum_lifetimes;
use crate::{Backend, BackendError, Filing, Lease, Result, Term};

const PAGE_ENTRIES: usize = 1000;
const REPORT_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// No node counts so many writes in one slot.
const ABOVE_ALL_WRITES: u64 = 1 << 52;

/// Returns once every key is where the backend's layout says. Call it before anything is served.
pub async fn refile_keys(backend: &dyn Backend) -> Result<()> {
    let (control, wanted) = (backend.control(), &backend.cluster().layout);
    let is_done = |it: &Filing| it.layout == *wanted && !it.is_refiling;
    let Some(stored) = control.filing().await?.filter(|it| !is_done(it)) else { return Ok(()) };
    let change = difference(&stored.layout, wanted);
    // A node that joins after the second look finds the new layout before it opens a slot.
    for is_stored in [false, true] {
        let running = running_node(backend).await?;
        if control.filing().await?.as_ref().is_some_and(is_done) {
            return Ok(());
        } else if let Some(node) = running {
            return Err(BackendError::Misconfigured(format!(
                "{}, and the node {node} is running. Give this process the cluster's prefixes, or \
                 stop every node first: the next start then moves the keys concerned",
                change.as_deref().unwrap_or("keys have yet to be moved"),
            )));
        } else if !is_stored {
            control.begin_refiling().await?;
        }
    }
    tracing::info!(
        "moving the stored keys, as {}",
        change.as_deref().unwrap_or("that is unfinished")
    );
    raise_term(backend).await?;
    loop {
        // The term and the epoch are read first, so that both are from before the move has ended.
        let (term, epoch) = (control.leadership().await?.term, control.table_version().await?);
        check_filing(backend).await?;
        if control.filing().await?.as_ref().is_none_or(is_done) {
            return Ok(());
        }
        match Pass::new(backend, term, epoch).run().await {
            // Another process is at it too, or has finished first.
            Err(BackendError::Deposed) => tokio::time::sleep(LOOK_EVERY).await,
            ended => return ended,
        }
    }
}

/// Fails with `Refiled` if the stored layout is no longer the one that the backend was opened with.
pub async fn check_filing(backend: &dyn Backend) -> Result<()> {
    let stored = backend.control().filing().await?;
    let change = stored.and_then(|it| difference(&it.layout, &backend.cluster().layout));
    change.map_or(Ok(()), |change| Err(BackendError::Refiled(change)))
}

/// Revokes the leases that stand still, and returns the name of a node that renews its own.
pub async fn running_node(backend: &dyn Backend) -> Result<Option<String>> {
    let live = |leases: Vec<Lease>| leases.into_iter().filter(|it| !it.revoked);
    let reports = Vec::from_iter(live(backend.roster().leases().await?).filter_map(|it| it.report));
    let longest_ms = reports.iter().map(|report| report.lease_ms).max().unwrap_or(0);
    tokio::time::sleep(Duration::from_millis(longest_ms)).await;
    for report in reports {
        backend.roster().revoke(report.member.session, report.beat).await?;
    }
    Ok(live(backend.roster().leases().await?).find_map(|it| Some(it.report?.member.name)))
}

fn difference(stored: &Layout, wanted: &Layout) -> Option<String> {
    let lists = [
        ("user", &stored.user_key_prefixes, &wanted.user_key_prefixes),
        ("replicated", &stored.replicated_key_prefixes, &wanted.replicated_key_prefixes),
        ("cache", &stored.cache_key_prefixes, &wanted.cache_key_prefixes),
    ];
    let (kind, stored, wanted) = lists.into_iter().find(|(_, stored, wanted)| stored != wanted)?;
    Some(format!("`cluster.{kind}_key_prefixes` is {wanted:?}, but the cluster has {stored:?}"))
}

/// Leaves the lead vacant, for the first master-sync that starts.
async fn raise_term(backend: &dyn Backend) -> Result<()> {
    loop {
        let seen = backend.control().leadership().await?;
        let term = seen.next_term(SystemClock.wall_ms());
        if backend.control().seize(seen, term).await? {
            return backend.control().resign(term).await;
        }
    }
}

/// One pass over all keys.
struct Pass<'a> {
    backend: &'a dyn Backend,
    term: Term,
    /// No stored version in a slot has a higher epoch, and every later write has.
    epoch: u64,
    /// The highest first part of a replicated key's version.
    newest_replicated: u64,
    moved: usize,
    /// The keys that have become cache keys, which no backend holds.
    dropped: usize,
    reported: Instant,
}

impl<'a> Pass<'a> {
    fn new(backend: &'a dyn Backend, term: Term, epoch: u64) -> Self {
        let reported = Instant::now();
        Self { backend, term, epoch, newest_replicated: 0, moved: 0, dropped: 0, reported }
    }

    async fn run(mut self) -> Result<()> {
        let (backend, term, layout) = (self.backend, self.term, &self.backend.cluster().layout);
        // It collects nothing, and has every shard refuse earlier terms.
        backend.master().collect(term, 0, 1).await?;
        // A node that was only paused must not ship to the old addresses.
        let claim = |slot| Claim { slot, epoch: self.epoch + 1 };
        backend.queue().raise_fences(&Vec::from_iter(layout.all_slots().map(claim))).await?;
        // With the queue empty, the master has the newest version of every key.
        for shard in 0..layout.queue_shards {
            let mut from = None;
            loop {
                let flushed = backend.flush(term, shard, from.as_ref(), PAGE_ENTRIES).await?;
                flushed.refusal.map_or(Ok(()), Err)?;
                self.report(|| format!("flushing queue shard {shard}"));
                let Some(next) = flushed.next else { break };
                from = Some(next);
            }
        }
        // They come first, as keys that join them must outrank them all.
        self.refile(Area::Replicated).await?;
        for slot in layout.all_slots() {
            self.refile(Area::Slot(slot)).await?;
        }
        // An upgrade ends with this pass, so it makes what format 1 lacks.
        sum_lifetimes(backend.ledger()).await?;
        backend.control().end_refiling(term).await?;
        tracing::info!(moved = self.moved, dropped = self.dropped, "the stored keys are in place");
        Ok(())
    }

    async fn refile(&mut self, area: Area) -> Result<()> {
        let (master, slots) = (self.backend.master(), self.backend.cluster().layout.slots);
        let mut after = None;
        loop {
            let page = master.scan(Span::Area(area), after.as_ref(), PAGE_ENTRIES).await?;
            let (mut copies, mut tombstones) = (Vec::new(), Vec::new());
            for entry in &page.entries {
                if area == Area::Replicated {
                    self.newest_replicated = self.newest_replicated.max(entry.version().major);
                }
                let Some((copy, tombstone)) = self.refiled(entry) else { continue };
                copies.extend(copy);
                tombstones.push(tombstone);
            }
            if !tombstones.is_empty() {
                // The two may be in different shards, and the copy must be safe first.
                master.put(self.term, &copies).await?;
                master.put(self.term, &tombstones).await?;
                self.moved += copies.len();
                self.dropped += tombstones.len() - copies.len();
            }
            self.report(|| match area {
                Area::Replicated => "moving the keys that were replicated".into(),
                Area::Slot(slot) => format!("moving the keys of slot {} of {slots}", slot.0 + 1),
            });
            let Some(last) = page.next_after() else { return Ok(()) };
            after = Some(last.clone());
        }
    }

    fn report(&mut self, step: impl FnOnce() -> String) {
        if self.reported.elapsed() >= REPORT_EVERY {
            tracing::info!(moved = self.moved, dropped = self.dropped, "{}", step());
            self.reported = Instant::now();
        }
    }

    /// The entry at its new address and the tombstone for its old one, if it has to move.
    ///
    /// The copy outranks the tombstone that an earlier move may have left at its address, and every
    /// later write outranks the copy.
    fn refiled(&self, entry: &Entry) -> Option<(Option<Entry>, Entry)> {
        let (old, record) = (entry.address(), entry.record());
        record.value?;
        // Format 1 kept a feature under each spelling of its user's id.
        let alias = feature_alias(old.key());
        let key = alias.as_deref().unwrap_or(old.key());
        let (kind, place) = self.backend.cluster().layout.classify(key);
        let new = (kind != KeyKind::Cache).then(|| Address::new(place, key));
        if new.as_ref() == Some(old) {
            return None;
        }
        let later = |steps| Version { minor: record.version.minor + steps, ..record.version };
        let version = match place {
            // Of two spellings, the newer value stays.
            _ if alias.is_some() => later(2),
            None => Version { major: self.newest_replicated + 1, minor: 0 },
            Some(_) => {
                let written_in = old.place().map_or(0, |_| record.version.major);
                // Terms leave room for the tombstone of the next move.
                let minor = ABOVE_ALL_WRITES + 2 * self.term;
                Version { major: self.epoch.max(written_in), minor }
            }
        };
        let deleted_at = SystemClock.wall_ms();
        let tombstone = Record { version: later(1), expires_at: deleted_at, value: None, ..record };
        let copy = new.map(|new| Entry::new(new, &Record { version, ..record }));
        Some((copy, Entry::new(old.clone(), &tombstone)))
    }
}
