//! The public paths.

use roost_client::COUNT_PATH;
use roost_openrtb::{BID_PATH, NoticeKind};

/// The name of a topic follows this prefix.
pub(crate) const EVENTS_PREFIX: &str = "/_roost/events/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Count,
    Events,
    Bid,
    Notice,
    Sync,
    App,
}

impl Route {
    /// These label the metrics, in the order of the variants.
    pub const NAMES: &[&str] = &["count", "events", "bid", "notice", "sync", "app"];

    pub fn of(path: &str) -> Self {
        match path {
            COUNT_PATH => Self::Count,
            BID_PATH => Self::Bid,
            "/openrtb2/sync" => Self::Sync,
            _ if path.starts_with(EVENTS_PREFIX) => Self::Events,
            _ if NoticeKind::from_path(path).is_some() => Self::Notice,
            _ => Self::App,
        }
    }
}
