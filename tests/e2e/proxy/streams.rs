//! What lasts long or is large: WebSockets, server-sent events, and bodies beyond any buffer.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

const SWITCH: &str = "HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";

/// Roost reads no frames, so lines stand in for them. Each is stored, unconfirmed, and then echoed.
fn store_and_echo(exchange: &mut Exchange) {
    let (mut store, key) = (exchange.store(), exchange.key("last"));
    exchange.wire.send(SWITCH);
    while let Ok(line) = exchange.wire.line() {
        store.set_noreply(&key, &line);
        let _ = exchange.wire.try_send(format!("{line}\r\n"));
    }
    exchange.close();
}

/// `first` travels in one piece with the request.
fn upgrade(router: SocketAddr, user: &str, first: &str) -> (Wire, Message) {
    let mut wire = Wire::tcp(router);
    let head = format!(
        "GET /chat HTTP/1.1\r\nHost: a\r\nX-Id: {user}\r\nConnection: Upgrade\r\nUpgrade: WebSocket\r\n\r\n"
    );
    let reply = wire.send(head + first).head().unwrap();
    (wire, reply)
}

/// Asks for `path`, and reads the head of a successful reply.
fn start_download(router: SocketAddr, path: &str) -> Wire {
    let mut wire = Wire::tcp(router);
    wire.send(format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n")).head().unwrap().ok();
    wire
}

fn by_header() -> Options {
    Options::default().set("identity.header", "x-id")
}

#[test]
fn a_websocket_closes_when_its_user_moves_and_the_next_reaches_the_new_owner() {
    let (_app, up) = behind_roost(by_header(), store_and_echo);
    let (mover, stayer) = (up.user_on("node-1"), up.user_on("node-2"));
    let (mut moving, reply) = upgrade(up.router(), &mover, "early\r\n");
    assert_eq!(reply.expect(101).header("upgrade"), Some("websocket"));
    assert_eq!(moving.line().unwrap(), "early");
    let (mut staying, _) = upgrade(up.router(), &stayer, "");

    up.run(&["drain", "node-1"]).success();
    assert_eq!(moving.rest(), b"");
    assert_eq!(up.user(&mover)["keys"][format!("{{{mover}}}:last")], "early");
    assert_eq!(staying.send("still\r\n").line().unwrap(), "still");
    assert_eq!(upgrade(up.router(), &mover, "").1.header("x-roost-node"), Some("node-2"));
}

#[test]
fn a_message_whose_write_is_not_in_the_queue_never_reaches_the_client() {
    let app = App::start(store_and_echo);
    let cluster =
        Cluster::start(&["a"], by_header().set("app", &app.address).set("timeouts.gate", "2s"));
    let (mut socket, _) = upgrade(cluster.router(), "ann", "safe\r\n");
    assert_eq!(socket.line().unwrap(), "safe");
    cluster.redis.process().pause();
    assert_eq!(socket.send("unsafe\r\n").rest(), b"");
}

#[test]
fn a_silent_websocket_ends_and_a_switch_that_nobody_asked_for_is_refused() {
    let (_app, up) = behind_roost(by_header().set("timeouts.stream", "300ms"), store_and_echo);
    let (mut socket, reply) = upgrade(up.router(), "ann", "");
    assert_eq!((reply.status(), socket.rest()), (101, vec![]));
    up.browser().get("/").failed(502, "unknown");
}

#[test]
fn events_may_pause_for_longer_than_a_download() {
    let goes_on = Latch::default();
    let (_app, up) = behind_roost(Options::default().set("timeouts.body", "1s"), move |exchange| {
        let kind = &exchange.request.target()[1..];
        let head =
            format!("HTTP/1.1 200 X\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n\r\n");
        exchange.wire.send(head).send_chunk("data: 1\n\n");
        goes_on.wait();
        let _ = exchange.wire.try_send("9\r\ndata: 2\n\n\r\n");
    });
    let paths = ["/text/event-stream;charset=utf-8", "/text/plain"];
    let [mut events, mut download] = paths.map(|path| {
        let mut wire = start_download(up.router(), path);
        assert_eq!(wire.chunk().unwrap(), b"data: 1\n\n");
        wire
    });
    assert_eq!(download.rest(), b"", "the later of the two has timed out");
    goes_on.open();
    assert_eq!(events.chunk().unwrap(), b"data: 2\n\n");
}

#[test]
fn a_stop_ends_streams_that_the_app_keeps_open() {
    let hangs_up = Latch::default();
    let app = App::start(move |exchange| {
        let events = "HTTP/1.1 200 X\r\nContent-Type: text/event-stream\r\n\r\n";
        exchange.wire.send(if exchange.request.target() == "/chat" { SWITCH } else { events });
        hangs_up.wait();
    });
    let options = by_header().set("app", &app.address).set("timeouts.body", "1h");
    let mut cluster = Cluster::start(&["a"], options);
    let mut router = cluster.spawn_role("router");
    let mut events = start_download(router.address("/router"), "/events");
    assert!(router.terminate().success());
    assert_eq!(events.chunk().unwrap(), b"", "a router ends them in good order");

    let mut events = start_download(cluster.router(), "/events");
    let (mut socket, _) = upgrade(cluster.router(), "ann", "");
    let mut node = cluster.take_node("a");
    node.signal(Signal::TERM);
    assert_eq!((events.chunk().unwrap(), socket.rest()), (vec![], vec![]), "and so does a node");
    assert!(node.wait().success());
    assert!(!node.stderr().contains("lost data"), "{}", node.stderr());
    hangs_up.open();
}

fn peak_memory_mib(up: &Up) -> usize {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", up.process.pid().as_raw_pid())).unwrap();
    let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<usize>().unwrap() >> 10
}

#[test]
fn large_bodies_pass_in_little_memory() {
    const MIB: usize = 400;
    let send = |wire: &mut Wire, first_line: &str| {
        wire.send(format!("{first_line}\r\nHost: a\r\nContent-Length: {}\r\n\r\n", MIB << 20));
        let piece = vec![7; 1 << 20];
        (0..MIB).for_each(|_| _ = wire.send(&piece));
    };
    let take =
        |wire: &mut Wire| (0..MIB).for_each(|_| assert_eq!(wire.bytes(1 << 20).unwrap()[999], 7));
    // A cap turns huge pages off, which would blur the figure.
    let (_app, up) = behind_roost(Options::default().set("memory", "4GiB"), move |exchange| {
        take(exchange.wire);
        send(exchange.wire, "HTTP/1.1 200 X");
    });
    let (before, mut wire) = (peak_memory_mib(&up), Wire::tcp(up.router()));
    send(&mut wire, "PUT / HTTP/1.1");
    wire.head().unwrap().ok();
    take(&mut wire);
    assert!(peak_memory_mib(&up) < before + 40, "{before} MiB became {}", peak_memory_mib(&up));
}

#[test]
fn a_body_that_only_trickles_and_half_a_store_command_time_out() {
    let (_app, up) = behind_roost(Options::default().set("timeouts.body", "1s"), echo);
    let stream = TcpStream::connect(up.router()).unwrap();
    let mut wire = Wire::from(stream.try_clone().unwrap());
    wire.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 60000\r\n\r\n");
    stream.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    wait_until("it is answered", || wire.try_send("x").is_err() || stream.peek(&mut [0]).is_ok());
    wire.reply().failed(408, "refused");

    let mut idle = up.store("node-1");
    assert_eq!(Wire::unix(up.socket("node-1")).send("set a 0 0 9\r\nhalf").rest(), b"");
    assert_eq!(idle.get("a"), None);
}
