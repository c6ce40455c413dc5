//! The public paths, which routers and nodes must read alike.

use roost_bidder::NoticeKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Count,
    Events(&'a str),
    Bid,
    Notice(NoticeKind),
    Sync,
    App,
}

impl<'a> Route<'a> {
    /// For metrics, by [`index`](Self::index).
    pub const NAMES: &'static [&'static str] = &["count", "events", "bid", "notice", "sync", "app"];

    pub fn index(self) -> usize {
        match self {
            Self::Count => 0,
            Self::Events(_) => 1,
            Self::Bid => 2,
            Self::Notice(_) => 3,
            Self::Sync => 4,
            Self::App => 5,
        }
    }

    pub fn of(path: &'a str) -> Self {
        match path {
            "/_roost/count" => Self::Count,
            "/openrtb2/bid" => Self::Bid,
            "/openrtb2/sync" => Self::Sync,
            _ => (path.strip_prefix("/_roost/events/").map(Self::Events))
                .or_else(|| NoticeKind::from_path(path).map(Self::Notice))
                .unwrap_or(Self::App),
        }
    }
}
