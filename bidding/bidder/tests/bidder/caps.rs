//! Bids in flight against a cap, where other requests and the store get in the way.

use std::cell::{Cell, RefCell};

use roost_bidder::{CapHolds, HoldStore};
use roost_model::ledger::Grant;

use super::*;

const CAP: &str = "frequency_cap = { feature = 'seen', max = 2 }";

type Interloper<'a> = &'a dyn Fn(&Holds<'a>);

#[derive(Default)]
pub struct Holds<'a> {
    stored: RefCell<(u64, Option<Vec<u8>>)>,
    is_frozen: bool,
    /// Runs once, between an auction and its write.
    meanwhile: Cell<Option<Interloper<'a>>>,
}

impl HoldStore for Holds<'_> {
    fn read(&self) -> Option<(u64, Option<Vec<u8>>)> {
        (!self.is_frozen).then(|| self.stored.borrow().clone())
    }

    fn replace(&self, revision: u64, holds: &CapHolds) -> bool {
        self.meanwhile.take().inspect(|run| run(self));
        let stored = &mut *self.stored.borrow_mut();
        let is_current = stored.0 == revision;
        if is_current {
            *stored = (revision + 1, Some(holds.encode().0));
        }
        is_current
    }
}

/// The campaign that bids, or the reason why none does.
fn winner(bidder: &Bidder, holds: &dyn HoldStore, now_ms: u64, extra: Value) -> String {
    let response = with_input(&request(extra), Some("ann"), &json!({}), |input| {
        answer(bidder, BidInput { holds, now: at(now_ms), ..input })
    });
    bids_in(&response).next().map_or(&response, |bid| &bid["cid"]).as_str().unwrap().into()
}

#[test]
fn a_bid_holds_its_place_for_its_flight_time_and_a_test_holds_none() {
    let (bidder, holds) = (bidder(&campaign("a", 2.0, CAP)), Holds::default());
    let steps = [
        (0, json!({"test": 1}), "a"),
        (0, json!({}), "a"),
        (0, with_imp(json!({"exp": 30})), "a"),
        (9_999, json!({}), "cap"),
        (10_000, json!({}), "a"),
        (19_999, json!({}), "cap"),
    ];
    for (after_ms, extra, expected) in steps {
        assert_eq!(winner(&bidder, &holds, NOW + after_ms, extra), expected, "at {after_ms}");
    }
}

#[test]
fn a_bid_that_loses_the_last_place_to_another_request_holds_no_money() {
    let capped = campaign("a", 2.0, &format!("{CAP}\ndaily_budget = 100"));
    let bidder = bidder(&(capped + &campaign("free", 1.0, "")));
    let renewal = bidder.allowances().due(at(NOW)).unwrap();
    bidder.allowances().take(renewal, &[Grant { more: 6_000_000, excess: 0, is_recalled: false }]);
    let next = |holds: &Holds| winner(&bidder, holds, NOW, json!({}));
    let other_request = |holds: &Holds| assert_eq!(next(holds), "a");
    let holds = Holds::default();
    assert_eq!(next(&holds), "a");
    holds.meanwhile.set(Some(&other_request));
    assert_eq!(next(&holds), "free");
    let other_user = Holds::default();
    assert_eq!([next(&other_user), next(&other_user)], ["a", "free"]);
}

#[test]
fn only_campaigns_without_a_cap_bid_while_the_holds_cannot_be_changed() {
    let bidder = bidder(&(campaign("a", 2.0, CAP) + &campaign("free", 1.0, "")));
    let frozen = Holds { is_frozen: true, ..Holds::default() };
    assert_eq!(winner(&bidder, &frozen, NOW, json!({})), "free");
}

#[test]
fn a_user_has_only_so_many_bids_in_flight() {
    let bidder = bidder(&campaign("a", 2.0, "frequency_cap = { feature = 'seen', max = 9999 }"));
    let mut full = CapHolds::default();
    (0..999).for_each(|bid| full.reopen(&bid.to_string(), "a", NOW + 1));
    let holds = Holds::default();
    holds.replace(0, &full);
    assert_eq!([(); 2].map(|()| winner(&bidder, &holds, NOW, json!({}))), ["a", "cap"]);
}
