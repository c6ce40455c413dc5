//! Nodes whose clocks disagree, on one ledger. No process can be given a wall clock of its own.

use std::time::Duration;

use roost_bidder::{Audience, BidInput, Campaigns, CapHolds, HoldStore};
use roost_config::Settings;
use roost_core::{Core, CoreOptions, NoPeers};
use roost_embedded::open_in_memory;
use roost_http::ServingThreads;
use roost_model::ledger::{DAY_MS, day_of};
use roost_model::{Clock, Layout, SystemClock, UserHash};
use roost_openrtb::NoticeKind;
use roost_plugin::Plugin;
use serde_json::Value;

use super::*;

/// Its budget buys one bid.
const CAMPAIGN: &str = "[[campaign]]\nid = 'a'\nprice = 2.0\nadomain = 'shop.example'\n\
    daily_budget = 0.002\npacing = 'asap'\n\
    [[campaign.creative]]\nid = 'c'\nw = 1\nh = 1\nmarkup = '<p>'";
const REQUEST: &str = r#"{"id":"r","imp":[{"id":"i","banner":{"w":1,"h":1}}]}"#;

struct Stopped(u64);

impl Clock for Stopped {
    fn wall_ms(&self) -> u64 {
        self.0
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

struct NoUser;

impl HoldStore for NoUser {
    fn read(&self) -> Option<(u64, Option<Vec<u8>>)> {
        None
    }

    fn replace(&self, _: u64, _: &CapHolds) -> bool {
        false
    }
}

/// Draws, and then bids if it can.
async fn bid_on(backend: &Arc<dyn Backend>, wall_ms: u64) -> Option<(Arc<Bidding>, Value)> {
    let (name, address, siblings) = (wall_ms.to_string(), String::new(), Arc::default());
    let peers = Arc::new(NoPeers);
    let options = CoreOptions {
        name,
        address,
        seed: wall_ms,
        sabotage: None,
        siblings,
        peers,
        live: Default::default(),
    };
    let core =
        Core::new(backend.clone(), Arc::new(Stopped(wall_ms)), &Settings::default(), options);
    let threads = ServingThreads::start(1).unwrap();
    let cluster = ClusterClient::start(&**backend, None, &threads, &Handle::current());
    let node = Bidding::new(&NodeHandle::new(core).0, cluster, CampaignFile::default()).unwrap();
    node.bidder.set_campaigns(Campaigns::parse("c.toml", CAMPAIGN).unwrap().into(), &[]);
    node.renew().await.unwrap();
    let ask = BidInput {
        alias: None,
        json: REQUEST.as_bytes(),
        outline: None,
        audience: Audience::Anonymous(UserHash(0)),
        feature: &|_| None,
        key: &|_| None,
        log: None,
        holds: &NoUser,
        base_url: "",
        now: node.now(),
        is_late: &|| false,
    };
    let response: Value = serde_json::from_slice(&node.bidder.bid(ask).unwrap().ok()?).unwrap();
    Some((node, response["seatbid"][0]["bid"][0].clone()))
}

#[tokio::test]
async fn a_node_whose_clock_is_ahead_is_not_granted_the_others_money() {
    let noon_ms = u64::from(day_of(SystemClock.wall_ms())) * DAY_MS + DAY_MS / 2;
    for ahead_ms in [125_000, 3_600_000] {
        let backend = open_in_memory(&Layout::default());
        assert!(bid_on(&backend, noon_ms).await.is_some());
        assert!(bid_on(&backend, noon_ms + ahead_ms).await.is_none(), "{ahead_ms} ms ahead");
    }
}

#[tokio::test]
async fn a_win_on_a_node_whose_clock_is_behind_holds_for_its_notices_lifetime() {
    let (backend, behind_ms) =
        (open_in_memory(&Layout::default()), SystemClock.wall_ms() - 9 * DAY_MS);
    let (node, bid) = bid_on(&backend, behind_ms).await.unwrap();
    let (_, query) = bid["nurl"].as_str().unwrap().split_once('?').unwrap();
    node.book(&node.bidder.notice(NoticeKind::Win, query, behind_ms).unwrap()).await.unwrap();
    node.stop().await;
    let won_ms = backend.ledger().now_ms().await.unwrap();
    while backend.ledger().now_ms().await.unwrap() == won_ms {
        tokio::task::yield_now().await;
    }
    assert!(bid_on(&backend, behind_ms).await.is_none());
}

#[tokio::test]
async fn a_node_holds_no_auction_once_the_routers_time_is_up() {
    let backend = open_in_memory(&Layout::default());
    let (node, _) = bid_on(&backend, SystemClock.wall_ms()).await.unwrap();
    let request = hyper::Request::post("/").header("host", "a").header("x-roost-time-left", 0);
    let answer = node.bid(request.body(()).unwrap().into_parts().0, REQUEST.into()).await.unwrap();
    assert_eq!(answer.headers()[roost_client::headers::NO_BID], "deadline");
}
