//! The client against a plain socket.

use std::time::Duration;

use bytes::Bytes;
use hyper::Request;
use roost_http::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::timeout;

const WAIT: Duration = Duration::from_secs(60);

#[tokio::test]
async fn an_idle_connection_is_closed_without_a_further_request() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(&listener.local_addr().unwrap().to_string(), WAIT).unwrap();
    let answer = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u8().await.unwrap();
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
        timeout(WAIT, stream.read_to_end(&mut Vec::new())).await
    };
    let (reply, closed) = tokio::join!(client.send(Request::get("/"), Bytes::new(), WAIT), answer);
    assert_eq!(reply.unwrap().status(), 204);
    assert!(matches!(closed, Ok(Ok(_))), "{closed:?}");
}
