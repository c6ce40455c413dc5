//! What a notice does to the money and the place in a cap that its bid holds.

use roost_jsflow::Value;
use roost_model::ledger::{Charge, Day, Spender, Unpriced};
use roost_openrtb::NoticeKind;

use super::{Bidder, millis};
use crate::budget::{Allowance, Reservation, Stage};
use crate::{CapHolds, Notice, NoticeError, Outcome};

impl Bidder {
    /// Verifies the query of a notice URL that any bidder with the same secret made.
    pub fn notice(
        &self,
        kind: NoticeKind,
        query: &str,
        now_ms: u64,
    ) -> Result<Notice, NoticeError> {
        let mut notice = Notice::verify(kind, query, &self.options.secret, now_ms)?;
        if kind == NoticeKind::Click {
            let campaigns = &self.active.load().campaigns;
            notice.redirect = campaigns.landing(&notice.campaign, &notice.creative).map(Into::into);
        }
        Ok(notice)
    }

    /// Call it as soon as a notice has come. If its bid was made here, a loss frees the money, and
    /// a win or a bill keeps it from a later loss.
    pub fn receive(&self, notice: &Notice) {
        self.with_allowances(notice, |allowance, outcome, reservation, cost, day| match outcome {
            Outcome::Lost => allowance.refund(reservation, cost, day),
            Outcome::Won | Outcome::Billed => allowance.keep(reservation, cost, day),
        });
    }

    /// Call it once the ledger has the notice's bookings, if it has any, by whichever node. The bid
    /// is then no longer in flight, if it was made here.
    pub fn settle(&self, notice: &Notice) {
        self.with_allowances(notice, |allowance, outcome, reservation, cost, day| {
            let stage = if outcome == Outcome::Lost { Stage::Open } else { Stage::Won };
            allowance.release(reservation, cost, day, stage);
        });
    }

    fn with_allowances(
        &self,
        notice: &Notice,
        change: impl Fn(&Allowance, Outcome, Reservation, u64, Day),
    ) {
        // An audit says nothing of how the auction ended.
        let is_audit =
            notice.bookings.iter().any(|it| it.charge == Charge::Unpriced(Unpriced::Audit));
        let Some((outcome, bid)) = notice.outcome.zip(notice.reserved.as_ref()) else { return };
        if is_audit || !notice.bid.starts_with(&self.instance) {
            return;
        }
        let active = self.active.load();
        let Some(rank) = active.campaigns.rank_of(&notice.campaign) else { return };
        for (allowance, reservation, day) in
            active.fundings[rank].reservations(bid.reservation, bid.days)
        {
            // The campaign may have another currency or advertiser by now.
            let is_same = match &allowance.id.spender {
                Spender::Campaign(_) => true,
                Spender::Advertiser(id) => bid.advertiser.as_ref() == Some(id),
            };
            if is_same && allowance.id.currency.as_str() == bid.currency {
                change(allowance, outcome, reservation, bid.cost, day);
            }
        }
    }

    /// Ends a billed bid's hold on its caps. The values are their [features](crate::Campaigns::cap_features)
    /// before and after the impression was published. If one has not counted it yet, the hold stands in.
    pub fn count_bill(
        &self,
        notice: &Notice,
        holds: &mut CapHolds,
        [before, after]: &[[Value; 2]; 2],
        now_ms: u64,
    ) {
        let campaigns = &self.active.load().campaigns;
        let caps = campaigns.named(&notice.campaign).map(|it| it.caps()).unwrap_or_default();
        let awaited = [0, 1].map(|at| {
            let cap = caps[at]?;
            let count = campaigns.count_in(&after[at], cap)?;
            let is_unkeyed =
                after[at].as_f64().is_some() || self.unkeyed_features.load().contains(&cap.feature);
            let shared = |other: &str| campaigns.shared_cap(cap, is_unkeyed, other);
            (count <= campaigns.count_in(&before[at], cap)?)
                .then(|| holds.min_count(count, &shared) + 1.0)
        });
        match awaited {
            [None, None] => holds.remove(&notice.bid),
            _ => {
                let until_ms = now_ms + millis(self.options.flight_time);
                holds.await_counts(&notice.bid, awaited.map(Option::unwrap_or_default), until_ms);
            }
        }
    }
}
