//! One partition's latest events, and what a prefilter leaves of them.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use roost_jsflow::{Prefilter, Verdict};
use roost_model::wire::AppendResult;
use roost_model::{Claim, Event, Packed};
use roost_streams_model::placement::PrefilterCounts;
use roost_streams_model::tap::{TapEvent, TapPage, TapRead};

/// Beside its events, a batch takes this much for its own parts and its places in two lists.
const BATCH_OVERHEAD_BYTES: usize = 300;
const MAX_FILTERS_PER_BATCH: usize = 16;
const BATCHES_PER_PAGE: usize = 4096;

/// Events that were appended together.
pub(super) struct Batch {
    events: Packed,
    last_offset: u64,
    /// Each list of verdicts comes with its prefilter's `filter_key`.
    verdicts: Mutex<Vec<(u64, Arc<[Verdict]>)>>,
}

impl Batch {
    /// `None` if all were repeats.
    pub fn of(mut events: Packed, head: u64, outcomes: &[AppendResult]) -> Option<Self> {
        let is_new = |outcome: &AppendResult| matches!(outcome, AppendResult::Appended(_));
        if !outcomes.iter().all(is_new) {
            let new = events.iter().zip(outcomes).filter(|(_, outcome)| is_new(outcome));
            events = Packed::of(&new.map(|(it, _)| it.decode().ok()).collect::<Option<Vec<_>>>()?);
        }
        (!events.is_empty()).then(|| Self { events, last_offset: head, verdicts: Mutex::default() })
    }

    pub fn footprint(&self) -> usize {
        self.events.capacity() + BATCH_OVERHEAD_BYTES + MAX_FILTERS_PER_BATCH * self.events.len()
    }

    fn offset_before(&self) -> u64 {
        self.last_offset.saturating_sub(self.events.len() as u64)
    }

    /// `wanted` is how many of them the caller has yet to see.
    fn verdicts(
        &self,
        prefilter: &Prefilter,
        wanted: u64,
        counts: &mut PrefilterCounts,
    ) -> Arc<[Verdict]> {
        let mut known = self.verdicts.lock();
        if let Some((_, verdicts)) = known.iter().find(|(key, _)| *key == prefilter.filter_key) {
            counts.shared += wanted;
            return verdicts.clone();
        }
        let judge = |event: Event| {
            if event.is_for_tasks() { prefilter.evaluate(&event.json) } else { Verdict::Dropped }
        };
        let verdicts =
            Arc::from_iter(self.events.iter().map(|it| it.decode().map_or(Verdict::Fails, judge)));
        counts.filtered += verdicts.len() as u64;
        if known.len() < MAX_FILTERS_PER_BATCH {
            known.push((prefilter.filter_key, verdicts.clone()));
        }
        verdicts
    }
}

/// A partition's latest batches, without gaps.
#[derive(Default)]
pub(super) struct Tail {
    claim: Option<Claim>,
    batches: VecDeque<Arc<Batch>>,
}

impl Tail {
    pub fn push(&mut self, claim: Claim, batch: Batch) {
        let follows =
            self.batches.back().is_some_and(|last| last.last_offset == batch.offset_before());
        if self.claim.replace(claim) != Some(claim) || !follows {
            self.batches.clear();
        }
        self.batches.push_back(Arc::new(batch));
    }

    pub fn drop_through(&mut self, offset: u64) {
        while self.batches.pop_front_if(|first| first.last_offset <= offset).is_some() {}
        if self.batches.len() < self.batches.capacity() / 4 {
            self.batches.shrink_to_fit();
        }
    }

    /// `None` unless it holds the next event. Under another claim, it may have missed an erasure.
    pub fn after(&self, claim: Claim, offset: u64) -> Option<Vec<Arc<Batch>>> {
        let start = self.batches.partition_point(|batch| batch.last_offset <= offset);
        let first = self.batches.get(start).filter(|_| self.claim == Some(claim));
        first.filter(|it| it.offset_before() <= offset)?;
        Some(self.batches.range(start..).take(BATCHES_PER_PAGE).cloned().collect())
    }
}

/// What is left of one reply's work and size.
pub(super) struct Budget {
    events: usize,
    bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { events: 20_000, bytes: 1 << 20 }
    }
}

/// It takes whole batches.
pub(super) fn filter_page(
    batches: &[Arc<Batch>],
    after: u64,
    prefilter: Option<&Prefilter>,
    request: &TapRead,
    budget: &mut Budget,
    counts: &mut PrefilterCounts,
) -> TapPage {
    let mut page = TapPage::default();
    let (mut last_offset, mut last_times) = (after, (request.now_ms as i64, None));
    for batch in batches {
        if budget.events == 0 || budget.bytes == 0 || page.events.len() >= request.limit as usize {
            break;
        }
        let seen = after.saturating_sub(batch.offset_before());
        let wanted = batch.events.len() as u64 - seen;
        let verdicts =
            prefilter.filter(|it| it.filters()).map(|it| batch.verdicts(it, wanted, counts));
        for (index, event) in batch.events.iter().enumerate().skip(seen as usize) {
            let verdict = verdicts.as_ref().map_or(Verdict::Passes, |all| all[index]);
            let times = (event.received_ms as i64, Some(event.time_ms));
            let is_pulse = prefilter.is_some_and(|it| it.keeps_times) && times != last_times;
            if verdict == Verdict::Dropped && !is_pulse {
                page.dropped += 1;
                page.dropped_bytes += event.encoded.len() as u64;
                continue;
            }
            let Some(Event { json, user, .. }) = event.decode().ok().filter(Event::is_for_tasks)
            else {
                continue;
            };
            let json = match (verdict, prefilter) {
                (Verdict::Dropped, _) => None,
                (Verdict::Passes, Some(prefilter)) => Some(prefilter.project(&json)),
                _ => Some(json),
            };
            budget.bytes = budget.bytes.saturating_sub(json.as_ref().map_or(0, String::len));
            let offset = batch.offset_before() + 1 + index as u64;
            let step = (offset - last_offset, times.0 - last_times.0);
            let user = user.filter(|_| json.is_some()).map(|user| user.hash().0.to_le_bytes());
            let age_ms = times.0.saturating_sub(event.time_ms);
            page.events.push(TapEvent { step, age_ms, user, json });
            (last_offset, last_times) = (offset, times);
        }
        page.covered += wanted;
        budget.events = budget.events.saturating_sub(wanted as usize);
    }
    page
}
