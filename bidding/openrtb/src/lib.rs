//! What a router reads of OpenRTB: a bid request's user and privacy signals, and a notice's URL.

mod body;
mod envelope;
mod field;
mod notice;
mod outline;
mod privacy;

pub use body::{BadRequest, parse_object};
pub use envelope::{Envelope, IdentityOptions};
pub use field::Field;
pub use notice::{LOSS_MACRO, NoticeKind, notice_key, withdrawals};
pub use outline::Outline;
pub use privacy::{OptOut, opt_out_in_query};

pub const BID_PATH: &str = "/openrtb2/bid";

/// Says whether a request's `user`, `device` and `regs` allow the use of its coordinates.
pub fn permits_precise_location([user, device, regs]: [Field<'_>; 3]) -> bool {
    privacy::Parts::read(user, device, regs).is_some_and(|parts| parts.permits_precise_location())
}
