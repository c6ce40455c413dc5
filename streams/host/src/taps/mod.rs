//! The latest events that originate on this node, for tasks to read.
//!
//! The log stays the truth. A tap only spares the network, and the backend, what a filter drops.

mod tail;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use roost_backend::Append;
use roost_jsflow::Prefilter;
use roost_model::wire::AppendResult;
use roost_model::{Claim, Slot, TopicName};
use roost_streams_model::placement::PrefilterCounts;
use roost_streams_model::tap::{TapPages, TapRead};

use self::tail::{Batch, Budget, Tail, filter_page};

const MAX_BYTES: usize = 32 << 20;
const KEEP_MS: u64 = 60_000;

#[derive(Default)]
pub(super) struct Taps {
    state: Mutex<State>,
    counts: Mutex<PrefilterCounts>,
}

#[derive(Default)]
struct State {
    /// It has the topics that are read.
    tails: HashMap<TopicName, HashMap<Slot, Tail>>,
    prefilters: HashMap<u64, Arc<Prefilter>>,
    /// Each batch that was kept, oldest first.
    kept: VecDeque<Kept>,
    bytes: usize,
}

struct Kept {
    topic: TopicName,
    slot: Slot,
    last_offset: u64,
    time_ms: u64,
    bytes: usize,
}

impl Taps {
    /// Takes the prefilters of all tasks that follow the log, on any node.
    pub fn serve<'s>(&self, prefilters: impl Iterator<Item = (&'s TopicName, &'s Arc<Prefilter>)>) {
        let state = &mut *self.state.lock();
        let mut old = std::mem::take(&mut state.tails);
        state.prefilters.clear();
        for (topic, prefilter) in prefilters {
            let tails = state.tails.entry(topic.clone());
            tails.or_insert_with(|| old.remove(topic).unwrap_or_default());
            state.prefilters.insert(prefilter.key, prefilter.clone());
        }
    }

    /// Keeps what the log has taken under the append's claim, up to its `head`.
    pub fn feed(&self, append: Append, (head, outcomes): (u64, &[AppendResult]), now_ms: u64) {
        let (state, Append { topic, events, claim, .. }) = (&mut *self.state.lock(), append);
        if let Some(tails) = state.tails.get_mut(&topic)
            && let Some(batch) = Batch::of(events, head, outcomes)
        {
            let (slot, bytes) = (claim.slot, batch.footprint());
            tails.entry(slot).or_default().push(claim, batch);
            state.kept.push_back(Kept { topic, slot, last_offset: head, time_ms: now_ms, bytes });
            state.bytes += bytes;
        }
        state.evict(now_ms);
    }

    /// Drops the slot's events, as one of its users is being erased.
    pub fn forget(&self, slot: Slot) {
        self.state.lock().tails.values_mut().for_each(|tails| drop(tails.remove(&slot)));
    }

    /// It takes long, so not on a serving thread. `claim_of` gives the node's claim on a slot.
    pub fn read(&self, request: &TapRead, claim_of: impl Fn(Slot) -> Option<Claim>) -> TapPages {
        let prefilter =
            request.prefilter.map(|key| self.state.lock().prefilters.get(&key).cloned());
        let (mut budget, mut counts) = (Budget::default(), PrefilterCounts::default());
        let pages = request.wants.iter().map(|&(slot, after)| {
            let claim = claim_of(slot)?;
            let prefilter = prefilter.as_ref().map_or(Some(None), |it| it.as_deref().map(Some))?;
            let batches =
                self.state.lock().tails.get(&request.topic)?.get(&slot)?.after(claim, after)?;
            Some(filter_page(&batches, after, prefilter, request, &mut budget, &mut counts))
        });
        let pages = TapPages(pages.collect());
        let mut all = self.counts.lock();
        (all.filtered, all.shared) = (all.filtered + counts.filtered, all.shared + counts.shared);
        pages
    }

    pub fn note_read_from_log(&self, events: usize) {
        self.counts.lock().read_from_log += events as u64;
    }

    pub fn counts(&self) -> PrefilterCounts {
        *self.counts.lock()
    }

    /// Lets go of what has grown old while no event came.
    pub fn evict(&self, now_ms: u64) {
        self.state.lock().evict(now_ms);
    }
}

impl State {
    fn evict(&mut self, now_ms: u64) {
        while let Some(oldest) =
            self.kept.pop_front_if(|it| self.bytes > MAX_BYTES || it.time_ms + KEEP_MS <= now_ms)
        {
            self.bytes -= oldest.bytes;
            let tail = self.tails.get_mut(&oldest.topic).and_then(|it| it.get_mut(&oldest.slot));
            tail.into_iter().for_each(|tail| tail.drop_through(oldest.last_offset));
        }
    }
}

#[cfg(test)]
mod tests {
    use roost_jsflow::TaskSet;
    use roost_model::{Event, Packed};

    use super::*;

    const CLAIM: Claim = Claim { slot: Slot(3), epoch: 7 };

    fn topic() -> TopicName {
        TopicName::parse("t").unwrap()
    }

    /// Taps that serve these queries, and the key of each one's prefilter.
    fn taps_for(queries: &str) -> (Taps, Vec<u64>) {
        let (taps, set) =
            (Taps::default(), TaskSet::parse(&[("q.sql".into(), queries.into())]).unwrap());
        let prefilters =
            Vec::from_iter(set.tasks().iter().map(|it| Arc::new(it.prefilter(&topic()))));
        taps.serve([topic()].iter().cycle().zip(&prefilters));
        (taps, prefilters.iter().map(|it| it.key).collect())
    }

    /// Each event's `n` is its offset. 0 is a repeat.
    fn feed(taps: &Taps, offsets: &[u64], now_ms: u64) {
        let event = |n| Event::own(format!(r#"{{"n":{n},"x":1}}"#), None, None, 5);
        let events = Vec::from_iter(offsets.iter().map(event));
        let outcome = |&n| if n == 0 { AppendResult::Repeat(1) } else { AppendResult::Appended(n) };
        let outcomes = Vec::from_iter(offsets.iter().map(outcome));
        let head = *offsets.iter().max().unwrap();
        taps.feed(Append::new(topic(), CLAIM, Packed::of(&events)), (head, &outcomes), now_ms);
    }

    fn read_from(taps: &Taps, prefilter: u64, after: u64) -> Option<String> {
        let (prefilter, wants) = (Some(prefilter), vec![(CLAIM.slot, after)]);
        let request = TapRead { topic: topic(), prefilter, now_ms: 5, limit: 100, wants };
        let page = taps.read(&request, |_| Some(CLAIM)).0.remove(0)?;
        let events =
            page.events.iter().map(|it| (it.step.0, it.json.as_deref().unwrap_or("pulse")));
        let events = events.map(|(step, json)| format!(" +{step} {json}"));
        Some(format!("{} less {}:{}", page.covered, page.dropped, String::from_iter(events)))
    }

    #[test]
    fn queries_with_one_filter_share_its_verdicts_and_get_their_own_fields() {
        let (taps, keys) = taps_for(
            "SELECT n FROM t WHERE n % 2 = 0; SELECT t.x FROM t[1s], u[1s] WHERE t.n % 2 = 0",
        );
        feed(&taps, &[1, 0, 2, 3], 0);
        assert_eq!(read_from(&taps, keys[0], 0).unwrap(), r#"3 less 2: +2 {"n":2}"#);
        assert_eq!(read_from(&taps, keys[1], 0).unwrap(), r#"3 less 1: +1 pulse +1 {"n":2,"x":1}"#);
        assert_eq!(read_from(&taps, keys[0], 2).unwrap(), "1 less 1:");
        assert_eq!((taps.counts().filtered, taps.counts().shared), (3, 4));
    }

    #[test]
    fn it_never_answers_across_a_gap_or_for_what_it_has_let_go() {
        let (taps, keys) = taps_for("SELECT n FROM t");
        let covers = |after| read_from(&taps, keys[0], after).is_some();
        feed(&taps, &[1, 2], 0);
        feed(&taps, &[4], 0);
        feed(&taps, &[5], 1);
        assert_eq!([0, 2, 3, 4, 5].map(covers), [false, false, true, true, false]);
        assert_eq!(read_from(&taps, keys[0] + 1, 3), None);
        feed(&taps, &[6], KEEP_MS);
        assert_eq!([3, 4].map(covers), [false, true]);
        taps.forget(CLAIM.slot);
        assert!(!covers(4));
    }
}
