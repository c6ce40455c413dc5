//! One visit: a page with a counter, its event, an auction for its advert, and that one's notices.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use hyper::header::COOKIE;
use hyper::http::request::Builder;
use hyper::{Request, StatusCode};
use serde_json::{Value, json};

use super::{LANES, Shoppers};
use crate::bid::OUTBID;
use crate::http::{Client, Reply, USER_COOKIE, successful};
use crate::launch::admin::Admin;
use crate::report::{Causes, Waits};

const TIMEOUT: Duration = Duration::from_secs(20);
const PAGES: [&str; 5] = ["shoes", "boots", "socks", "sale", "cart"];
/// No campaign has the last.
const SIZES: [(u32, u32); 5] = [(300, 250), (300, 250), (300, 250), (728, 90), (88, 31)];
const FLOORS: [f64; 4] = [0.1, 0.5, 1.0, 2.5];
const WIN_SHARE: f64 = 0.3;
const CLICK_SHARE: f64 = 0.1;

#[derive(Default)]
pub struct Books {
    pub visits: u64,
    pub bids: u64,
    pub notices: u64,
    /// Counts that were not above the last one that their user saw.
    pub stale_counts: u64,
    pub failures: Causes,
    pub bid_waits: Waits,
}

/// Its users are its alone, so their visits never overlap.
pub(super) struct Lane {
    number: usize,
    users: usize,
    router: Client,
    admin: Admin,
    counts: HashMap<usize, u64>,
    random: fastrand::Rng,
}

impl Lane {
    pub fn new(shoppers: &Shoppers, number: usize) -> Self {
        Self {
            number,
            users: shoppers.users.div_ceil(LANES),
            router: Client::new(&shoppers.router),
            admin: shoppers.admin(),
            counts: HashMap::new(),
            random: fastrand::Rng::with_seed(number as u64),
        }
    }

    pub async fn visit(&mut self, books: &RefCell<Books>) {
        // Some users come far more often than others.
        let index = (self.random.f64().powi(3) * self.users as f64) as usize * LANES + self.number;
        let user = format!("00000000-0000-4000-8000-{index:012}");
        let visited = async {
            self.count(&user, index, books).await?;
            let (page, seconds) = (self.pick(&PAGES), self.random.u8(1..60));
            let view = json!({ "user": user, "page": page, "seconds": seconds });
            self.admin.post("/v1/events/views", view.to_string()).await?;
            self.auction(&user, books).await
        };
        let visited = visited.await;
        let mut books = books.borrow_mut();
        books.visits += 1;
        if let Err(error) = visited {
            books.failures.add(&format!("{error:#}"), 1);
        }
    }

    async fn count(
        &mut self,
        user: &str,
        index: usize,
        books: &RefCell<Books>,
    ) -> anyhow::Result<()> {
        let head = Request::post("/_roost/count").header(COOKIE, format!("{USER_COOKIE}={user}"));
        let reply: Value = serde_json::from_slice(self.send(head, Bytes::new()).await?.body())?;
        let count = reply["count"].as_u64().context("the counter gave no count")?;
        let is_stale = self.counts.insert(index, count).is_some_and(|last| count <= last);
        books.borrow_mut().stale_counts += u64::from(is_stale);
        Ok(())
    }

    async fn auction(&mut self, user: &str, books: &RefCell<Books>) -> anyhow::Result<()> {
        let ((w, h), floor) = (self.pick(&SIZES), self.pick(&FLOORS));
        let request = json!({
            "id": fastrand::u64(..).to_string(),
            "imp": [{ "id": "1", "banner": { "w": w, "h": h }, "bidfloor": floor }],
            "user": { "buyeruid": user },
        });
        let sent = Instant::now();
        let reply = self.send(Request::post("/openrtb2/bid"), request.to_string().into()).await?;
        books.borrow_mut().bid_waits.record(sent.elapsed(), 1);
        if reply.status() != StatusCode::OK {
            return Ok(());
        }
        books.borrow_mut().bids += 1;
        let reply: Value = serde_json::from_slice(reply.body())?;
        let bid = &reply["seatbid"][0]["bid"][0];
        let fields: &[&str] = match self.random.f64() {
            draw if draw < WIN_SHARE * CLICK_SHARE => &["nurl", "burl", "adm"],
            draw if draw < WIN_SHARE => &["nurl", "burl"],
            _ => &["lurl"],
        };
        for target in fields.iter().filter_map(|field| notice_in(bid[field].as_str()?)) {
            let target = target.replace("${AUCTION_PRICE}", &floor.to_string());
            let target = target.replace("${AUCTION_LOSS}", OUTBID).replace("&amp;", "&");
            let reply = self.router.send(Request::get(target), Bytes::new(), TIMEOUT).await;
            // A click is answered with the way to the shop, which nobody follows.
            if !reply.as_ref().is_ok_and(|reply| reply.status().is_redirection()) {
                successful(reply)?;
            }
            books.borrow_mut().notices += 1;
        }
        Ok(())
    }

    async fn send(&mut self, head: Builder, body: Bytes) -> anyhow::Result<Reply> {
        Ok(successful(self.router.send(head, body, TIMEOUT).await)?)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}

/// Only its path and query, so that it goes to the router whatever host it names.
fn notice_in(text: &str) -> Option<&str> {
    text[text.find("/openrtb2/")?..].split(['"', '\'']).next()
}
