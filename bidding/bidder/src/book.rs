//! The campaigns that a cluster was given, and what the console asks of a node's bidder.

use roost_model::wire::Rpc;
use roost_model::{Stored, UserId, versioned};
use serde::{Deserialize, Serialize};

pub const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submitted {
    /// For messages.
    pub file: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Book {
    pub version: u64,
    /// It hides the nodes' own files.
    pub submitted: Option<Submitted>,
    /// Campaign ids, in order.
    pub paused: Vec<String>,
}

versioned!(Book, noun: "campaigns", name: "campaigns", field: "book");

impl Stored<'_> for Book {
    const WHAT: &'static str = "campaign book";
    const FORMAT: u8 = 1;
}

/// Each reply is JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BidderCall {
    /// Whether the text of the campaigns pauses this one. Null if it has no such campaign.
    IsPausedInText {
        campaign: String,
    },
    /// Answer once the stored book is in force, with [`InForce`].
    Refresh,
    List,
    Count,
    /// Another node has answered this notice of a bid that was made here.
    Settle {
        path: String,
        query: String,
    },
    Explain(Question),
    /// The reply is a warning for each of these features that a campaign reads.
    WarnOfLoss {
        features: Vec<String>,
    },
}

impl Rpc for BidderCall {
    const SERVICE: &'static str = "bidding";
}

impl Stored<'_> for BidderCall {
    const WHAT: &'static str = "call";
    const FORMAT: u8 = 1;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InForce {
    pub campaigns: usize,
    pub warnings: Vec<String>,
}

/// Asks why each campaign, or `only` one, would win or lose a bid request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    #[serde(with = "serde_bytes")]
    pub request: Vec<u8>,
    pub user: Option<UserId>,
    pub is_context_only: bool,
    pub only: Option<String>,
}
