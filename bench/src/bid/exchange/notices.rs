//! Calls a bid's notice URLs as an exchange does: some late, some twice, some with no usable price.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use hyper::StatusCode;
use hyper::http::uri::PathAndQuery;
use serde::Serialize;
use tokio::time::sleep;

use super::auction::Win;
use super::ledger::Price;
use crate::bid::market::{percent, weighted};
use crate::bid::money::micros_text;
use crate::bid::options::Options;
use crate::bid::pool::Pool;
use crate::bid::validate::PRICE_MACRO;
use crate::launch::STEP_TIMEOUT;
use crate::stats::{CauseCounts, excerpt};

/// The pool is large, as a router holds the notices for a dead node's users and others must pass.
const CONNECTIONS: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

const BILLED_PERCENT: u32 = 95;
const CLICKED_PERCENT: u32 = 5;
const LATE_PERCENT: u32 = 10;
const REPEATED_AT_ONCE_PERCENT: u32 = 5;
const REPEATED_LATER_PERCENT: u32 = 10;

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    /// This and the next three count acknowledged notices, without their repeats.
    pub wins: u64,
    pub losses: u64,
    pub bills: u64,
    pub clicks: u64,
    /// This and the next three count bills.
    pub of_tests: u64,
    pub late: u64,
    pub repeated_at_once: u64,
    pub repeated_after_the_ack: u64,
    /// Notices that took more than one try.
    pub retried: u64,
    pub retry_causes: CauseCounts,
    pub given_up: u64,
    pub given_up_causes: CauseCounts,
}

pub struct Notifier {
    router: Pool,
    late: Duration,
    /// The exchange sends only wins, and leaves billing to the markup. Neither is tried twice.
    has_pixels: bool,
    pub counts: RefCell<Counts>,
}

impl Notifier {
    pub async fn connect(router: &str, options: &Options) -> Result<Self> {
        let timeout = if options.pixels { STEP_TIMEOUT } else { TIMEOUT };
        let router = Pool::connect(router, CONNECTIONS, timeout).await?;
        Ok(Self {
            router,
            late: options.late,
            has_pixels: options.pixels,
            counts: RefCell::default(),
        })
    }

    pub fn give_up(&self, cause: &str) {
        let mut counts = self.counts.borrow_mut();
        counts.given_up += 1;
        counts.given_up_causes.add(cause, 1);
    }

    pub async fn notify_loss(&self, lurl: &str) {
        if !self.has_pixels && self.deliver(lurl, StatusCode::NO_CONTENT).await {
            self.counts.borrow_mut().losses += 1;
        }
    }

    /// Sends a win's notices, and calls `book` when the billing notice is first acknowledged.
    pub async fn notify(&self, win: &Win, is_budgeted: bool, book: impl FnOnce(Price)) {
        let random = &mut Rng::with_seed(win.seed);
        let (price, text) = pick_price_text(win, is_budgeted, random);
        let nurl = win.nurl.replace(PRICE_MACRO, &text);
        // A pixel comes from the user's device, so it may overtake the exchange's notice.
        let delay = (self.has_pixels && percent(random, LATE_PERCENT))
            .then(|| self.late.mul_f64(random.f64()));
        let tell_of_win = async {
            if let Some(delay) = delay {
                sleep(delay).await;
            }
            if self.deliver(&nurl, StatusCode::NO_CONTENT).await {
                self.counts.borrow_mut().wins += 1;
            }
        };
        let show = self.show(win, &text, random, || book(price));
        if delay.is_some() {
            tokio::join!(tell_of_win, show);
        } else {
            tell_of_win.await;
            show.await;
        }
    }

    async fn show(&self, win: &Win, price_text: &str, random: &mut Rng, book: impl FnOnce()) {
        let burl = if self.has_pixels { win.pixel.as_ref() } else { Some(&win.burl) };
        let Some(burl) = burl.filter(|_| percent(random, BILLED_PERCENT)) else { return };
        let burl = burl.replace(PRICE_MACRO, price_text);
        self.bill(&burl, random, || {
            book();
            let mut counts = self.counts.borrow_mut();
            counts.bills += 1;
            counts.of_tests += u64::from(win.traits.is_test);
        })
        .await;
        if let Some(url) = win.click.as_ref().filter(|_| percent(random, CLICKED_PERCENT))
            && self.deliver(&url.replace(PRICE_MACRO, price_text), StatusCode::FOUND).await
        {
            self.counts.borrow_mut().clicks += 1;
        }
    }

    async fn bill(&self, url: &str, random: &mut Rng, book: impl FnOnce()) {
        let book = Cell::new(Some(book));
        let send = async || {
            if self.deliver(url, StatusCode::NO_CONTENT).await
                && let Some(book) = book.take()
            {
                book();
            }
        };
        if percent(random, LATE_PERCENT) {
            self.counts.borrow_mut().late += 1;
            sleep(self.late.mul_f64(random.f64())).await;
        }
        if percent(random, REPEATED_AT_ONCE_PERCENT) {
            self.counts.borrow_mut().repeated_at_once += 1;
            tokio::join!(send(), send());
        } else {
            send().await;
        }
        if percent(random, REPEATED_LATER_PERCENT) {
            self.counts.borrow_mut().repeated_after_the_ack += 1;
            sleep(self.late.mul_f64(random.f64())).await;
            send().await;
        }
    }

    /// Sends a notice to our router, whatever host it names. Returns whether it was acknowledged.
    async fn deliver(&self, url: &str, acknowledgement: StatusCode) -> bool {
        let path = url.find("/openrtb2/").map(|start| PathAndQuery::try_from(&url[start..]));
        let Some(Ok(path)) = path else {
            self.give_up("a notice URL has no valid /openrtb2/ path");
            return false;
        };
        let request = self.router.request(&format!("GET {path}"), "", &[]);
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let sent = self.router.send(Instant::now(), &request);
            let (cause, is_transient) = match sent.await.1 {
                Ok(reply) if reply.status == acknowledgement => return true,
                Ok(reply) => {
                    let cause = format!("{} {}", reply.status.as_u16(), excerpt(&reply.body));
                    (cause, reply.status.is_server_error())
                }
                Err(failure) => (failure.to_string(), true),
            };
            if !is_transient || self.has_pixels || started.elapsed() >= STEP_TIMEOUT {
                self.give_up(&cause);
                return false;
            }
            self.counts.borrow_mut().retried += u64::from(pause == FIRST_PAUSE);
            self.counts.borrow_mut().retry_causes.add(&cause, 1);
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// Picks the text that replaces the price macro, and says how Roost must book it.
fn pick_price_text(win: &Win, is_budgeted: bool, random: &mut Rng) -> (Price, String) {
    // An unpriced impression uses up budget and books no spend, so many would hide an overspend.
    let cleared_weight = if is_budgeted { 995 } else { 95 };
    let forms = [
        ((Price::Cleared(win.clearing), &*micros_text(win.clearing)), cleared_weight),
        ((Price::Unpriced("empty"), ""), 1),
        ((Price::Unpriced("audit"), "AUDIT"), 1),
        ((Price::Unpriced("macro"), PRICE_MACRO), 1),
        // No rounding of the bid comes to this much.
        ((Price::Unpriced("above_bid"), &*micros_text(2 * win.bid + 1)), 1),
        ((Price::Unpriced("unreadable"), "n0t-a-price"), 1),
    ];
    let (price, text) = weighted(random, &forms);
    (price, text.into())
}
