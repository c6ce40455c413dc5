use std::net::{Shutdown, TcpStream};
use std::thread;

use crate::support::*;

const LARGE: usize = 20 << 20;

fn noise(bytes: usize) -> Vec<u8> {
    let mut block = vec![0; 65_521];
    fastrand::Rng::with_seed(1).fill(&mut block);
    block.repeat(bytes.div_ceil(block.len()))[..bytes].to_vec()
}

#[test]
fn bodies_of_any_size_pass_unchanged() {
    let (_app, up) = behind_roost(Options::default(), echo);
    let mut browser = up.browser();
    for size in [0, 1, 65_536, 65_537, LARGE, 1] {
        let body = noise(size);
        assert!(browser.post("/", &body).ok().body == body, "{size} bytes");
    }
}

#[test]
fn each_piece_arrives_before_the_next_is_sent() {
    let (_app, up) = behind_roost(Options::default(), |exchange| {
        let mut piece = exchange.wire.chunk().unwrap();
        exchange.wire.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        while !piece.is_empty() {
            piece = exchange.wire.send_chunk(piece).chunk().unwrap();
        }
        exchange.wire.send_chunk("");
    });
    let mut wire = Wire::tcp(up.router());
    wire.send("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n").send_chunk("1");
    wire.head().unwrap().ok();
    assert_eq!(wire.chunk().unwrap(), b"1");
    for piece in ["2", "3", ""] {
        assert_eq!(wire.send_chunk(piece).chunk().unwrap(), piece.as_bytes());
    }
}

#[test]
fn a_chunked_body_passes_with_any_method() {
    let (app, up) = behind_roost(Options::default(), echo);
    let mut wire = Wire::tcp(up.router());
    let smuggled = "GET /smuggled HTTP/1.1\r\nHost: h\r\n\r\n";
    for (method, extra) in [("GET", ""), ("DELETE", ""), ("POST", "Content-Length: 1\r\n")] {
        let head = format!("{method} / HTTP/1.1\r\nHost: h\r\n{extra}Transfer-Encoding: chunked");
        wire.send(head).send("\r\n\r\n").send_chunk("a").send_chunk(smuggled).send_chunk("");
        assert_eq!(wire.reply().ok().text(), format!("a{smuggled}"), "{method}");
    }
    let lengths: Vec<_> = app.requests().iter().map(|r| r.all("content-length").len()).collect();
    assert_eq!(lengths, [0, 0, 0]);
}

#[test]
fn a_chunked_reply_loses_a_content_length_that_contradicts_it() {
    let (_app, up) = behind_roost(Options::default(), |exchange| {
        let head = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n";
        exchange.wire.send(head).send_chunk("all of it").send_chunk("");
    });
    assert_eq!(up.browser().get("/").ok().text(), "all of it");
}

#[test]
fn a_client_that_expects_100_continue_gets_it() {
    let (app, up) = behind_roost(Options::default(), echo);
    let mut wire = Wire::tcp(up.router());
    for size in [5, 200_000] {
        wire.send("PUT / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\n");
        wire.send(format!("Content-Length: {size}\r\n\r\n")).reply().expect(100);
        assert!(wire.send(noise(size)).reply().ok().body == noise(size));
    }
    assert!(app.requests().iter().all(|request| request.header("expect").is_none()));
}

#[test]
fn an_answer_that_comes_before_the_upload_ends_reaches_the_client() {
    let finished = Latch::default();
    let (_app, up) = behind_roost(Options::default().set("counter", true), move |exchange| {
        if exchange.request.method() == "GET" {
            return exchange.ok("");
        }
        exchange.respond(413, &["Connection: close"], "too much");
        if exchange.request.target() == "/stays" {
            finished.wait();
        }
        exchange.close();
    });
    let upload = noise(LARGE);
    for (path, status) in [("/stays", 413), ("/closes", 413), ("/_roost/count", 200)].repeat(10) {
        let stream = TcpStream::connect(up.router()).unwrap();
        let [mut sending, mut wire] = [(); 2].map(|()| Wire::from(stream.try_clone().unwrap()));
        sending.send(format!("POST {path} HTTP/1.1\r\nHost: h\r\nContent-Length: {LARGE}\r\n\r\n"));
        thread::scope(|scope| {
            scope.spawn(|| sending.try_send(&upload));
            let reply = wire.reply();
            let _ = stream.shutdown(Shutdown::Both);
            assert_eq!(reply.status(), status, "{path}: {}", reply.text());
            assert_eq!(reply.header("connection"), Some("close"));
        });
        up.browser().get("/").ok();
    }
    finished.open();
}

#[test]
fn an_unread_upload_does_not_hold_up_the_next_request() {
    let options = Options::default().set("threads", 1).set("counter", true);
    let (_app, up) = behind_roost(options, |exchange| {
        exchange.respond(200, &["Connection: close"], "");
        exchange.close();
    });
    // Small enough for the sockets' buffers, so that each sender believes that it was read.
    let mut browser = up.browser();
    for size in [60_000, 100_000, 1_000_000].repeat(10) {
        browser.post("/", vec![0; size]).ok();
        browser.post("/_roost/count", vec![0; size]).ok();
    }
    assert_eq!(browser.count(), 31);
}

#[test]
fn a_reply_that_the_app_breaks_off_never_looks_whole() {
    let (_app, up) = behind_roost(Options::default().set("timeouts.body", "1s"), |exchange| {
        let framing = match exchange.request.target() {
            "/small" => "Content-Length: 100\r\n\r\nabc",
            "/large" => "Content-Length: 1000000\r\n\r\nabc",
            _ => "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
        };
        exchange.wire.send(format!("HTTP/1.1 200 OK\r\n{framing}"));
        if exchange.request.target() != "/stalls" {
            exchange.close();
        }
    });
    up.browser().get("/small").failed(502, "unknown");
    for path in ["/large", "/chunked", "/stalls"] {
        match up.browser().try_request("GET", path, &[], "") {
            Ok(reply) => drop(reply.failed(502, "unknown")),
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::UnexpectedEof, "{path}"),
        }
    }
}

#[test]
fn an_upload_that_breaks_off_is_the_clients_fault_and_never_looks_whole() {
    let (whole, was_whole) = std::sync::mpsc::channel();
    let (_app, up) = behind_roost(Options::default().set("timeouts.body", "1s"), move |exchange| {
        whole.send(exchange.wire.body(&exchange.request).is_ok()).unwrap();
        exchange.close();
    });
    let start = |framing: &str| {
        let mut wire = Wire::tcp(up.router());
        wire.send(format!("POST / HTTP/1.1\r\nHost: h\r\n{framing}"));
        wire
    };
    let chunked = "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n";
    start("Content-Length: 9\r\n\r\nabc").reply().failed(408, "refused");
    start(chunked).reply().failed(408, "unknown");
    assert!(!was_whole.recv_timeout(TIMEOUT).unwrap());
    start(&format!("{chunked}not a size\r\n")).reply().failed(400, "unknown");
    assert!(was_whole.try_iter().all(|whole| !whole));
}
