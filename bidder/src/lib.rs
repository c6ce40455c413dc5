//! Roost's OpenRTB bidder. It has no sockets, backend or clock: callers pass in what it needs.

mod auction;
mod bidder;
mod campaigns;
mod facts;
mod money;
mod notice;
mod request;
mod response;

pub use bidder::Bidder;
pub use campaigns::{CampaignError, Campaigns};
pub use notice::{Notice, NoticeError, NoticeKind, notice_key};
pub use request::{BadRequest, find_user, inflate};
