//! Why a campaign does not bid.

macro_rules! reasons {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// Why a campaign does not bid. The order is that of the rules, so a later one came nearer.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason { $(#[doc = $meaning] $variant,)* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

reasons! {
    Paused "paused" "the campaign is paused",
    Flight "flight" "it is before the campaign's `start` or after its `end`",
    PrivateAuction "private_auction" "the auction is private, and the campaign has none of its deals",
    Deal "deal" "the campaign bids only on its deals, and none of them is offered",
    Format "format" "no creative has a kind and size that the impression takes",
    Unreadable "unreadable" "a floor, its currency, `pmp` or `qty` cannot be read, or the impression's id is over 1 KiB",
    Seat "seat" "`wseat` or `bseat` shuts the campaign's seat out",
    DealAdvertiser "wadomain" "the deal is for other advertisers",
    Currency "currency" "there is no rate to a currency that the request takes, or for its floor",
    BlockedCategory "bcat" "one of the campaign's categories is blocked",
    UnlistedCategory "acat" "the campaign's categories are not all allowed",
    BlockedAdvertiser "badv" "the advertiser's domain is blocked",
    BlockedApp "bapp" "the advertised app is blocked",
    Attribute "battr" "one of the creative's attributes is blocked",
    BannerType "btype" "the creative's banner type is blocked",
    Mimes "mimes" "the creative's MIME types are not supported",
    Api "api" "the creative needs an API that is not supported",
    Protocol "protocol" "the creative's protocol is not supported",
    Linearity "linearity" "the video's linearity is not the one asked for",
    Duration "duration" "the creative's duration is not allowed",
    Bitrate "bitrate" "none of the creative's bit rates is allowed",
    Language "language" "the creative's language is not allowed",
    Assets "assets" "the creative cannot fill the native request's assets",
    Insecure "secure" "the impression needs HTTPS, and the creative or its notice URLs use HTTP",
    When "when" "the campaign's `when` is not true",
    Cap "cap" "the user has reached the campaign's or its advertiser's frequency cap",
    Price "price" "the campaign's price did not come to a number above zero",
    Floor "floor" "the price is under the floor",
    Budget "budget" "this node has no allowance: the budget is spent, paced, or held by bids that are in flight or unbilled",
    Declined "declined" "the app was asked for a price, and gave none",
    Deadline "deadline" "the auction ran out of time",
}

pub(crate) fn require(is_met: bool, otherwise: Reason) -> Result<(), Reason> {
    if is_met { Ok(()) } else { Err(otherwise) }
}
