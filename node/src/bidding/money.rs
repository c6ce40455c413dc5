//! Renews the node's allowances, and books its billing notices.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use roost_backend::{Result, Trouble};
use roost_bidder::Notice;
use roost_model::ledger::Booking;
use roost_net::Failure;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::Bidding;

pub(super) const MAX_WAITING_BOOKINGS: usize = 4096;
const BOOKINGS_PER_CALL: usize = 200;
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// For drawing all allowances at once. What is left follows in the background.
const MAX_WAIT_FOR_ALL: Duration = Duration::from_secs(2);

/// The reply says whether it was new.
pub(super) type WaitingBooking = (Booking, oneshot::Sender<bool>);

impl Bidding {
    pub(super) async fn keep_renewing(self: Arc<Self>) {
        let mut trouble = Trouble::new("renew the budgets' allowances");
        loop {
            sleep(LOOK_EVERY).await;
            trouble.note(self.renew().await);
        }
    }

    pub(super) async fn renew_all(&self) {
        let _ =
            timeout(MAX_WAIT_FOR_ALL, async { while let Ok(true) = self.renew().await {} }).await;
    }

    /// Says whether more may be due.
    async fn renew(&self) -> Result<bool> {
        let (_turn, allowances) = (self.renewing.lock().await, self.bidder.allowances());
        let Some(renewal) = allowances.due(self.core.clock.wall_ms()) else { return Ok(false) };
        let grants = self.ledger_backend.ledger().draw(renewal.holder, &renewal.draws).await?;
        let is_full = renewal.is_full();
        allowances.take(renewal, &grants);
        Ok(is_full)
    }

    /// Returns once the ledger has the notice's spend, if it has any.
    pub async fn book(&self, notice: &Notice) -> std::result::Result<(), Failure> {
        let Some(booking) = notice.booking.clone() else { return Ok(()) };
        let (reply, replied) = oneshot::channel();
        // A full queue drops the reply with the booking.
        let _ = self.bookings.try_send((booking, reply));
        match timeout(self.core.settings.timeouts.gate, replied).await {
            Ok(Ok(true)) => self.bidder.settle(notice),
            Ok(Ok(false)) => {}
            _ => {
                let message = "the backend has not booked the spend; send the notice again";
                return Err(Failure::unknown(StatusCode::SERVICE_UNAVAILABLE, message));
            }
        }
        Ok(())
    }

    pub(super) async fn keep_booking(self: Arc<Self>, mut waiting: mpsc::Receiver<WaitingBooking>) {
        let (mut trouble, mut some) = (Trouble::new("book spend"), Vec::new());
        while waiting.recv_many(&mut some, BOOKINGS_PER_CALL).await > 0 {
            let (bookings, replies): (Vec<_>, Vec<_>) = some.drain(..).unzip();
            let booked =
                self.ledger_backend.ledger().book(self.core.clock.wall_ms(), &bookings).await;
            for (reply, is_new) in replies.into_iter().zip(trouble.note(booked).unwrap_or_default())
            {
                let _ = reply.send(is_new);
            }
        }
    }
}
