//! Renews the node's allowances, and books its wins and bills.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use roost_backend::Result;
use roost_bidder::Notice;
use roost_bidder::book::BidderCall;
use roost_client::{CallTimeouts, Target};
use roost_failure::{Failure, Kind, LogLimiter};
use roost_model::ledger::{Booking, Charge};
use roost_openrtb::NoticeKind;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::Bidding;

pub(crate) const MAX_WAITING_BOOKINGS: usize = 4096;
const BOOKINGS_PER_CALL: usize = 200;
/// Bids for a budget stop soon after the ledger does, so its notices seldom come to this many.
const MAX_OWED: usize = 65_536;
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// Drawing all allowances at once may take this long. What is left follows in the background.
const MAX_WAIT_FOR_ALL: Duration = Duration::from_secs(2);

/// A node that is not told keeps the money for the rest of the bid's flight, which is safe.
const TELL_HOLDER: CallTimeouts =
    CallTimeouts { hold: Duration::ZERO, reply: Duration::from_millis(500) };

pub(crate) struct WaitingBooking {
    /// The campaign's, and then its advertiser's.
    bookings: Vec<Booking>,
    kind: NoticeKind,
    has_budget: bool,
    /// Gets whether the campaign's was fresh.
    reply: Option<oneshot::Sender<bool>>,
}

impl WaitingBooking {
    /// If the ledger fails, the node keeps it to try again while it owes fewer than this.
    fn most_owed(&self) -> usize {
        match (self.has_budget, self.bookings.iter().any(|it| it.charge == Charge::Won)) {
            (true, _) => MAX_OWED,
            (false, true) => 0,
            (false, false) => MAX_OWED / 2,
        }
    }
}

impl Bidding {
    pub(crate) async fn keep_renewing(self: Arc<Self>) {
        let mut log = LogLimiter::new("renew the budgets' allowances");
        loop {
            sleep(LOOK_EVERY).await;
            log.note(self.renew().await);
        }
    }

    pub(crate) async fn renew_all(&self) {
        let _ =
            timeout(MAX_WAIT_FOR_ALL, async { while let Ok(true) = self.renew().await {} }).await;
    }

    /// Says whether more may be due.
    pub(crate) async fn renew(&self) -> Result<bool> {
        let (_turn, allowances) = (self.renewing.lock().await, self.bidder.allowances());
        // A draw would give back the money of those bids, once their flight time is over.
        if self.owes_bookings.load(Relaxed) {
            return Ok(false);
        }
        let Some(renewal) = allowances.due(self.now()) else { return Ok(false) };
        let ledger = self.ledger_backend.ledger();
        let grants = ledger.draw(renewal.holder(ledger.now_ms().await?), &renewal.draws).await?;
        let is_full = renewal.is_full();
        allowances.take(renewal, &grants);
        Ok(is_full)
    }

    /// Returns once the ledger has the notice's bookings, if it has any, and says whether they were
    /// fresh. A win is fresh until its bid is billed.
    pub async fn book(&self, notice: &Notice) -> Result<bool, Failure> {
        if notice.bookings.is_empty() {
            return Ok(false);
        }
        let (kind, has_budget) = (notice.kind, notice.holder().is_some());
        let (reply, replied) = oneshot::channel();
        // A full queue drops the reply with the booking.
        let waiting = WaitingBooking {
            bookings: notice.bookings.clone(),
            kind,
            has_budget,
            reply: Some(reply),
        };
        let _ = self.bookings.try_send(waiting);
        let Ok(Ok(is_fresh)) = timeout(self.node.settings().timeouts.gate, replied).await else {
            let message = "the backend has not booked the notice; send it again";
            return Err(Failure::unknown(Kind::Unavailable, message));
        };
        self.bidder.settle(notice);
        Ok(is_fresh)
    }

    /// After a move, the bid's money is set aside on a node other than its user's.
    pub async fn tell_holder(&self, notice: &Notice, query: &str) {
        let holder = notice.holder().filter(|_| notice.outcome.is_some());
        let Some(name) = holder.filter(|name| *name != self.node.name()) else { return };
        let table = self.cluster.table();
        if let Some(member) = table.members.iter().find(|member| member.name == name) {
            let call = BidderCall::Settle { path: notice.kind.path().into(), query: query.into() };
            let target = Target::Node(member.session);
            let _ = self.cluster.call(target, &call, TELL_HOLDER).await;
        }
    }

    pub(crate) async fn keep_booking(self: Arc<Self>, mut waiting: mpsc::Receiver<WaitingBooking>) {
        let (mut log, mut owed) = (LogLimiter::new("book spend"), VecDeque::new());
        loop {
            let mut some = Vec::new();
            if owed.is_empty() {
                if waiting.recv_many(&mut some, BOOKINGS_PER_CALL).await == 0 {
                    return;
                }
            } else {
                some.extend(std::iter::from_fn(|| waiting.try_recv().ok()).take(BOOKINGS_PER_CALL));
                some.extend(owed.drain(..owed.len().min(BOOKINGS_PER_CALL)));
            }
            let Some(fresh) = log.note(self.book_all(&some).await) else {
                // Exchanges seldom send a win twice, and a pixel never sends a bill twice.
                for failed in some {
                    if owed.len() < failed.most_owed() {
                        owed.push_back(WaitingBooking { reply: None, ..failed });
                    }
                }
                self.owes_bookings.store(!owed.is_empty(), Relaxed);
                sleep(LOOK_EVERY).await;
                continue;
            };
            self.owes_bookings.store(!owed.is_empty(), Relaxed);
            let mut rest = &fresh[..];
            for booked in some {
                let own = rest.split_off(..booked.bookings.len()).unwrap_or_default();
                let is_fresh = own.first() == Some(&true);
                // A loss notice that says "Bid Won" repeats the win notice.
                if is_fresh && booked.kind != NoticeKind::Loss {
                    self.outcomes.count(&booked.bookings[0]);
                }
                booked.reply.map(|reply| reply.send(is_fresh));
            }
        }
    }

    async fn book_all(&self, some: &[WaitingBooking]) -> Result<Vec<bool>> {
        let (ledger, own_ms) = (self.ledger_backend.ledger(), self.node.clock().wall_ms());
        let ledger_ms = ledger.now_ms().await?;
        // A notice has as long left by the ledger's clock as it has by ours.
        let bookings = some.iter().flat_map(|it| &it.bookings).map(|booking| Booking {
            expires_ms: ledger_ms + booking.expires_ms.saturating_sub(own_ms),
            ..booking.clone()
        });
        ledger.book(ledger_ms, &Vec::from_iter(bookings)).await
    }
}
