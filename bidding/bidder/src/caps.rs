//! A user's bids that take a place in a frequency cap, until the cap's feature counts them.
//!
//! They are one of the user's keys, so they move, fail over and are erased with the user.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

/// A user who has this many gets no further bid from a campaign with a cap.
const MAX_BIDS: usize = 1000;
/// Leaves room for the wins of bids that were given up.
const MAX_HOLDS: usize = 2 * MAX_BIDS;
/// An expiry in the past removes a key.
const LONG_AGO: u64 = 1;

/// Where a bid finds its user's holds. Neither call may wait.
pub trait HoldStore {
    /// Returns the revision and the stored bytes, or `None` if the holds cannot be changed now.
    fn read(&self) -> Option<(u64, Option<Vec<u8>>)>;

    /// Stores the holds. Returns false if they changed since `revision`, or cannot be changed now.
    fn replace(&self, revision: u64, holds: &CapHolds) -> bool;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CapHolds(Vec<Hold>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hold {
    bid: String,
    campaign: String,
    until: u64,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Open,
    Won,
    /// It has won after its hold was gone, which a bill may be the cause of.
    Reopened,
    /// A cap's task has not counted it yet. The counts of the campaign's own cap and of its
    /// advertiser's will then be at least these.
    Billed([f64; 2]),
}

/// Says, of a campaign whose impressions count against some cap, which of its own caps has that count.
pub(crate) type SharedCap<'a> = &'a dyn Fn(&str) -> Option<usize>;

/// Stored holds, which are decoded only if a campaign with a cap gets that far.
pub(crate) struct LazyHolds<'a> {
    stored: Option<&'a [u8]>,
    now_ms: u64,
    decoded: OnceCell<CapHolds>,
}

impl<'a> LazyHolds<'a> {
    pub fn new(stored: Option<&'a [u8]>, now_ms: u64) -> Self {
        Self { stored, now_ms, decoded: OnceCell::new() }
    }

    pub fn get(&self) -> &CapHolds {
        self.decoded.get_or_init(|| CapHolds::decode(self.stored, self.now_ms))
    }
}

impl CapHolds {
    /// Decodes the holds that have not expired. An app may have overwritten the key with anything.
    pub fn decode(stored: Option<&[u8]>, now_ms: u64) -> Self {
        let mut holds: Self =
            stored.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
        holds.0.retain(|hold| now_ms < hold.until);
        holds
    }

    /// The key's value, and when it expires.
    pub fn encode(&self) -> (Vec<u8>, u64) {
        let json = serde_json::to_vec(self).expect("plain data always encodes into a Vec");
        (json, self.0.iter().map(|hold| hold.until).max().unwrap_or(LONG_AGO))
    }

    pub fn has(&self, bid: &str) -> bool {
        self.0.iter().any(|hold| hold.bid == bid)
    }

    pub(crate) fn count_of(&self, campaign: &str) -> usize {
        self.0.iter().filter(|hold| hold.campaign == campaign).count()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_BIDS
    }

    /// What the feature's count may come to, with the holds of the campaigns that share it.
    pub(crate) fn max_count(&self, count: f64, shared: SharedCap<'_>) -> f64 {
        let unbilled =
            |hold: &&Hold| matches!(hold.state, State::Open | State::Won | State::Reopened);
        let open = self.0.iter().filter(unbilled).filter_map(|hold| shared(&hold.campaign)).count();
        self.min_count(count, shared) + open as f64
    }

    pub(crate) fn min_count(&self, count: f64, shared: SharedCap<'_>) -> f64 {
        self.0.iter().fold(count, |least, hold| match hold.state {
            State::Billed(counts) if let Some(cap) = shared(&hold.campaign) => {
                least.max(counts[cap])
            }
            _ => least,
        })
    }

    pub(crate) fn open(&mut self, bid: &str, campaign: &str, until: u64) {
        self.0.push(Hold { bid: bid.into(), campaign: campaign.into(), until, state: State::Open });
    }

    /// Takes the place of a bid that has won after it was lost or given up.
    pub fn reopen(&mut self, bid: &str, campaign: &str, until: u64) {
        if !self.has(bid) && self.0.len() < MAX_HOLDS {
            let (bid, campaign) = (bid.into(), campaign.into());
            self.0.push(Hold { bid, campaign, until, state: State::Reopened });
        }
        self.win(bid, until);
    }

    pub fn is_reopened(&self, bid: &str) -> bool {
        self.0.iter().any(|hold| hold.bid == bid && hold.state == State::Reopened)
    }

    pub fn win(&mut self, bid: &str, until: u64) {
        for hold in self.0.iter_mut().filter(|hold| hold.bid == bid && hold.state == State::Open) {
            (hold.state, hold.until) = (State::Won, until);
        }
    }

    /// Removes the hold of a bid that has lost, unless the bid has also won.
    pub fn lose(&mut self, bid: &str) {
        self.0.retain(|hold| hold.bid != bid || hold.state != State::Open);
    }

    pub fn remove(&mut self, bid: &str) {
        self.0.retain(|hold| hold.bid != bid);
    }

    /// Keeps a billed bid's hold for caps whose tasks lag behind the log, and will come to `counts`.
    pub(crate) fn await_counts(&mut self, bid: &str, counts: [f64; 2], until: u64) {
        let state = State::Billed(counts);
        let is_unbilled = |hold: &&mut Hold| !matches!(hold.state, State::Billed(_));
        for hold in self.0.iter_mut().filter(|hold| hold.bid == bid).filter(is_unbilled) {
            (hold.state, hold.until) = (state, until);
        }
    }
}
