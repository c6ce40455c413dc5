//! One store connection: read, run every complete command, and write all their replies at once.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use roost_failure::Failure;
use roost_http::{BatchedSocket, ServingThreads, SharedSocket, after_other_tasks};
use roost_store::protocol::{self, KeyOp, Parsed, Protocol, Request, Retrieval};
use roost_store::{Counter, Position, Store};
use tokio::time::{Instant, timeout};

use super::Sockets;
use super::buffers::BufferPool;
use super::commands::Client;
use super::outbox::ReplyKind;
use super::reservation::{STALL, UNCOUNTED_BYTES};
use super::sweep::Watch;

const READ_BYTES: usize = 16 << 10;
/// Replies are written early past this, so a small request for large values holds little memory.
const WRITE_BYTES: usize = 64 << 10;
const MAX_STALLS: u32 = 60;
/// Fewer keys than this overlap too few cache misses, and are fetched with other connections'.
const OVERLAPPING_KEYS: usize = 4;

struct Connection<'a> {
    stream: BatchedSocket,
    watch: Option<&'a Watch>,
    sockets: &'a Sockets,
    buffers: &'a Mutex<BufferPool>,
    client: Client<'a>,
    protocol: Protocol,
    /// Bytes of a refused value that are still to arrive.
    skip: usize,
    /// How many bytes at the end of the input hold only reads, once that has been looked up.
    trailing_reads: Option<usize>,
    /// The client gets no more replies, as it does not read them or would misread them. The writes
    /// that it has sent still run, as an app may believe that they have.
    drops_replies: bool,
}

enum Flow {
    /// Read on, until the input holds at least this many bytes.
    Need(usize),
    Close,
}

pub async fn serve(
    sockets: &Arc<Sockets>,
    socket: Arc<SharedSocket>,
    watch: Option<&Watch>,
) -> io::Result<()> {
    // Only an app's sockets are watched, and only an app is woken by each step of a request.
    let stream = BatchedSocket::new(socket, watch.is_some())?;
    let (buffers, client) = (ServingThreads::own(&sockets.buffers), Client::new(sockets, watch));
    let (protocol, skip, trailing_reads, drops_replies) = Default::default();
    let mut connection = Connection {
        stream,
        watch,
        sockets,
        buffers,
        client,
        protocol,
        skip,
        trailing_reads,
        drops_replies,
    };
    let mut input = BytesMut::new();
    let (mut needed, mut is_first_read) = (0, true);
    loop {
        // Pools keep idle connections for as long as they like, and those hold no buffer.
        let bytes = match !input.is_empty() || connection.skip > 0 {
            true => Box::pin(connection.read_mid_command(&mut input, needed)).await?,
            false => poll_fn(|context| connection.poll_read(context, &mut input, needed)).await?,
        };
        if bytes == 0 {
            return Ok(());
        }
        if std::mem::take(&mut is_first_read) {
            connection.protocol = Protocol::of(&input);
        }
        let (length, was_filled) = (input.len(), input.len() == input.capacity());
        connection.prefetch(&input).await;
        connection.client.out = buffers.lock().take_output();
        let flow = connection.run_all(&mut input).await?;
        let missing = if let Flow::Need(total) = flow { total - input.len() } else { 0 };
        connection.finish_batch(missing).await?;
        buffers.lock().return_output(std::mem::take(&mut connection.client.out));
        let Flow::Need(total) = flow else { return Ok(()) };
        if connection.drops_replies && !watch.is_some_and(Watch::has_pending_input) {
            return Ok(());
        }
        if input.len() < length {
            if needed > UNCOUNTED_BYTES {
                input = BytesMut::from(&input[..]);
            }
            connection.client.reservation.release();
        }
        needed = total;
        if connection.client.take_bulk_writes() {
            Box::pin(sockets.core.pace_bulk_writer_together()).await;
        }
        if was_filled {
            // A client that never pauses must not keep the thread.
            tokio::task::yield_now().await;
        }
    }
}

impl Connection<'_> {
    async fn read_mid_command(&mut self, input: &mut BytesMut, needed: usize) -> io::Result<usize> {
        if needed > UNCOUNTED_BYTES {
            self.client.reservation.enlarge_for_command().await.map_err(|failure| {
                tracing::warn!("closing a store connection: {failure}");
                io::Error::other(failure)
            })?;
        }
        if self.client.reservation.is_held_too_long() {
            tracing::warn!("closing a store connection: it sends too slowly while others wait");
            return Err(io::ErrorKind::TimedOut.into());
        }
        let give_up_at = Instant::now() + self.sockets.core.settings.timeouts.body;
        loop {
            let left = give_up_at - Instant::now();
            let reading = poll_fn(|context| self.poll_read(context, input, needed));
            match timeout(STALL.min(left), reading).await {
                Err(_) if left > STALL && !self.client.reservation.is_wanted() => {}
                read => return read?,
            }
        }
    }

    /// A connection that waits between commands holds no buffer.
    fn poll_read(
        &mut self,
        context: &mut Context,
        input: &mut BytesMut,
        needed: usize,
    ) -> Poll<io::Result<usize>> {
        if input.capacity() == 0 {
            *input = self.buffers.lock().take_input();
        }
        // Room for more than a large command would double its buffer.
        if !(UNCOUNTED_BYTES..=input.capacity()).contains(&needed) {
            input.reserve(needed.max(input.len() + READ_BYTES) - input.len());
        }
        self.watch.inspect(|watch| watch.set_busy(true));
        let polled = self.stream.poll_read(context, input);
        if let Some(watch) = self.watch.filter(|_| polled.is_pending()) {
            watch.set_busy(self.stream.is_reading());
        }
        if polled.is_pending() && input.is_empty() {
            self.buffers.lock().return_input(std::mem::take(input));
        }
        let bytes = ready!(polled)?;
        self.sockets.counters().add(Counter::BytesRead, bytes as u64);
        Poll::Ready(Ok(bytes))
    }

    async fn prefetch(&mut self, input: &[u8]) {
        let core = &*self.sockets.core;
        let store_of = |position: Position| {
            &position.place.and_then(|place| core.node_of(place.slot)).unwrap_or(core).store
        };
        let positions = self.client.lookahead.scan(&core.store, self.protocol, input);
        if positions.len() >= OVERLAPPING_KEYS {
            return Store::prefetch(positions, store_of);
        }
        self.buffers.lock().wanted.extend_from_slice(positions);
        after_other_tasks().await;
        let wanted = &mut self.buffers.lock().wanted;
        Store::prefetch(wanted, store_of);
        wanted.clear();
    }

    async fn run_all(&mut self, input: &mut BytesMut) -> io::Result<Flow> {
        self.client.begin_batch();
        self.client.latest_request = self.sockets.core.latest_app_request();
        self.trailing_reads = None;
        let mut at = 0;
        let flow = loop {
            let skipped = self.skip.min(input.len() - at);
            (self.skip, at) = (self.skip - skipped, at + skipped);
            let rest = &input[at..];
            if rest.is_empty() {
                break Flow::Need(0);
            }
            // A request is large, so it is not moved.
            let parsed = self.protocol.parse(rest);
            let (request, used) = match parsed {
                Parsed::Incomplete { needed } => break Flow::Need(needed),
                Parsed::Request { ref request, used } => (request, used),
            };
            at += used;
            match *request {
                _ if self.drops_replies && is_read(request) => {}
                Request::Key(ref op) => {
                    if !self.client.run_at_once(op) {
                        let command = || rest[..used].to_vec();
                        Box::pin(self.run_slowly(op, ReplyKind::of(op), command, rest)).await?;
                    }
                }
                Request::Retrieve(ref retrieval) => self.retrieve(retrieval, rest).await?,
                Request::Reply(reply) => reply.write(&mut self.client.out),
                Request::Invalid { reply, skip, lost_write } => {
                    self.client.reject(reply, skip, lost_write);
                    self.skip = skip;
                }
                Request::Stats(kind, format) => self.client.stats(kind, format),
                Request::Sync(format) => {
                    self.flush_outbox().await?;
                    Box::pin(self.client.sync(format)).await;
                }
                Request::FlushAll { exptime, quiet, format } => {
                    self.flush_outbox().await?;
                    Box::pin(self.client.flush_all(exptime, quiet, format)).await;
                }
                Request::Quit(reply) => {
                    reply.write(&mut self.client.out);
                    break Flow::Close;
                }
                Request::Fatal { reply, cause } => {
                    tracing::warn!("closing a store connection: {cause}");
                    reply.write(&mut self.client.out);
                    break Flow::Close;
                }
            }
            if self.is_full() {
                Box::pin(self.write_early(rest)).await?;
            }
        };
        input.advance(at);
        Ok(flow)
    }

    /// Here and below, `rest` is the input from the running command on.
    #[inline]
    async fn retrieve(&mut self, retrieval: &Retrieval<'_>, rest: &[u8]) -> io::Result<()> {
        for op in retrieval.ops() {
            if !self.client.run_at_once(&op) {
                let command = || retrieval.command_for(op.key());
                Box::pin(self.run_slowly(&op, ReplyKind::Retrieved, command, rest)).await?;
            }
            if self.is_full() {
                Box::pin(self.write_early(rest)).await?;
            }
            if self.client.retrieval_failed || self.drops_replies && !op.is_write() {
                break;
            }
        }
        if !std::mem::take(&mut self.client.retrieval_failed) {
            self.client.out.extend_from_slice(protocol::END);
        }
        self.client.outbox.end_retrieval(self.client.out.len());
        Ok(())
    }

    async fn run_slowly(
        &mut self,
        op: &KeyOp<'_>,
        kind: ReplyKind,
        command: impl Fn() -> Vec<u8>,
        rest: &[u8],
    ) -> io::Result<()> {
        self.release_gates(rest);
        while !self.client.retrieval_failed && !self.client.run_slowly(op, kind, &command).await {
            self.flush_outbox().await?;
        }
        if let Some(failure) = self.client.closing_failure.take() {
            self.flush_outbox().await?;
            self.write_last_replies(&failure).await?;
        }
        Ok(())
    }

    /// Later requests' gates need not wait for this input, nor any for reads, which may wait for
    /// room, for an owner or for their client.
    fn release_gates(&mut self, rest: &[u8]) {
        let Some(watch) = self.watch else { return };
        watch.note_slow_input(self.client.latest_request);
        if rest.len()
            <= *self.trailing_reads.get_or_insert_with(|| trailing_reads(self.protocol, rest))
            && !self.client.outbox.holds_a_write()
        {
            self.client.end_batch();
            watch.caught_up(0);
        }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.client.out.len() > WRITE_BYTES || self.client.outbox.is_full()
    }

    async fn write_early(&mut self, rest: &[u8]) -> io::Result<()> {
        self.release_gates(rest);
        self.flush_outbox().await?;
        self.write().await
    }

    async fn finish_batch(&mut self, missing: usize) -> io::Result<()> {
        self.client.end_batch();
        if let Some(watch) = self.watch {
            // Gates need not wait for forwarded reads, which may be held through a failover.
            if self.client.outbox.holds_a_write() {
                self.flush_outbox().await?;
            }
            watch.caught_up(missing);
        }
        self.flush_outbox().await?;
        self.write().await
    }

    /// Sends the outbox off. The last of its replies are left in the output.
    async fn flush_outbox(&mut self) -> io::Result<()> {
        if self.client.outbox.is_empty() {
            return Ok(());
        }
        let rounds = async {
            let mut forwarding = self.client.begin_forwarding();
            loop {
                if self.drops_replies {
                    forwarding.skip_reads();
                }
                self.client.forward_a_round(&mut forwarding).await;
                if let Some(failure) = self.client.closing_failure.take() {
                    self.write_last_replies(&failure).await?;
                }
                if forwarding.is_done() {
                    return Ok(());
                }
                self.write().await?;
            }
        };
        Box::pin(rounds).await
    }

    async fn write_last_replies(&mut self, failure: &Failure) -> io::Result<()> {
        tracing::warn!("closing a store connection, as a binary read failed: {failure}");
        self.write().await?;
        self.drops_replies = true;
        Ok(())
    }

    async fn write(&mut self) -> io::Result<()> {
        if self.sockets.is_closed() {
            return Err(io::Error::other("the node is stopping"));
        }
        let (mut written, mut stalls) = (0, 0);
        while written < self.client.out.len() && !self.drops_replies {
            let (stream, rest) = (&mut self.stream, &self.client.out[written..]);
            // Nearly every write finds room, and is spared the timer.
            let at_once = poll_fn(|context| match stream.poll_write(context, rest, false) {
                Poll::Pending if stream.is_full() => Poll::Ready(None),
                polled => polled.map(Some),
            });
            let result = match at_once.await {
                Some(result) => Ok(result),
                None => timeout(STALL, poll_fn(|it| stream.poll_write(it, rest, false))).await,
            };
            let is_in_the_way =
                || self.watch.is_some_and(Watch::is_awaited) || self.client.reservation.is_wanted();
            match result {
                Ok(bytes) => (written, stalls) = (written + bytes?, 0),
                Err(_) if stalls < MAX_STALLS && !is_in_the_way() => stalls += 1,
                Err(_) => {
                    tracing::warn!("closing a store connection: it does not read its replies");
                    self.drops_replies = true;
                }
            }
        }
        self.sockets.counters().add(Counter::BytesWritten, written as u64);
        self.client.out.clear();
        Ok(())
    }
}

fn is_read(request: &Request<'_>) -> bool {
    match request {
        Request::Key(op) => !op.is_write(),
        Request::Retrieve(retrieval) => retrieval.ops().next().is_none_or(|op| !op.is_write()),
        Request::Reply(_) | Request::Stats(..) => true,
        _ => false,
    }
}

/// How many bytes at the end of `input` hold no complete command but reads.
fn trailing_reads(protocol: Protocol, mut input: &[u8]) -> usize {
    let mut bytes = input.len();
    while let Parsed::Request { request, used } = protocol.parse(input) {
        input = &input[used..];
        match request {
            // What follows may be a value.
            Request::Invalid { .. } | Request::Fatal { .. } => return 0,
            _ if is_read(&request) => {}
            _ => bytes = input.len(),
        }
    }
    bytes
}
