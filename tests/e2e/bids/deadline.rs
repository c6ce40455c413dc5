//! Bids that cannot be answered in time.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_stalled_node_costs_deadlines_then_its_bids_are_shed_until_it_is_back() {
    let cluster = Cluster::start(&["a"], Options::default().set("cluster.lease", "60s"));
    put_campaigns(&cluster, &campaign("shoes", 2.0, "")).ok();
    let no_bid_reason = |tmax: u32| {
        let reply = cluster.browser().post("/openrtb2/bid", banner(json!({"tmax": tmax})));
        reply.expect(204).header("x-roost-no-bid").unwrap().to_owned()
    };
    assert!(bid_for(&cluster, "ann").is_some());
    // The network's allowance leaves no time at all.
    assert_eq!(no_bid_reason(5), "deadline");

    cluster.node("a").pause();
    wait_until("the node is behind", || {
        std::thread::scope(|scope| {
            let asking = Vec::from_iter((0..40).map(|_| scope.spawn(|| no_bid_reason(50))));
            asking.into_iter().any(|it| it.join().unwrap() == "overload")
        })
    });
    cluster.node("a").resume();
    assert!(bid_for(&cluster, "ann").is_some());
    let counts = &cluster.get_json("/v1/bids")["requests"];
    assert!(counts["deadline"].number() > 64 && counts["overload"].number() > 0, "{counts}");
    assert_eq!(counts["no_bid"], 0);
}

#[test]
fn a_dead_node_is_unavailable_only_to_a_bid_that_still_has_time() {
    let mut cluster = Cluster::start(&["a"], Options::default().set("cluster.lease", "60s"));
    let node_port = cluster.node("a").address("/nodes/0/listen").port();
    let (request, mut browser) = (banner(json!({"tmax": 2000})), cluster.browser());
    let mut no_bid_reason = || {
        let reply = browser.post("/openrtb2/bid", &request);
        reply.expect(204).header("x-roost-no-bid").unwrap().to_owned()
    };
    cluster.node("a").pause();
    std::thread::scope(|scope| {
        let asking = scope.spawn(&mut no_bid_reason);
        wait_until("the request is with the node", || unread_bytes(node_port) > request.len());
        let forwarded = Instant::now();
        cluster.router.pause();
        cluster.kill_node("a");
        wait_until("the deadline has passed", || forwarded.elapsed() > Duration::from_secs(2));
        cluster.router.resume();
        assert_eq!(asking.join().unwrap(), "deadline");
    });
    assert_eq!(no_bid_reason(), "unavailable");
}

/// One bid takes the whole cap and the whole budget, for longer than the test waits.
fn cluster_with_room_for_one_bid() -> Cluster {
    let options = Options::default().set("cluster.lease", "60s").set("bidder.flight_time", "1h");
    let cluster = Cluster::start(&["a"], options);
    let cap = "frequency_cap = { feature = 'impressions_24h', max = 1 }";
    put_campaigns(&cluster, &budgeted("shoes", 1, cap)).ok();
    wait_until("the node has its allowance", || {
        bid_in(auction(&cluster, &[], banner(json!({"test": 1})))).is_some()
    });
    cluster
}

fn assert_withdrawn(cluster: &Cluster) {
    wait_until("the bid is withdrawn", || {
        cluster.admin().get("/v1/bids").json()["notices"]["loss"] == 1
    });
    next_bid(cluster, "ann");
}

#[test]
fn a_bid_that_the_router_drops_as_late_frees_its_money_and_its_place() {
    let request = banner(json!({"tmax": 1000, "user": {"buyeruid": "ann"}}));
    // The second stall outlasts the second for which an answer counts toward a backlog.
    for stall in [Duration::ZERO, Duration::from_secs(2)] {
        let cluster = cluster_with_room_for_one_bid();
        cluster.node("a").pause();
        let late = cluster.browser().post("/openrtb2/bid", &request).expect(204);
        assert_eq!(late.header("x-roost-no-bid"), Some("deadline"));
        let dropped = Instant::now();
        wait_until("the node has stalled for so long", || dropped.elapsed() >= stall);
        cluster.node("a").resume();
        assert_withdrawn(&cluster);
    }
}

#[test]
fn a_bid_whose_exchange_has_hung_up_frees_its_money_and_its_place() {
    let cluster = cluster_with_room_for_one_bid();
    let body = banner(json!({"user": {"buyeruid": "ann"}}));
    let head = format!("POST /openrtb2/bid HTTP/1.1\r\nHost: a\r\nContent-Length: {}", body.len());
    let node_port = cluster.node("a").address("/nodes/0/listen").port();
    cluster.node("a").pause();
    let mut exchange = TcpStream::connect(cluster.router()).unwrap();
    write!(exchange, "{head}\r\n\r\n{body}").unwrap();
    wait_until("the request is with the node", || unread_bytes(node_port) > body.len());
    exchange.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(std::io::read_to_string(&exchange).unwrap().is_empty());
    cluster.node("a").resume();
    assert_withdrawn(&cluster);
}

/// The most that any connection to this local port has received and not read.
fn unread_bytes(port: u16) -> usize {
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let own = rows.filter(|row| row[1].ends_with(&format!(":{port:04X}")));
    own.map(|row| usize::from_str_radix(&row[4][9..], 16).unwrap()).max().unwrap_or(0)
}
