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
mod money;
mod native;
mod notice;
mod now;
mod privacy;
mod reason;
mod request;
mod response;

pub use active::list_campaigns;
pub use bidder::{Audience, BidInput, Bidder, BidderOptions};
pub use budget::{Allowances, Renewal};
pub use campaigns::{CampaignError, Campaigns};
pub use caps::{CapHolds, HoldStore};
pub use notice::{Notice, NoticeError, Outcome};
pub use now::Now;
pub use reason::Reason;
