//! Win, loss, billing and click notices.

use hyper::StatusCode;
use hyper::header::{self, HeaderValue};
use roost_bidder::{Notice, NoticeError, Outcome};
use roost_client::log_is_full;
use roost_failure::{Failure, Kind};
use roost_http::{HttpResult, empty_response};
use roost_model::wire::AppendResult;
use roost_model::{Packed, UserId};
use roost_openrtb::NoticeKind;
use roost_plugin::PublishOptions;

use crate::Bidding;
use crate::auction_log::Entry;
use crate::caps::change_holds;

impl Bidding {
    /// The topic, the ledger and a cap each take a bid once, so a notice cut short may be sent again whole.
    pub(crate) async fn notice(&self, kind: NoticeKind, query: &str) -> HttpResult {
        let notice =
            self.bidder.notice(kind, query, self.node.clock().wall_ms()).map_err(|fault| {
                let (kind, name) = match fault {
                    NoticeError::BadSignature => (Kind::Forbidden, "forged"),
                    NoticeError::Expired => (Kind::Gone, "expired"),
                };
                self.notices.count(name);
                Failure::refused(kind, fault.to_string())
            })?;
        self.bidder.receive(&notice);
        let campaigns = self.bidder.campaigns();
        let caps = campaigns.cap_features(&notice.campaign);
        let has_cap = caps.iter().any(Option::is_some);
        match (notice.outcome, notice.user.as_ref()) {
            (Some(Outcome::Won), Some(user)) if has_cap => self.win(&notice, user).await?,
            (Some(Outcome::Lost), Some(user)) if has_cap => {
                change_holds(&self.node, user, |holds| holds.lose(&notice.bid)).await?;
            }
            // The campaign may have had a cap when it bid, and get it back.
            (Some(Outcome::Billed), Some(user)) => self.bill(&notice, user, caps).await?,
            _ => self.book_after(self.publish(&notice).await, &notice).await?,
        }
        self.tell_holder(&notice, query).await;
        if let Some(event) = notice.log_event {
            let slot = self.node.layout().place(notice.key).slot;
            self.log.add(Entry { slot, event, bid_at_ms: notice.bid_at_ms });
        }
        self.notices.count(match kind {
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
        let events = vec![(self.node.layout().place(notice.key).slot, Packed::of([event]))];
        let options =
            PublishOptions { caused_ms: Some(notice.bid_at_ms), ..PublishOptions::default() };
        match self.node.publish(topic.clone(), events, options).await?.outcomes[..] {
            [AppendResult::Full] => Err(Failure::unavailable(log_is_full().message)),
            _ => Ok(()),
        }
    }

    /// The money is booked even if the event could not be published, as a pixel is not sent again.
    async fn book_after<T>(&self, sent: Result<T, Failure>, notice: &Notice) -> Result<T, Failure> {
        if notice.bookings.is_empty() || sent.as_ref().is_err_and(Failure::is_misdirected) {
            return sent;
        }
        self.book(notice).await?;
        sent.map_err(Failure::after_an_effect)
    }

    /// The cap's hold is taken before the ledger is asked, and a bill gives it up after that. So
    /// however the two meet, one of them removes the hold.
    async fn win(&self, notice: &Notice, user: &UserId) -> Result<(), Failure> {
        let (node, since) = (&self.node, self.node.since());
        let is_reopened = self.keep_cap_hold(notice, user).await;
        // The money is held even if the cap's hold could not be.
        let is_unbilled = self.book(notice).await;
        if is_reopened? && (is_unbilled == Ok(false) || self.is_erased(notice, user).await?) {
            change_holds(node, user, |holds| holds.remove(&notice.bid)).await?;
        }
        is_unbilled?;
        node.sync(since, user).await
    }

    /// Says whether the bid's hold had to be made anew, now or for an earlier try of this notice.
    async fn keep_cap_hold(&self, notice: &Notice, user: &UserId) -> Result<bool, Failure> {
        let Notice { bid, campaign, expires_ms, .. } = notice;
        let before = change_holds(&self.node, user, |holds| holds.win(bid, *expires_ms)).await?;
        if before.has(bid) {
            return Ok(before.is_reopened(bid));
        }
        if self.is_erased(notice, user).await? {
            return Ok(false);
        }
        change_holds(&self.node, user, |holds| holds.reopen(bid, campaign, *expires_ms)).await?;
        Ok(true)
    }

    /// Whether the user was erased after the bid, which must then leave no trace in their keys.
    async fn is_erased(&self, notice: &Notice, user: &UserId) -> Result<bool, Failure> {
        let erased_ms = self.node.backend().topics().erased_at(std::slice::from_ref(user)).await?;
        Ok(erased_ms.into_iter().flatten().any(|erased_ms| notice.bid_at_ms <= erased_ms))
    }

    /// `caps` are the features that cap the campaign and its advertiser.
    async fn bill(
        &self,
        notice: &Notice,
        user: &UserId,
        caps: [Option<&str>; 2],
    ) -> Result<(), Failure> {
        let (node, since) = (&self.node, self.node.since());
        let place = node.layout().place(user.hash());
        let read = |name| self.feature((user, place), name, node.clock().wall_ms());
        let feature = || caps.map(|cap| cap.and_then(read).unwrap_or_default());
        let publishing = async {
            node.load_user(place).await?;
            let before = feature();
            self.publish(notice).await.map(|()| [before, feature()])
        };
        let counts = self.book_after(publishing.await, notice).await?;
        let now_ms = node.clock().wall_ms();
        let count = |holds: &mut _| self.bidder.count_bill(notice, holds, &counts, now_ms);
        match change_holds(node, user, count).await?.has(&notice.bid) {
            // Else a new owner would count the bid twice, by its hold and by its event.
            true => node.sync(since, user).await,
            false => Ok(()),
        }
    }
}
