//! Win, loss, billing and click notices.

use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use roost_bidder::{Notice, NoticeError, NoticeKind, Outcome};
use roost_model::wire::Fate;
use roost_model::{Packed, UserId};
use roost_net::{Body, Failure, empty_response};

use super::Front;
use super::caps::change_holds;
use crate::tasks::Terms;

impl Front {
    /// The topic, the ledger and a cap each take a bid once, so a notice cut short may be sent again whole.
    pub(super) async fn notice(
        &self,
        kind: NoticeKind,
        query: &str,
    ) -> Result<Response<Body>, Failure> {
        let bidding = &self.bidding;
        let notice =
            bidding.bidder.notice(kind, query, self.core.clock.wall_ms()).map_err(|fault| {
                let (status, name) = match fault {
                    NoticeError::BadSignature => (StatusCode::FORBIDDEN, "forged"),
                    NoticeError::Expired => (StatusCode::GONE, "expired"),
                };
                bidding.notices.count(name);
                Failure::refused(status, fault.to_string())
            })?;
        bidding.bidder.receive(&notice);
        let campaigns = bidding.bidder.campaigns();
        let cap = campaigns.cap_feature(&notice.campaign);
        match (notice.outcome, notice.user.as_ref()) {
            (Some(Outcome::Won), Some(user)) if cap.is_some() => self.win(&notice, user).await?,
            (Some(Outcome::Lost), Some(user)) if cap.is_some() => {
                change_holds(&self.core, user, |holds| holds.lose(&notice.bid)).await?;
            }
            // The campaign may have had a cap when it bid, and get it back.
            (Some(Outcome::Billed), Some(user)) => self.bill(&notice, user, cap).await?,
            _ => self.book_after(self.publish(&notice).await, &notice).await?,
        }
        bidding.tell_holder(&notice, query).await;
        bidding.notices.count(match kind {
            NoticeKind::Win => "win",
            NoticeKind::Loss => "loss",
            NoticeKind::Bill => "bill",
            NoticeKind::Click => "click",
        });
        let mut reply = empty_response(StatusCode::NO_CONTENT);
        if let Some(target) = notice.redirect.and_then(|url| HeaderValue::try_from(url).ok()) {
            *reply.status_mut() = StatusCode::FOUND;
            reply.headers_mut().insert(header::LOCATION, target);
        }
        reply.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(reply)
    }

    async fn publish(&self, notice: &Notice) -> Result<(), Failure> {
        let Some((topic, event)) = &notice.event else { return Ok(()) };
        let events = vec![(self.core.layout().place(notice.key).slot, Packed::of([event]))];
        let terms = Terms { caused_ms: Some(notice.bid_at_ms), ..Terms::default() };
        match self.publisher.publish(topic.clone(), events, terms).await?.fates[..] {
            [Fate::Full] => Err(Failure::unavailable(Failure::full_log().message)),
            _ => Ok(()),
        }
    }

    /// The money is booked even if the event could not be published, as a pixel is not sent again.
    async fn book_after<T>(
        &self,
        published: Result<T, Failure>,
        notice: &Notice,
    ) -> Result<T, Failure> {
        if notice.booking.is_none() || published.as_ref().is_err_and(Failure::is_not_owner) {
            return published;
        }
        self.bidding.book(notice).await?;
        published.map_err(Failure::after_an_effect)
    }

    /// The place is taken before the ledger is asked, and a bill gives it up after that. So however
    /// the two meet, one of them removes the hold.
    async fn win(&self, notice: &Notice, user: &UserId) -> Result<(), Failure> {
        let (core, since) = (&self.core, self.core.since());
        let is_reopened = self.keep_place(notice, user).await;
        // The money is held even if the place could not be.
        let is_unbilled = self.bidding.book(notice).await;
        if is_reopened? && (is_unbilled == Ok(false) || self.is_erased(notice, user).await?) {
            change_holds(core, user, |holds| holds.remove(&notice.bid)).await?;
        }
        is_unbilled?;
        core.sync_everything(since).await
    }

    /// Says whether the bid's hold had to be made anew, now or for an earlier try of this notice.
    async fn keep_place(&self, notice: &Notice, user: &UserId) -> Result<bool, Failure> {
        let Notice { bid, campaign, expires_ms, .. } = notice;
        let before = change_holds(&self.core, user, |holds| holds.win(bid, *expires_ms)).await?;
        if before.has(bid) {
            return Ok(before.is_reopened(bid));
        }
        if self.is_erased(notice, user).await? {
            return Ok(false);
        }
        change_holds(&self.core, user, |holds| holds.reopen(bid, campaign, *expires_ms)).await?;
        Ok(true)
    }

    /// Whether the user was erased after the bid, which must then leave no trace in their keys.
    async fn is_erased(&self, notice: &Notice, user: &UserId) -> Result<bool, Failure> {
        let erased_ms = self.core.backend.topics().erased_at(std::slice::from_ref(user)).await?;
        Ok(erased_ms.into_iter().flatten().any(|erased_ms| notice.bid_at_ms <= erased_ms))
    }

    /// `cap` is the feature that caps the campaign.
    async fn bill(&self, notice: &Notice, user: &UserId, cap: Option<&str>) -> Result<(), Failure> {
        let (core, since) = (&self.core, self.core.since());
        let place = core.layout().place(user.hash());
        let feature = || {
            let value = cap.and_then(|name| self.feature(user, place, name, core.clock.wall_ms()));
            value.unwrap_or_default()
        };
        let publishing = async {
            core.operate(Some(place), |_| core.store.admit(place)).await?;
            let before = feature();
            self.publish(notice).await.map(|()| [before, feature()])
        };
        let counts = self.book_after(publishing.await, notice).await?;
        let now_ms = core.clock.wall_ms();
        let count = |holds: &mut _| self.bidding.bidder.count_bill(notice, holds, &counts, now_ms);
        match change_holds(core, user, count).await?.has(&notice.bid) {
            // Else a new owner would count the bid twice, by its hold and by its event.
            true => core.sync_everything(since).await,
            false => Ok(()),
        }
    }
}
