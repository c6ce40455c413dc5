use http_body_util::BodyExt;
use hyper::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

async fn upstream() -> (Arc<Upstream>, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Endpoint::Tcp(listener.local_addr().unwrap().to_string());
    (Upstream::new(endpoint, PATIENCE, 0), listener)
}

/// Gives the body with any trailer `sum`, and whether the connection was kept.
async fn exchange(method: &str, response: &str, piece_bytes: usize) -> Option<(String, bool)> {
    let (upstream, listener) = upstream().await;
    let serving = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        assert!(socket.read(&mut [0; 999]).await.unwrap() > 0);
        for piece in response.as_bytes().chunks(piece_bytes) {
            let _ = socket.write_all(piece).await;
            tokio::task::yield_now().await;
        }
    };
    let asking = async {
        let (head, ()) = Request::builder().method(method).body(()).unwrap().into_parts();
        let response = upstream.send(&head, &[], b"", PATIENCE).await.ok()?;
        let all = response.into_body().collect().await.ok()?;
        let sum = all.trailers().map(|it| it["sum"].to_str().unwrap().to_owned());
        let text = String::from_utf8(all.to_bytes().into()).unwrap() + &sum.unwrap_or_default();
        Some((text, !upstream.kept[0].lock().is_empty()))
    };
    tokio::join!(serving, asking).1
}

#[tokio::test]
async fn an_idle_connection_that_the_server_has_closed_is_closed_here_too() {
    let (upstream, listener) = upstream().await;
    let serving = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(b"HTTP/1.1 204 X\r\n\r\n").await.unwrap();
        socket.shutdown().await.unwrap();
        socket.read_to_end(&mut Vec::new()).await
    };
    let head = Request::new(()).into_parts().0;
    let both = async { tokio::join!(serving, upstream.send(&head, &[], b"", PATIENCE)) };
    let (read, response) = tokio::time::timeout(PATIENCE / 2, both).await.unwrap();
    assert!(read.is_ok() && response.is_ok());
}

#[tokio::test]
async fn a_response_reads_the_same_however_it_is_cut() {
    let sized = |length: &str| format!("HTTP/1.1 200 X\r\nContent-Length: {length}\r\n\r\nab");
    let chunked =
        |rest: &str| format!("HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n{rest}");
    let (kept, closed) = (Some(("ab", true)), Some(("ab", false)));
    let cases = [
        (sized("2"), kept),
        (sized("2, 2\r\nContent-Length: 2"), kept),
        (sized("2\r\nConnection: x, Close"), closed),
        (sized("2").replace("1.1", "1.0"), closed),
        (sized("2\r\nConnection: keep-alive").replace("1.1", "1.0"), kept),
        (format!("HTTP/1.1 100 X\r\n\r\n{}", sized("2")), kept),
        ("HTTP/1.1 200 X\r\n\r\nab".into(), closed),
        (sized("1\r\nTransfer-Encoding: gzip"), closed),
        ("HTTP/1.1 304 X\r\nContent-Length: 2\r\n\r\n".into(), Some(("", true))),
        ("HTTP/1.1 101 X\r\n\r\n".into(), Some(("", false))),
        (chunked("1;x=y\r\na\r\n01\r\nb\r\n0\r\n\r\n"), kept),
        (chunked("1\r\na\r\n0\r\nSum: b\r\n\r\n"), kept),
        (sized("3"), None),
        (sized("+2"), None),
        (sized(""), None),
        (sized("2, 1"), None),
        (sized("99999999999999999999"), None),
        (chunked("2\r\nab\r\n"), None),
        (chunked("2\r\nab\r\n0\r\n"), None),
        (chunked("1\r\nab\r\n0\r\n\r\n"), None),
        (chunked("\r\n\r\n"), None),
        (chunked("10000000000000000\r\n\r\n"), None),
        (chunked("0\r\n\r\n").replace("1.1", "1.0"), None),
        ("HTTP/1.1 200 X\r\n".into(), None),
        ("nonsense".into(), None),
    ];
    for (response, expected) in cases {
        for piece_bytes in [1, 7, 999] {
            let read = exchange("GET", &response, piece_bytes).await;
            let read = read.as_ref().map(|(text, is_kept)| (text.as_str(), *is_kept));
            assert_eq!(read, expected, "{response:?} in pieces of {piece_bytes}");
        }
    }
    let surplus = exchange("HEAD", &sized("2"), 999).await;
    assert_eq!(surplus, Some((String::new(), false)), "it would be taken for the next response");
}

#[tokio::test]
async fn a_head_has_limits() {
    for (fields, bytes, fits) in
        [(1000, 1, true), (1001, 1, false), (1, 130_000, true), (1, 132_000, false)]
    {
        let fields = format!("a: {}\r\n", "b".repeat(bytes)).repeat(fields);
        let read = exchange("GET", &format!("HTTP/1.1 204 X\r\n{fields}\r\n"), 50_000).await;
        assert_eq!(read.is_some(), fits, "{} bytes", fields.len());
    }
}

#[tokio::test]
async fn an_answer_is_read_while_the_request_is_stuck_and_ends_the_connection() {
    let (upstream, listener) = upstream().await;
    let serving = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(b"HTTP/1.1 413 X\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        socket
    };
    let (head, body) = Request::post("/").body(vec![0; 32 << 20]).unwrap().into_parts();
    let (_socket, response) = tokio::join!(serving, upstream.send(&head, &[], &body, PATIENCE));
    assert_eq!(response.unwrap().status(), 413);
    assert!(upstream.kept[0].lock().is_empty());
}
