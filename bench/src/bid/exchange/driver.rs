//! Runs auctions and sends their notices, then checks Roost's spend and caps against our own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use futures_util::stream::{self, StreamExt};
use tokio::sync::mpsc;

use super::api;
use super::auction::{self, AuctionResult, Win};
use super::caps::Caps;
use super::failover::{self, Failovers};
use super::ledger::Ledger;
use super::notices::Notifier;
use super::report::{Auctions, Report};
use crate::bid::load::{self, Decision};
use crate::bid::market::generator::{Generator, Identity};
use crate::bid::market::{Purpose, random_for};
use crate::bid::options::Options;
use crate::bid::report;
use crate::bid::requests::Body;
use crate::launch::Admin;

/// At most this many bids have notices under way at once. As many more may wait.
const MAX_OPEN_BIDS: usize = 100_000;

enum Decided {
    Won(Win, Instant),
    Lost { lurl: String },
}

/// Kills a node, and gives its address.
pub type Kill<'k> = Box<dyn FnOnce() -> String + 'k>;

pub async fn run_exchange(
    options: &Options,
    router: &str,
    admin: &str,
    kill: Option<Kill<'_>>,
) -> Result<Report> {
    let admin = &mut Admin::new(admin);
    let (spenders, began) = (Rc::new(api::spenders(admin).await?), SystemTime::now());
    let before = api::spend(admin, began).await?;
    let Options { seed, users, tmax, .. } = *options;
    // Users of an earlier run would be at their caps already.
    let user_prefix = format!("x{:08x}-", fastrand::u32(..));
    let exchange = Exchange {
        options,
        generator: Generator { seed, users, user_prefix, tmax },
        notifier: Notifier::connect(router, options).await?,
        failovers: Failovers::once_stable(admin).await?.into(),
        ledger: Ledger::new(spenders.clone()).into(),
        caps: Caps::new(spenders).into(),
        auctions: RefCell::default(),
    };
    let started = Instant::now();
    let end_run = |_: &_| exchange.failovers.borrow_mut().is_run_over = true;
    let run = async { exchange.run(router, kill).await.inspect(end_run) };
    let (load, ()) = tokio::try_join!(run, failover::watch(&exchange.failovers, admin))?;

    let after = api::spend(admin, began).await?;
    let Exchange { generator, notifier, failovers, ledger, caps, auctions, .. } = exchange;
    let failovers = failovers.into_inner();
    Ok(Report {
        seed,
        load,
        auctions: auctions.into_inner(),
        notices: notifier.counts.into_inner(),
        failovers: failovers.report(started),
        caps: caps.into_inner().report(&failovers.windows, |user| generator.user(user)),
        spend: ledger.into_inner().report(&before, &after, started),
        logs: None,
    })
}

struct Exchange<'o> {
    options: &'o Options,
    generator: Generator,
    notifier: Notifier,
    failovers: RefCell<Failovers>,
    ledger: RefCell<Ledger>,
    caps: RefCell<Caps>,
    auctions: RefCell<Auctions>,
}

impl Exchange<'_> {
    /// Sends the requests, and returns when the last notice is acknowledged or given up.
    async fn run(&self, router: &str, kill: Option<Kill<'_>>) -> Result<report::Report> {
        let (decided, mut open) = mpsc::channel(MAX_OPEN_BIDS);
        let open = stream::poll_fn(|context| open.poll_recv(context));
        let notify = open.for_each_concurrent(MAX_OPEN_BIDS, async |bid| match bid {
            Decided::Won(win, answered) => self.settle(win, answered).await,
            Decided::Lost { lurl } => self.notifier.notify_loss(&lurl).await,
        });
        tokio::join!(self.send_requests(router, kill, decided), notify).0
    }

    async fn send_requests(
        &self,
        router: &str,
        kill: Option<Kill<'_>>,
        decided: mpsc::Sender<Decided>,
    ) -> Result<report::Report> {
        let total = self.options.requests_in(self.options.duration);
        let (last, kill) = (Cell::new(total), RefCell::new(kill));
        let body_of = |number| {
            let mut failovers = self.failovers.borrow_mut();
            if let Some(kill) = kill.borrow_mut().take_if(|_| number >= total / 2) {
                failovers.begin_with_kill(Instant::now(), kill());
            }
            // However long the failover takes, the new owners are put to the test after it.
            if failovers.is_kill_pending() {
                last.set(total.max(number + total / 4 + 2));
            }
            Body::new(self.generator.request(number), self.options.gzip)
        };
        load::run(self.options, router, &|sent| sent < last.get(), &body_of, &mut |_, decision| {
            for bid in decision.into_iter().flat_map(|decision| self.auction(&decision)) {
                if decided.try_send(bid).is_err() {
                    self.notifier.give_up("too many notices are waiting");
                }
            }
        })
        .await
    }

    fn auction(&self, decision: &Decision) -> Vec<Decided> {
        let (traits, answered) = (self.generator.traits(decision.number), Instant::now());
        let random = &mut random_for(self.options.seed, Purpose::Auction, decision.number);
        let AuctionResult { bidders, wins, losses } = match decision.response {
            Some(response) => auction::run(traits, decision.request, response, random),
            None => Default::default(),
        };
        self.auctions.borrow_mut().count(traits, bidders.len(), wins.len());
        bidders.iter().for_each(|campaign| self.ledger.borrow_mut().record_bid(campaign));
        if let Identity::Known(user) = traits.identity {
            self.caps.borrow_mut().record_request(user, decision.sent..answered, &bidders);
        }
        let losses = losses.into_iter().map(|lurl| Decided::Lost { lurl });
        wins.into_iter().map(|win| Decided::Won(win, answered)).chain(losses).collect()
    }

    async fn settle(&self, win: Win, answered: Instant) {
        let book = |price| {
            if win.traits.is_test {
                return;
            }
            self.ledger.borrow_mut().book(&win.campaign, price, Instant::now());
            if let Identity::Known(user) = win.traits.identity {
                self.caps.borrow_mut().record_impression(
                    user,
                    &win.campaign,
                    answered..Instant::now(),
                );
            }
        };
        let is_budgeted = self.ledger.borrow().has_budget(&win.campaign);
        self.notifier.notify(&win, is_budgeted, book).await;
    }
}
