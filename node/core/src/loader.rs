//! Brings users in from the backend: whole slots in the background, single users on demand.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use roost_backend::{Backend, Result};
use roost_failure::{Failure, LogLimiter};
use roost_model::{Address, Area, Claim, Entry, Place, Span, StateKey};
use roost_store::DroppedSlot;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::Core;

/// A user's load waits in the backend behind one such page, and the store's lock is held for one.
pub(crate) const PAGE_ENTRIES: usize = 96;
const RETRY_AFTER: Duration = Duration::from_millis(50);
const MAX_SLOW_LOADS: usize = 64;

type OnUserLoaded = Box<dyn Fn(Place, &[Vec<u8>]) + Send + Sync>;

pub(crate) struct Loads {
    on_user_loaded: OnceLock<OnUserLoaded>,
    pub backend: Arc<dyn Backend>,
    /// A user always takes the same turn. That caps the loads in flight, and makes concurrent
    /// askers share one.
    turns: Box<[tokio::sync::Mutex<()>]>,
    /// Users who took longer to load than their askers would wait.
    slow: Mutex<BTreeSet<Place>>,
    slow_added: Notify,
    pub slot_opened: Notify,
    pub slot_announced: Notify,
    /// The upkeep frees these slots, as that takes too long for a thread that holds a lock.
    pub dropped: Mutex<Vec<DroppedSlot>>,
}

impl Loads {
    pub fn new(backend: Arc<dyn Backend>, max_in_flight: usize) -> Self {
        let turns = (0..max_in_flight.max(1)).map(|_| tokio::sync::Mutex::new(())).collect();
        let (slow, slow_added, slot_opened, slot_announced, dropped) = Default::default();
        Self {
            on_user_loaded: OnceLock::new(),
            backend,
            turns,
            slow,
            slow_added,
            slot_opened,
            slot_announced,
            dropped,
        }
    }

    fn note_slow(&self, place: Place) {
        let mut slow = self.slow.lock();
        if slow.len() < MAX_SLOW_LOADS && slow.insert(place) {
            self.slow_added.notify_one();
        }
    }

    fn turn(&self, place: Place) -> &tokio::sync::Mutex<()> {
        &self.turns[place.tag as usize % self.turns.len()]
    }
}

/// Ends a user's load in the store, also when the asker goes away.
struct UserLoad<'a> {
    core: &'a Core,
    claim: Claim,
    tag: u32,
    is_complete: bool,
}

impl Drop for UserLoad<'_> {
    fn drop(&mut self) {
        self.core.store.end_user_load(self.claim, self.tag, self.is_complete);
    }
}

impl Core {
    /// Loads a user by `deadline`. One who takes longer is finished in the background.
    pub(crate) async fn load_by(&self, deadline: Instant, place: Place) -> Result<(), Failure> {
        let too_slow = || Failure::unavailable("the user could not be loaded in time");
        if Instant::now() >= deadline {
            return Err(too_slow());
        }
        let loading = async {
            let _turn = self.loads.turn(place).lock().await;
            self.load_user(&*self.loads.backend, place).await
        };
        timeout_at(deadline, loading).await.map_err(|_| {
            self.loads.note_slow(place);
            too_slow()
        })?
    }

    /// Loads a user unless that means waiting for a turn, so that their next bid finds them here.
    pub async fn load_if_idle(&self, place: Place) {
        if let Ok(_turn) = self.loads.turn(place).try_lock() {
            let _ = self.load_user(&*self.loads.backend, place).await;
        }
    }

    /// Runs for ever. Without it, a user of very many keys would be started anew by every request.
    pub(crate) async fn finish_slow_loads(&self) {
        let backend = self.backend.lane();
        loop {
            let Some(place) = self.loads.slow.lock().pop_first() else {
                self.loads.slow_added.notified().await;
                continue;
            };
            // A slot that is warming loads all its users anyway. After a failure, they ask again.
            if !self.slots.lock(place.slot).is_warming {
                let _ = self.load_user(&*backend, place).await;
            }
        }
    }

    async fn load_user(&self, backend: &dyn Backend, place: Place) -> Result<(), Failure> {
        let claim = self.slots.open_claim(place.slot).ok_or_else(|| self.not_serving())?;
        if !self.store.begin_user_load(claim, place.tag) {
            return Ok(());
        }
        let mut load = UserLoad { core: self, claim, tag: place.tag, is_complete: false };
        let mut states = Vec::new();
        let merge = |entries: &[Entry]| {
            self.store.load_user(claim, place.tag, entries);
            let keys = entries.iter().map(|entry| entry.address().key());
            states.extend(keys.filter(|key| StateKey::parse(key).is_some()).map(Vec::from));
        };
        scan(backend, Span::User(place), merge)
            .await
            .map_err(|error| Failure::unavailable(format!("cannot load the user: {error}")))?;
        if let Some(refresh) = self.loads.on_user_loaded.get().filter(|_| !states.is_empty()) {
            refresh(place, &states);
        }
        load.is_complete = true;
        Ok(())
    }

    /// `refresh` gets a user's state keys, once they are in memory and before the user is resident.
    pub fn on_user_loaded(&self, refresh: OnUserLoaded) {
        let _ = self.loads.on_user_loaded.set(refresh);
    }

    /// Loads each slot that is opened, for ever.
    pub async fn warm_slots(&self) {
        let backend = self.backend.lane();
        let mut log = LogLimiter::new("load a slot");
        loop {
            let cold = self.slots.claims_where(|state| state.is_open() && state.is_warming);
            if cold.is_empty() {
                self.report_now();
                self.loads.slot_opened.notified().await;
            }
            for claim in cold {
                let merge = |entries: &[Entry]| self.store.load_page(claim, entries);
                let loaded = scan(&*backend, Span::Area(Area::Slot(claim.slot)), merge).await;
                if log.note(loaded).is_none() {
                    sleep(RETRY_AFTER).await;
                    continue;
                }
                self.store.finish_warming(claim);
                let mut state = self.slots.lock(claim.slot);
                state.is_warming &= state.epoch != claim.epoch;
                self.slot_to_rebuild.notify_one();
            }
        }
    }
}

/// Reads the queue first and the master second, the way the data moves, so that no flush hides a key.
pub struct Pages {
    span: Span,
    next: Option<(Source, Option<Address>)>,
}

#[derive(Clone, Copy)]
enum Source {
    Queue,
    Master,
}

impl Pages {
    pub fn of(span: Span) -> Self {
        Self { span, next: Some((Source::Queue, None)) }
    }

    pub async fn next(&mut self, backend: &dyn Backend) -> Result<Option<Vec<Entry>>> {
        let Some((source, after)) = &self.next else { return Ok(None) };
        let page = match source {
            Source::Queue => backend.queue().scan(self.span, after.as_ref(), PAGE_ENTRIES).await?,
            Source::Master => {
                backend.master().scan(self.span, after.as_ref(), PAGE_ENTRIES).await?
            }
        };
        self.next = match (*source, page.next_after()) {
            (source, Some(last)) => Some((source, Some(last.clone()))),
            (Source::Queue, None) => Some((Source::Master, None)),
            (Source::Master, None) => None,
        };
        Ok(Some(page.entries))
    }
}

pub(crate) async fn scan(
    backend: &dyn Backend,
    span: Span,
    mut merge: impl FnMut(&[Entry]),
) -> Result<()> {
    let mut pages = Pages::of(span);
    while let Some(entries) = pages.next(backend).await? {
        merge(&entries);
    }
    Ok(())
}
