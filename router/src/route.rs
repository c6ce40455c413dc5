//! The public paths.

use roost_client::COUNT_PATH;
use roost_openrtb::{BID_PATH, NoticeKind};

/// The name of a topic follows it.
pub(crate) const EVENTS_PREFIX: &str = "/_roost/events/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Count,
    Events,
    Bid,
    Notice(NoticeKind),
    Sync,
    App,
}

impl Route {
    /// Labels the metrics, in the order of [`index`](Self::index).
    pub const NAMES: &[&str] = &["count", "events", "bid", "notice", "sync", "app"];

    pub fn index(self) -> usize {
        match self {
            Self::Count => 0,
            Self::Events => 1,
            Self::Bid => 2,
            Self::Notice(_) => 3,
            Self::Sync => 4,
            Self::App => 5,
        }
    }

    pub fn of(path: &str) -> Self {
        match path {
            COUNT_PATH => Self::Count,
            BID_PATH => Self::Bid,
            "/openrtb2/sync" => Self::Sync,
            _ if path.starts_with(EVENTS_PREFIX) => Self::Events,
            _ => NoticeKind::from_path(path).map_or(Self::App, Self::Notice),
        }
    }
}
