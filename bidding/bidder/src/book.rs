//! The campaigns and models that a cluster was given, and what the console asks of a node's bidder.

use std::collections::BTreeMap;
use std::sync::Arc;

use roost_model::wire::Rpc;
use roost_model::{Stored, UserId, versioned};
use serde::{Deserialize, Serialize};

pub const MAX_TEXT_BYTES: usize = 16 << 20;
pub const MAX_MODEL_BYTES: usize = 16 << 20;
/// Every node holds them all, and a change stores them all anew.
pub const MAX_ALL_MODELS_BYTES: usize = 32 << 20;
pub const MAX_MODELS: usize = 100;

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

/// They are apart from the book, so that a pause does not store them again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredModels {
    pub version: u64,
    pub by_name: BTreeMap<String, StoredModel>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredModel {
    pub text: Arc<str>,
    /// These repeat the text, so that a listing or a check need not parse it.
    pub inputs: Vec<String>,
    pub objective: String,
    pub trees: u64,
    pub put_ms: u64,
}

versioned!(StoredModels, noun: "models", name: "models", field: "models");

impl Stored<'_> for StoredModels {
    const WHAT: &'static str = "list of models";
}

/// Each reply is JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BidderCall {
    /// Whether the text of the campaigns pauses this one. Null if it has no such campaign.
    IsPausedInText {
        campaign: String,
    },
    /// Answer once the stored book and models are in force, with [`InForce`].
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
    /// The reply is each [`ModelCall`](crate::ModelCall) of the campaigns in force.
    ListModelCalls,
    /// The reply is [`Campaigns::local_days`](crate::Campaigns::local_days).
    ListLocalDays,
    /// The reply has the text of each key, or null, for as many of the first as fit in one reply.
    ReadKeys {
        keys: Vec<String>,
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
