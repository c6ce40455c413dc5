//! One store connection: read, run every complete command, and write all their replies at once.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use roost_net::{Workers, after_other_tasks};
use roost_store::Counter;
use roost_store::protocol::{self, Parsed, Request, Retrieval};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::Sockets;
use super::commands::Client;
use super::outbox::Kind;
use super::scratch::Scratch;
use super::sweep::Watch;

const READ_BYTES: usize = 16 << 10;
/// Replies are written early past this, so a small request for large values holds little memory.
const WRITE_BYTES: usize = 256 << 10;
/// A client that reads no reply for this long is dropped if a gate waits for its input.
const STALL: Duration = Duration::from_secs(1);
const MAX_STALLS: u32 = 60;
/// Fewer keys than this overlap too few cache misses, and are fetched with other connections'.
const OVERLAPPING_KEYS: usize = 4;

struct Connection<'a, S> {
    stream: S,
    watch: Option<&'a Watch>,
    sockets: &'a Sockets,
    scratch: &'a Mutex<Scratch>,
    client: Client<'a>,
    /// Bytes of a refused value that are still to arrive.
    skip: usize,
}

enum Flow {
    /// Read on, until the input holds at least this many bytes.
    Need(usize),
    Close,
}

pub async fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    sockets: &Arc<Sockets>,
    stream: S,
    watch: Option<&Watch>,
) -> io::Result<()> {
    let (scratch, client) = (Workers::own(&sockets.scratch), Client::new(sockets));
    let mut connection = Connection { stream, watch, sockets, scratch, client, skip: 0 };
    let mut input = BytesMut::new();
    let mut needed = 0;
    loop {
        let is_within_a_command = !input.is_empty() || connection.skip > 0;
        let reading = poll_fn(|context| connection.poll_read(context, &mut input, needed));
        // Pools keep idle connections for as long as they like, and those hold no buffer.
        let bytes = match is_within_a_command {
            true => Box::pin(timeout(sockets.core.settings.timeouts.body, reading)).await??,
            false => reading.await?,
        };
        if bytes == 0 {
            return Ok(());
        }
        let was_filled = input.len() == input.capacity();
        connection.prefetch(&input).await;
        connection.client.out = scratch.lock().take_output();
        let flow = connection.run_all(&mut input).await?;
        connection.finish_batch().await?;
        scratch.lock().return_output(std::mem::take(&mut connection.client.out));
        let Flow::Need(total) = flow else { return Ok(()) };
        if input.is_empty() && needed > WRITE_BYTES {
            input = BytesMut::new();
        }
        needed = total;
        if connection.client.take_bulk_writes() {
            Box::pin(sockets.core.pace_bulk_writer()).await;
        }
        if was_filled {
            // A client that never pauses must not keep the thread.
            tokio::task::yield_now().await;
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<'_, S> {
    /// A connection that waits between commands holds no buffer.
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        input: &mut BytesMut,
        needed: usize,
    ) -> Poll<io::Result<usize>> {
        if input.capacity() == 0 {
            *input = self.scratch.lock().take_input();
        }
        input.reserve(needed.max(input.len() + READ_BYTES) - input.len());
        let mut read = || pin!(self.stream.read_buf(input)).poll(context);
        let polled = match self.watch {
            None => read(),
            Some(watch) => watch.reading(read),
        };
        if polled.is_pending() && input.is_empty() {
            self.scratch.lock().return_input(std::mem::take(input));
        }
        let bytes = ready!(polled)?;
        self.sockets.counters().add(Counter::BytesRead, bytes as u64);
        Poll::Ready(Ok(bytes))
    }

    async fn prefetch(&mut self, input: &[u8]) {
        let store = &self.sockets.core.store;
        let positions = self.client.lookahead.scan(store, input);
        if positions.len() >= OVERLAPPING_KEYS {
            return store.prefetch(positions);
        }
        self.scratch.lock().wanted.extend_from_slice(positions);
        after_other_tasks().await;
        let wanted = &mut self.scratch.lock().wanted;
        store.prefetch(wanted);
        wanted.clear();
    }

    async fn run_all(&mut self, input: &mut BytesMut) -> io::Result<Flow> {
        self.client.begin_batch();
        let mut at = 0;
        let flow = loop {
            let skipped = self.skip.min(input.len() - at);
            (self.skip, at) = (self.skip - skipped, at + skipped);
            if at == input.len() {
                break Flow::Need(0);
            }
            let (request, used) = match protocol::parse(&input[at..]) {
                Parsed::Incomplete { needed } => break Flow::Need(needed),
                Parsed::Request { request, used } => (request, used),
            };
            let command = &input[at..at + used];
            at += used;
            match request {
                Request::Key(op) => {
                    if !self.client.run_at_once(&op) {
                        let kind = Kind::of(&op);
                        Box::pin(self.client.run_slowly(&op, kind, || command.to_vec())).await;
                    }
                }
                Request::Retrieve(retrieval) => self.retrieve(&retrieval).await?,
                Request::Reply(reply) => self.client.out.extend_from_slice(reply),
                Request::Invalid { reply, skip, lost_write } => {
                    self.client.reject(reply, skip, lost_write);
                    self.skip = skip;
                }
                Request::Stats(kind) => self.client.stats(kind),
                Request::Sync => Box::pin(self.client.sync()).await,
                Request::FlushAll { exptime, noreply } => {
                    Box::pin(self.client.flush_all(exptime, noreply)).await;
                }
                Request::Quit => break Flow::Close,
                Request::Fatal { reply, cause } => {
                    tracing::warn!("closing a store connection: {cause}");
                    self.client.out.extend_from_slice(reply);
                    break Flow::Close;
                }
            }
            if self.is_full() {
                Box::pin(self.write()).await?;
            }
        };
        input.advance(at);
        Ok(flow)
    }

    #[inline]
    async fn retrieve(&mut self, retrieval: &Retrieval<'_>) -> io::Result<()> {
        for op in retrieval.ops() {
            if !self.client.run_at_once(&op) {
                let command = || retrieval.command_for(op.key());
                Box::pin(self.client.run_slowly(&op, Kind::Retrieved, command)).await;
            }
            if self.is_full() {
                Box::pin(self.write()).await?;
            }
            if self.client.retrieval_failed {
                break;
            }
        }
        if !std::mem::take(&mut self.client.retrieval_failed) {
            self.client.out.extend_from_slice(protocol::END);
        }
        self.client.outbox.end_retrieval(self.client.out.len());
        Ok(())
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.client.out.len() > WRITE_BYTES || self.client.outbox.is_full()
    }

    async fn finish_batch(&mut self) -> io::Result<()> {
        self.client.end_batch();
        if let Some(watch) = self.watch {
            // Gates need not wait for forwarded reads, which may be held through a failover.
            if self.client.outbox.holds_a_write() {
                self.client.settle().await;
            }
            watch.caught_up();
        }
        self.write().await
    }

    async fn write(&mut self) -> io::Result<()> {
        self.client.settle().await;
        if self.sockets.is_closed() {
            return Err(io::Error::other("the node is stopping"));
        }
        let (mut written, mut stalls) = (0, 0);
        while written < self.client.out.len() {
            let mut writing = pin!(self.stream.write(&self.client.out[written..]));
            // Nearly every write completes at once, and is spared the timer.
            let result = match poll_fn(|cx| Poll::Ready(writing.as_mut().poll(cx))).await {
                Poll::Ready(result) => Ok(result),
                Poll::Pending => timeout(STALL, writing).await,
            };
            match result {
                Ok(bytes) => (written, stalls) = (written + bytes?, 0),
                Err(_) if stalls < MAX_STALLS && !self.watch.is_some_and(Watch::is_awaited) => {
                    stalls += 1;
                }
                Err(_) => {
                    tracing::warn!("closing a store connection: it does not read its replies");
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
        }
        self.sockets.counters().add(Counter::BytesWritten, written as u64);
        self.client.out.clear();
        Ok(())
    }
}
