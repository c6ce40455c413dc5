//! Win, billing and click notices.

use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use roost_bidder::{NoticeError, NoticeKind};
use roost_model::Packed;
use roost_model::wire::Fate;
use roost_net::{Body, Failure, empty_response};

use super::Front;
use crate::tasks::Terms;

impl Front {
    /// Both the topic and the ledger take a bid once, so a notice cut short may be sent again whole.
    pub(super) async fn notice(
        &self,
        kind: NoticeKind,
        query: &str,
    ) -> Result<Response<Body>, Failure> {
        let bidding = &self.bidding;
        let mut notice =
            bidding.bidder.notice(kind, query, self.core.clock.wall_ms()).map_err(|fault| {
                let (status, name) = match fault {
                    NoticeError::BadSignature => (StatusCode::FORBIDDEN, "forged"),
                    NoticeError::Expired => (StatusCode::GONE, "expired"),
                };
                bidding.notices.count(name);
                Failure::refused(status, fault.to_string())
            })?;
        if let Some((topic, event)) = notice.event.take() {
            let slot = self.core.layout().place(notice.key).slot;
            let terms = Terms { caused_ms: Some(notice.bid_at_ms), ..Terms::default() };
            if self.publisher.publish(topic, vec![(slot, Packed::of([&event]))], terms).await?.fates
                == [Fate::Full]
            {
                return Err(Failure::unavailable(Failure::full_log().message));
            }
        }
        bidding.book(&notice).await?;
        bidding.notices.count(match kind {
            NoticeKind::Win => "win",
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
}
