//! Streamed bodies, between the two ends of a real link.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use hyper::{HeaderMap, Request, Response};
use parking_lot::Mutex;
use roost_http::{Body, BoxError};
use roost_tls::Stream;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::connection::Link;
use super::{LinkServer, WINDOW_BYTES};
use crate::NodeService;

const PATIENCE: Duration = Duration::from_secs(30);
const PIECE: [u8; 16 << 10] = [7; _];

type Feed = mpsc::Sender<Result<Frame<Bytes>, BoxError>>;

/// It answers each request with the body that the test hands it.
#[derive(Default)]
struct Node(Mutex<Vec<oneshot::Receiver<Body>>>);

impl NodeService for Node {
    fn answer(self: Arc<Self>, _: Request<Body>) -> BoxFuture<'static, Response<Body>> {
        let body = self.0.lock().remove(0);
        Box::pin(async { Response::new(body.await.unwrap()) })
    }
}

struct Ends {
    link: Arc<Link>,
    node: Arc<Node>,
    stop: watch::Sender<bool>,
    serving: JoinHandle<std::io::Result<()>>,
}

impl Ends {
    async fn new(max_unread_time: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (accepted, node) = (listener.accept().await.unwrap().0, Arc::<Node>::default());
        caller.set_nodelay(true).and(accepted.set_nodelay(true)).unwrap();
        let (stop, stopping) = watch::channel(false);
        let server = LinkServer { node: node.clone(), max_unread_time };
        let serving = tokio::spawn(server.serve(Stream::Plain(accepted), stopping));
        Self { link: Link::start(Stream::Plain(caller)).into(), node, stop, serving }
    }

    fn next_answer(&self) -> oneshot::Sender<Body> {
        let (answer, answered) = oneshot::channel();
        self.node.0.lock().push(answered);
        answer
    }

    async fn ask(&self, body: Body) -> Body {
        assert!(self.next_answer().send(body).is_ok());
        let sent = self.link.send(&Request::new(()).into_parts().0, [&[]; 2], b"").unwrap();
        soon(sent.reply(PATIENCE, || false)).await.unwrap().unwrap().into_body()
    }

    async fn ask_for_stream(&self) -> (Feed, Body) {
        let (feed, body) = fed_body();
        (feed, self.ask(body).await)
    }

    /// Feeds a body until the node takes no more, and says how much that was.
    async fn fill(&self, feed: &Feed) -> usize {
        let mut fed = 0;
        while fed < 8 * WINDOW_BYTES && feed.try_send(piece()).is_ok() {
            fed += PIECE.len();
            // Whole replies pass meanwhile, and give the node its turns.
            for _ in 0..2 {
                assert_eq!(self.ask(Body::whole("a")).await.into_whole(1).ok().unwrap(), "a");
            }
        }
        fed
    }
}

fn fed_body() -> (Feed, Body) {
    let (feed, mut fed) = mpsc::channel(1);
    (feed, Body::boxed(StreamBody::new(stream::poll_fn(move |context| fed.poll_recv(context)))))
}

fn piece() -> Result<Frame<Bytes>, BoxError> {
    Ok(Frame::data(Bytes::from_static(&PIECE)))
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.unwrap()
}

#[tokio::test]
async fn an_unread_body_stops_at_its_window_and_holds_up_no_other() {
    let ends = Ends::new(PATIENCE).await;
    let (feed, unread) = ends.ask_for_stream().await;
    let fed = ends.fill(&feed).await;
    assert_eq!(fed, WINDOW_BYTES + 2 * PIECE.len(), "one waits for credit, and one in the feed");

    let large = Bytes::from_iter((0..4 * WINDOW_BYTES).map(|at| (at % 251) as u8));
    let other = ends.ask(Body::whole(large.clone())).await;
    assert_eq!(other.size_hint().exact(), Some(large.len() as u64));
    assert!(soon(other.collect()).await.unwrap().to_bytes() == large);

    let trailers = HeaderMap::from_iter([("sum".try_into().unwrap(), 7.into())]);
    let ending = feed.send(Ok(Frame::trailers(trailers.clone())));
    let all = soon(async { tokio::join!(unread.collect(), ending).0 }).await.unwrap();
    assert_eq!(all.trailers(), Some(&trailers));
    assert_eq!(all.to_bytes().len(), fed);
}

#[tokio::test]
async fn the_node_drops_a_body_that_nobody_wants_or_reads() {
    let ends = Ends::new(PATIENCE * 2).await;
    let (feed, body) = ends.ask_for_stream().await;
    drop(body);
    soon(feed.closed()).await;

    let (answer, (feed, body)) = (ends.next_answer(), fed_body());
    drop(ends.link.send(&Request::new(()).into_parts().0, [&[]; 2], b"").unwrap());
    ends.ask(Body::empty()).await;
    assert!(answer.send(body).is_ok(), "the request itself runs on");
    soon(feed.closed()).await;

    let (feed, body) = ends.ask_for_stream().await;
    drop((body, ends.link));
    soon(feed.closed()).await;

    let impatient = Ends::new(Duration::from_millis(1)).await;
    let (feed, body) = impatient.ask_for_stream().await;
    impatient.fill(&feed).await;
    soon(feed.closed()).await;
    assert!(soon(body.collect()).await.is_err());
}

#[tokio::test]
async fn a_body_that_breaks_or_loses_its_link_never_looks_whole() {
    let ends = Ends::new(PATIENCE).await;
    let (feed, body) = ends.ask_for_stream().await;
    feed.send(Err("broken".into())).await.unwrap();
    assert!(soon(body.collect()).await.is_err());

    let (_feed, body) = ends.ask_for_stream().await;
    ends.serving.abort();
    assert!(soon(body.collect()).await.is_err());
}

#[tokio::test]
async fn a_stopping_node_finishes_its_bodies_and_then_the_link_ends() {
    let ends = Ends::new(PATIENCE).await;
    let body = ends.ask(Body::whole(vec![7; 4 * WINDOW_BYTES])).await;
    ends.stop.send_replace(true);
    soon(async {
        while ends.link.takes_requests() {
            tokio::task::yield_now().await;
        }
    })
    .await;
    assert_eq!(soon(body.collect()).await.unwrap().to_bytes().len(), 4 * WINDOW_BYTES);
    soon(ends.serving).await.unwrap().unwrap();
}
