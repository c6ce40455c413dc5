//! What holds on both routes from a router to a node: the direct call, and the link.

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Mutex, mpsc};

use crate::support::*;

const CHUNKED: &str = "HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n";

fn on_both_routes(app: &App, options: Options, test: impl Fn(SocketAddr)) {
    let options = options.set("app", &app.address).set("identity.header", "x-id");
    let up = Up::start(options.clone());
    test(up.router());
    let cluster = Cluster::start(&["a"], options);
    test(cluster.router());
}

fn ask(router: SocketAddr, path: &str) -> Wire {
    let mut wire = Wire::tcp(router);
    wire.send(format!("GET {path} HTTP/1.1\r\nHost: a\r\nX-Id: ann\r\nTE: trailers\r\n\r\n"));
    wire
}

#[test]
fn the_pieces_that_are_ready_travel_together_and_none_waits_for_the_next() {
    let (go_on, goes_on) = mpsc::channel();
    let goes_on = Mutex::new(goes_on);
    let app = App::start(move |exchange| {
        let pieces = "1\r\na\r\n1\r\nb\r\n";
        if exchange.request.target() == "/complete" {
            exchange.wire.send(format!("{CHUNKED}\r\n{pieces}0\r\n\r\n"));
            return;
        }
        exchange.wire.send(format!("{CHUNKED}Trailer: x-sum\r\n\r\n"));
        for next in [pieces, "0\r\nX-Sum: 7\r\n\r\n"] {
            goes_on.lock().unwrap().recv().unwrap();
            exchange.wire.send(next);
        }
    });
    on_both_routes(&app, Options::default(), |router| {
        let whole = ask(router, "/complete").reply().ok();
        assert_eq!((whole.header("content-length"), &*whole.text()), (Some("2"), "ab"));

        let mut wire = ask(router, "/open");
        wire.head().unwrap().ok();
        go_on.send(()).unwrap();
        assert_eq!(wire.chunk().unwrap(), b"ab");
        go_on.send(()).unwrap();
        assert_eq!([wire.line().unwrap(), wire.line().unwrap()], ["0", "x-sum: 7"]);
    });
}

#[test]
fn an_unread_download_holds_up_no_request_and_ends_when_its_client_goes() {
    let (ended, has_ended) = mpsc::channel();
    let page = Vec::from_iter((0..3_000_000).map(|at| (at % 251) as u8));
    let served = page.clone();
    let app = App::start(move |exchange| {
        if exchange.request.target() == "/page" {
            return exchange.ok(&served);
        }
        exchange.wire.send("HTTP/1.1 200 X\r\n\r\n");
        while exchange.wire.try_send(&served).is_ok() {}
        exchange.close();
        ended.send(()).unwrap();
    });
    on_both_routes(
        &app,
        Options::default().set("threads", 1).set("timeouts.body", "1h"),
        |router| {
            let mut endless = ask(router, "/endless");
            endless.head().unwrap().ok();
            for _ in 0..5 {
                assert!(ask(router, "/page").reply().ok().body == page);
            }
            drop(endless);
            has_ended.recv_timeout(TIMEOUT).unwrap();
        },
    );
}

#[test]
fn a_request_keeps_its_place_until_the_app_is_done_though_its_client_has_gone() {
    let (go_on, goes_on) = mpsc::channel();
    let (arrived, has_arrived) = mpsc::channel();
    let goes_on = Mutex::new(goes_on);
    let app = App::start(move |exchange| {
        if exchange.request.target() == "/slow" {
            arrived.send(()).unwrap();
            goes_on.lock().unwrap().recv().unwrap();
        }
        exchange.ok("");
    });
    on_both_routes(&app, Options::default().set("limits.requests_per_user", 1), |router| {
        let socket = TcpStream::connect(router).unwrap();
        let mut gone = Wire::from(socket.try_clone().unwrap());
        gone.send("GET /slow HTTP/1.1\r\nHost: a\r\nX-Id: ann\r\n\r\n");
        has_arrived.recv_timeout(TIMEOUT).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(gone.rest(), b"", "the router has dropped the request");
        ask(router, "/").reply().refused(503, "too many requests");
        go_on.send(()).unwrap();
        wait_until("the place is free", || ask(router, "/").reply().status() == 200);
    });
}
