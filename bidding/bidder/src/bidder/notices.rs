//! What a notice does to the money and the place in a cap that its bid holds.

use roost_jsflow::Value;
use roost_model::ledger::{Charge, Unpriced};
use roost_openrtb::NoticeKind;

use super::{Bidder, millis};
use crate::budget::{Allowance, Stage};
use crate::caps::count_in;
use crate::notice::Reserved;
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
        self.with_allowance(notice, |allowance, outcome, it| match outcome {
            Outcome::Lost => allowance.refund(it.reservation, it.cost, it.day),
            Outcome::Won | Outcome::Billed => allowance.keep(it.reservation, it.cost, it.day),
        });
    }

    /// Call it once the ledger has the notice's booking, if it has one, by whichever node. The bid
    /// is then no longer in flight, if it was made here.
    pub fn settle(&self, notice: &Notice) {
        self.with_allowance(notice, |allowance, outcome, it| {
            let stage = if outcome == Outcome::Lost { Stage::Open } else { Stage::Won };
            allowance.release(it.reservation, it.cost, it.day, stage);
        });
    }

    fn with_allowance(&self, notice: &Notice, change: impl FnOnce(&Allowance, Outcome, &Reserved)) {
        let Some((outcome, reserved)) = notice.outcome.zip(notice.reserved.as_ref()) else {
            return;
        };
        let active = self.active.load();
        let allowance = active
            .campaigns
            .rank_of(&notice.campaign)
            .and_then(|it| active.allowances[it].as_ref());
        // An audit says nothing of how the auction ended.
        let audit = Charge::Unpriced(Unpriced::Audit);
        if let Some(allowance) = allowance.filter(|it| it.currency.as_str() == reserved.currency)
            && notice.bid.starts_with(&self.instance)
            && notice.booking.as_ref().is_none_or(|booking| booking.charge != audit)
        {
            change(allowance, outcome, reserved);
        }
    }

    /// Ends a billed bid's hold on its cap. The two values are the cap's feature before and after
    /// the impression was published. If that has not counted it yet, the hold stands in for it.
    pub fn count_bill(
        &self,
        notice: &Notice,
        holds: &mut CapHolds,
        feature: &[Value; 2],
        now_ms: u64,
    ) {
        let campaigns = &self.active.load().campaigns;
        let counts = feature.each_ref().map(|value| count_in(value, &notice.campaign));
        match (campaigns.cap_feature(&notice.campaign), counts) {
            (Some(name), [Some(before), Some(after)]) if after <= before => {
                let is_unkeyed = feature[1].as_f64().is_some()
                    || self.unkeyed_features.load().iter().any(|it| it == name);
                let is_shared =
                    |other: &str| campaigns.shares_cap(&notice.campaign, is_unkeyed, other);
                let until_ms = now_ms + millis(self.options.flight_time);
                holds.await_count(&notice.bid, after, until_ms, is_shared);
            }
            _ => holds.remove(&notice.bid),
        }
    }
}
