//! The node's end of links.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::http::response::Parts;
use hyper::{HeaderMap, Request};
use roost_failure::Failure;
use roost_http::{Body, Stopping, error_response};
use roost_tls::Stream;
use socket2::SockRef;
use tokio::io::ReadHalf;
use tokio::time::{sleep, timeout};

use super::MAX_BODY_BYTES;
use super::frame::{self, Frame, Kind};
use super::outgoing::Outgoing;
use super::windows::{Window, Windows};
use crate::NodeService;

const UNREADABLE: &str = "the node cannot read the request";
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(1);
const MAX_PIECE_BYTES: usize = 32 << 10;
/// On a slow network, streams would else fill megabytes of the kernel's buffer ahead of a reply.
const MAX_UNSENT_BYTES: u32 = 128 << 10;

pub struct LinkServer {
    pub node: Arc<dyn NodeService>,
    /// A body is broken off once its caller has taken none of it for this long.
    pub max_unread_time: Duration,
}

/// The reader and the requests in flight share this. When the last of them ends, so does the link.
struct Replies {
    server: LinkServer,
    outgoing: Arc<Outgoing>,
    windows: Arc<Windows>,
}

impl Drop for Replies {
    fn drop(&mut self) {
        self.outgoing.close();
    }
}

impl LinkServer {
    /// When stopping, asks the caller to close and answers all that it has sent, so that no request
    /// is left with an unknown outcome.
    pub async fn serve(self, stream: Stream, mut stopping: Stopping) -> io::Result<()> {
        super::detect_dead_peer(stream.tcp())?;
        SockRef::from(stream.tcp()).set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
        let (outgoing, windows) = (Arc::new(Outgoing::default()), Arc::new(Windows::default()));
        let replies = Arc::new(Replies {
            server: self,
            outgoing: outgoing.clone(),
            windows: windows.clone(),
        });
        let (reader, writer) = tokio::io::split(stream);
        let serving = async {
            tokio::try_join!(biased; replies.take_requests(reader), outgoing.write_to(writer))
        };
        let announcing = async {
            let _ = stopping.wait_for(|&stop| stop).await;
            outgoing.add(|out| frame::write_frame(out, 0, Kind::Closing, |_| {}));
            std::future::pending().await
        };
        let served = tokio::select! {
            biased;
            served = serving => served,
            never = announcing => never,
        };
        windows.close_all();
        outgoing.close();
        served.map(drop)
    }
}

impl Replies {
    async fn take_requests(self: Arc<Self>, mut reader: ReadHalf<Stream>) -> io::Result<()> {
        let mut input = BytesMut::new();
        while let Some(frame) = frame::read_frame(&mut reader, &mut input).await? {
            let Frame { id, kind, mut content } = frame;
            match kind {
                Kind::Request => self.clone().start_reply(id, frame::read_request(content)),
                Kind::Credit => {
                    let bytes = content.try_get_u32().map_err(|_| frame::malformed())?;
                    self.windows.widen(id, bytes as usize);
                }
                Kind::Cancel => self.windows.close(id),
                _ => return Err(frame::malformed()),
            }
            while self.outgoing.is_full() {
                sleep(LOOK_FOR_ROOM_EVERY).await;
            }
        }
        self.windows.close_all();
        Ok(())
    }

    fn start_reply(self: Arc<Self>, id: u64, request: Option<Request<Body>>) {
        let answer = match request {
            Some(request) => self.server.node.clone().answer(request),
            // To close the link instead would fail all the other requests on it.
            None => Box::pin(async { error_response(Failure::bad_request(UNREADABLE)) }),
        };
        tokio::spawn(async move {
            let streaming = {
                let (head, body) = answer.await.into_parts();
                match body.into_whole(MAX_BODY_BYTES) {
                    Ok(body) => {
                        self.outgoing.add(|out| frame::write_response(out, id, &head, &body));
                        return;
                    }
                    // It is boxed to keep every other request's task small.
                    Err(body) => Box::pin(self.stream(id, head, body)),
                }
            };
            streaming.await;
        });
    }

    async fn stream(&self, id: u64, head: Parts, body: Body) {
        let Some(window) = self.windows.open(id) else { return };
        self.outgoing.add(|out| frame::write_head(out, id, &head, body.size_hint().exact()));
        drop(head);
        let trailers = tokio::select! {
            biased;
            () = window.cancelled.notified() => return,
            trailers = self.send_pieces(id, body, &window) => trailers,
        };
        self.windows.close(id);
        self.outgoing.add(|out| match &trailers {
            Some(trailers) => frame::write_end(out, id, trailers),
            None => frame::write_frame(out, id, Kind::Broken, |_| {}),
        });
    }

    /// Gives the trailers, or `None` if the body was not sent to its end.
    async fn send_pieces(&self, id: u64, mut body: Body, window: &Window) -> Option<HeaderMap> {
        while let Some(next) = body.frame().await {
            let data = match next.ok()?.into_data() {
                Ok(data) => data,
                Err(other) => return other.into_trailers().ok(),
            };
            for piece in data.chunks(MAX_PIECE_BYTES) {
                let bytes = piece.len() as u32;
                let credit =
                    timeout(self.server.max_unread_time, window.credit.acquire_many(bytes));
                credit.await.ok()?.ok()?.forget();
                let write = |out: &mut Vec<u8>| {
                    frame::write_frame(out, id, Kind::Data, |out| out.put_slice(piece));
                };
                self.outgoing.add_piece(bytes, write).await.then_some(())?;
            }
        }
        Some(HeaderMap::new())
    }
}
