//! The holder's side of copies: it keeps a poll open with each other node, and does as told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use roost_model::Session;
use roost_model::copies::{HolderId, Notices, Poll};
use roost_store::{CopyLease, Position};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::lease::USABLE_SHARE;

const LOOK_FOR_OWNERS_EVERY: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Holding {
    /// A node that never reads another's plain or cache key polls nobody.
    wanted: SetOnce<()>,
    polls: AtomicU64,
    owners: Mutex<Owners>,
}

#[derive(Default)]
struct Owners {
    leases: BTreeMap<Session, Arc<CopyLease>>,
    has_stopped: bool,
}

impl Core {
    pub fn holder_id(&self) -> HolderId {
        HolderId(self.options.seed)
    }

    /// Call this for each command that is forwarded. A write drops our copy of its key, which spares
    /// the owner a recall if it is sent what this returns.
    pub(crate) fn prepare_to_forward(
        &self,
        key: &[u8],
        position: Position,
        is_write: bool,
    ) -> Option<u64> {
        position.lendable()?;
        if is_write {
            return self.store.drop_copy(key, position);
        }
        let _ = self.holding.wanted.set(());
        None
    }

    /// Runs for ever.
    pub async fn hold_copies(&self) {
        self.holding.wanted.wait().await;
        let mut runs = FuturesUnordered::new();
        loop {
            // The nodes of one process read each other's stores.
            let ours = Vec::from_iter(self.with_siblings().map(Self::session));
            let members =
                Vec::from_iter(self.membership.lock().table.members.iter().map(|it| it.session));
            for owner in members.into_iter().filter(|it| !ours.contains(it)) {
                let owners = &mut *self.holding.owners.lock();
                if !owners.has_stopped && !owners.leases.contains_key(&owner) {
                    runs.push(
                        self.poll_until_broken(
                            owner,
                            owners.leases.entry(owner).or_default().clone(),
                        ),
                    );
                }
            }
            tokio::select! {
                biased;
                Some(owner) = runs.next() => drop(self.holding.owners.lock().leases.remove(&owner)),
                () = sleep(LOOK_FOR_OWNERS_EVERY) => {}
            }
        }
    }

    /// A reply that is lost may have held recalls, so all that owner's copies go with it.
    async fn poll_until_broken(&self, owner: Session, lease: Arc<CopyLease>) -> Session {
        let mut poll = self.first_poll(owner);
        while !lease.has_ended() {
            let sent_at = self.clock.elapsed();
            poll.has_room = self.store.has_room_for_copies();
            match timeout(self.lease_time(), self.options.peers.poll(poll)).await {
                Ok(Ok(notices)) => self.follow_notices(notices, &lease, poll.number, sent_at),
                _ => lease.end(),
            }
            poll.number = self.next_poll_number();
        }
        sleep(RETRY_AFTER).await;
        owner
    }

    fn follow_notices(
        &self,
        notices: Notices,
        lease: &Arc<CopyLease>,
        poll: u64,
        sent_at: Duration,
    ) {
        let (store, now_ms) = (&self.store, self.clock.wall_ms());
        for key in &notices.recalls {
            store.drop_copy(key, store.locate(key));
        }
        notices.copies.iter().for_each(|copy| store.keep_copy(copy, lease, poll, now_ms));
        let until = sent_at + Duration::from_micros(notices.valid_for_us).mul_f64(USABLE_SHARE);
        lease.extend_to(until.as_micros() as u64);
    }

    fn next_poll_number(&self) -> u64 {
        self.holding.polls.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn first_poll(&self, owner: Session) -> Poll {
        let number = self.next_poll_number();
        Poll {
            holder: self.holder_id(),
            owner,
            number,
            first: number,
            has_room: false,
            is_last: false,
        }
    }

    /// Gives all copies up for good and says so, so that no write waits for this node to lapse.
    pub(crate) async fn return_copies(&self) {
        let leases = {
            let mut owners = self.holding.owners.lock();
            owners.has_stopped = true;
            std::mem::take(&mut owners.leases)
        };
        leases.values().for_each(|lease| lease.end());
        let last = |&owner| Poll { is_last: true, ..self.first_poll(owner) };
        let telling = join_all(leases.keys().map(last).map(|poll| self.options.peers.poll(poll)));
        let _ = timeout(self.lease_time() / 2, telling).await;
    }
}
