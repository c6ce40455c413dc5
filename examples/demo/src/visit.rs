//! One visit: a page with a counter, a view event, a bid request, and the notices of its bid.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use hyper::header::COOKIE;
use hyper::{Request, StatusCode};
use serde_json::{Value, json};

use crate::http::Client;

const USER_COOKIE: &str = "roost_uid";
/// OpenRTB's loss reason "Lost to Higher Bid".
pub const LOSS_OUTBID: &str = "102";
pub const SHARDS: usize = 16;
const PAGES: [&str; 5] = ["shoes", "boots", "socks", "sale", "cart"];
/// No campaign has the last size, so some requests get no bid.
const SIZES: [(u32, u32); 5] = [(300, 250), (300, 250), (300, 250), (728, 90), (88, 31)];
const FLOORS: [f64; 4] = [0.1, 0.5, 1.0, 2.5];
const WIN_SHARE: f64 = 0.3;
const CLICK_SHARE: f64 = 0.1;

/// What the traffic reports to its caller as it runs.
pub enum Observation {
    /// The counter was not above the last count that its user saw.
    StaleCount,
    BidReply {
        latency: Duration,
        has_bid: bool,
    },
    NoticeAcknowledged,
    VisitEnded(Result<()>),
}

/// A share of the users, who visit one at a time, so that one user's visits never overlap.
pub struct Shard<'o> {
    number: usize,
    users: usize,
    router: Client,
    admin: Client,
    observe: &'o dyn Fn(Observation),
    counts: HashMap<usize, u64>,
    random: Rng,
}

impl<'o> Shard<'o> {
    pub fn new(
        number: usize,
        all_users: usize,
        router: Client,
        admin: Client,
        observe: &'o dyn Fn(Observation),
    ) -> Self {
        let (users, random) = (all_users.div_ceil(SHARDS), Rng::with_seed(number as u64));
        Self { number, users, router, admin, observe, counts: HashMap::new(), random }
    }

    pub async fn visit(&mut self) -> Result<()> {
        // Some users come far more often than others.
        let index = (self.random.f64().powi(3) * self.users as f64) as usize * SHARDS + self.number;
        let user = format!("00000000-0000-4000-8000-{index:012}");
        self.count(&user, index).await?;
        let (page, seconds) = (self.pick(&PAGES), self.random.u8(1..60));
        let view = json!({ "user": user, "page": page, "seconds": seconds });
        self.admin.call("POST", "/v1/events/views", view.to_string()).await?;
        self.auction(&user).await
    }

    async fn count(&mut self, user: &str, index: usize) -> Result<()> {
        let head = Request::post("/_roost/count").header(COOKIE, format!("{USER_COOKIE}={user}"));
        let reply = self.router.send(head, String::new()).await?;
        let reply: Value = serde_json::from_slice(reply.body())?;
        let count = reply["count"].as_u64().context("the counter gave no count")?;
        if self.counts.insert(index, count).is_some_and(|last| count <= last) {
            (self.observe)(Observation::StaleCount);
        }
        Ok(())
    }

    async fn auction(&mut self, user: &str) -> Result<()> {
        let ((w, h), floor) = (self.pick(&SIZES), self.pick(&FLOORS));
        let request = json!({
            "id": fastrand::u64(..).to_string(),
            "imp": [{ "id": "1", "banner": { "w": w, "h": h }, "bidfloor": floor }],
            "user": { "buyeruid": user },
        });
        let sent = Instant::now();
        let reply = self.router.send(Request::post("/openrtb2/bid"), request.to_string()).await?;
        let has_bid = reply.status() == StatusCode::OK;
        (self.observe)(Observation::BidReply { latency: sent.elapsed(), has_bid });
        if !has_bid {
            return Ok(());
        }
        let reply: Value = serde_json::from_slice(reply.body())?;
        let bid = &reply["seatbid"][0]["bid"][0];
        let fields: &[&str] = match self.random.f64() {
            draw if draw < WIN_SHARE * CLICK_SHARE => &["nurl", "burl", "adm"],
            draw if draw < WIN_SHARE => &["nurl", "burl"],
            _ => &["lurl"],
        };
        for path in fields.iter().filter_map(|field| notice_path(bid[field].as_str()?)) {
            let path = path.replace("${AUCTION_PRICE}", &floor.to_string());
            let path = path.replace("${AUCTION_LOSS}", LOSS_OUTBID).replace("&amp;", "&");
            self.router.send(Request::get(path), String::new()).await?;
            (self.observe)(Observation::NoticeAcknowledged);
        }
        Ok(())
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}

/// Finds a notice URL and drops its host, so that the notice always goes to the router.
fn notice_path(text: &str) -> Option<&str> {
    text[text.find("/openrtb2/")?..].split(['"', '\'']).next()
}
