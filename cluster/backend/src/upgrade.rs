//! Brings what format 1 stored into format 2.
//!
//! Format 1 filed a key by its user's id as the key spells it. Format 2 files it with the user that
//! events and bids know, who for an id such as `josé` is its digest. Each step may be repeated, by
//! this process or by several at once, so an upgrade that is cut short begins again.

use std::time::{Duration, Instant};

use roost_model::{Area, Clock, Entry, Layout, Record, Span, SystemClock, Version, feature_alias};

use crate::{Backend, BackendError, Lease, Result, Term};

const PAGE_ENTRIES: usize = 1000;
const REPORT_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Returns once the data is wholly in this release's format. Call it before anything is served.
pub async fn finish_upgrade(backend: &dyn Backend) -> Result<()> {
    while backend.control().is_upgrading().await? {
        tracing::info!("upgrading the stored data to format 2");
        match refile_keys(backend, backend.control().leadership().await?.term).await {
            Ok(moved) => {
                backend.control().end_upgrade().await?;
                tracing::info!(moved, "the stored data is in format 2");
            }
            // Another process has finished first, and a master-sync leads since.
            Err(BackendError::Deposed) => tokio::time::sleep(LOOK_EVERY).await,
            Err(error) => return Err(error),
        }
    }
    Ok(())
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

/// Returns how many keys moved.
async fn refile_keys(backend: &dyn Backend, term: Term) -> Result<usize> {
    let layout = &backend.cluster().layout;
    // With the queue empty, the master has the newest version of every key.
    for shard in 0..layout.queue_shards {
        let mut from = None;
        while let Some(next) = backend.flush(term, shard, from.as_ref(), PAGE_ENTRIES).await?.next {
            from = Some(next);
        }
    }
    let (mut moved, mut reported) = (0, Instant::now());
    for slot in layout.all_slots() {
        let (span, mut after) = (Span::Area(Area::Slot(slot)), None);
        loop {
            let page = backend.master().scan(span, after.as_ref(), PAGE_ENTRIES).await?;
            let (copies, tombstones): (Vec<_>, Vec<_>) =
                page.entries.iter().filter_map(|entry| refiled(layout, entry)).unzip();
            if !copies.is_empty() {
                // The two may be in different shards, and the copy must be safe first.
                backend.master().put(term, &copies).await?;
                backend.master().put(term, &tombstones).await?;
                moved += copies.len();
            }
            let Some(last) = page.next_after() else { break };
            after = Some(last.clone());
        }
        if reported.elapsed() >= REPORT_EVERY {
            tracing::info!(moved, "upgraded {} of {} slots", slot.0 + 1, layout.slots);
            reported = Instant::now();
        }
    }
    Ok(moved)
}

/// The entry at its new address and the tombstone for its old one, if it has to move.
///
/// The copy outranks the tombstone, as both may be in one slot. Every later write outranks the
/// copy, as each slot gets a new epoch.
fn refiled(layout: &Layout, entry: &Entry) -> Option<(Entry, Entry)> {
    let (old, record) = (entry.address(), entry.record());
    let alias = feature_alias(old.key());
    let new = layout.address_of(alias.as_deref().unwrap_or(old.key()));
    if new == *old || record.value.is_none() {
        return None;
    }
    let later = |steps| Version { minor: record.version.minor + steps, ..record.version };
    let deleted_at = SystemClock.wall_ms();
    let tombstone = Record { version: later(1), expires_at: deleted_at, value: None, ..record };
    let copy = Record { version: later(2), ..record };
    Some((Entry::new(new, &copy), Entry::new(old.clone(), &tombstone)))
}
