//! Roost's OpenRTB bidder. It has no sockets, backend or clock: callers pass in what it needs.

mod active;
mod auction;
mod bidder;
pub mod book;
mod budget;
mod campaigns;
mod caps;
mod facts;
mod formula;
mod functions;
mod log;
mod models;
mod money;
mod native;
mod notice;
mod now;
mod pricing;
mod privacy;
mod reason;
mod request;
mod response;
mod zone;

pub use active::list_campaigns;
pub use bidder::{Audience, BidInput, Bidder, BidderOptions};
pub use budget::{Allowances, Renewal};
pub use campaigns::{CampaignError, Campaigns};
pub use caps::{CapHolds, HoldStore};
pub use models::{Model, ModelCall, Models};
pub use notice::{Notice, NoticeError, Outcome};
pub use now::Now;
pub use pricing::{Prices, Shortlist};
pub use reason::Reason;
