//! Reads a node's partitions: one thread fetches and parses a batch while the one before is sent.

use std::sync::Arc;
use std::thread;

use roost_config::Format;
use roost_failure::{Failure, LogLimiter};
use roost_kafka::{Events, Fetched, Gap, Message, Reader, Table};
use roost_model::source::Position;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::bookmarks::{Bookmarks, Share};
use super::events::EventBatch;
use super::rows::RowBatch;
use super::{Ingest, RETRY, Stop, stopped};

struct Batch {
    content: Option<Content>,
    gaps: Vec<Gap>,
    /// Where it leaves each partition that it moves.
    ends: Vec<(i32, Position)>,
}

enum Content {
    Events(EventBatch),
    Rows(RowBatch),
}

impl Ingest {
    /// After a failure it starts again from the bookmarks, as another node would.
    pub(super) async fn read(self: Arc<Self>, share: Share, mut stop: Stop) {
        let (mut log, mut backoff) = (LogLimiter::new(format!("ingest {}", self.title)), RETRY);
        while !share.is_empty() {
            let on_progress = || {
                log.note(Ok::<_, Failure>(()));
                backoff.reset();
            };
            let Err(failure) = self.read_on(&share, &mut stop, on_progress).await else { break };
            log.note(Err::<(), _>(failure));
            if timeout(backoff.next_pause(), stopped(&mut stop)).await.is_ok() {
                break;
            }
        }
    }

    async fn read_on(
        self: &Arc<Self>,
        share: &Share,
        stop: &mut Stop,
        mut on_progress: impl FnMut(),
    ) -> Result<(), Failure> {
        self.check_lease()?;
        let mut bookmarks =
            Bookmarks::take(&*self.backend, &self.id, share, self.context.now_ms()).await?;
        self.status.set_positions(bookmarks.positions());
        let mut batches =
            self.start_fetching(Reader::new(self.topic.clone(), bookmarks.positions()))?;
        loop {
            let batch = tokio::select! {
                biased;
                () = stopped(stop) => return bookmarks.store().await,
                batch = batches.recv() => batch,
            };
            let batch = batch.ok_or_else(|| Failure::unavailable("its thread has ended"))?;
            let permit = bookmarks.begin(&batch.ends, self.context.now_ms()).await?;
            self.report_gaps(&batch.gaps).await?;
            match batch.content {
                Some(Content::Events(events)) => self.publish(events).await?,
                Some(Content::Rows(rows)) => self.store_rows(rows, &permit).await?,
                None => {}
            }
            bookmarks.finish(&batch.ends);
            if !batch.ends.is_empty() {
                self.status.set_positions(batch.ends);
                on_progress();
            }
        }
    }

    /// A node that may have been paused must not send what another has long since sent.
    pub(super) fn check_lease(&self) -> Result<(), Failure> {
        let has_lease = self.context.node.has_lease();
        has_lease.then_some(()).ok_or_else(|| Failure::unavailable("the node has no lease"))
    }

    /// The thread ends once nobody takes its batches.
    fn start_fetching(
        self: &Arc<Self>,
        mut reader: Reader,
    ) -> Result<mpsc::Receiver<Batch>, Failure> {
        let ((sender, batches), ingest, runtime) =
            (mpsc::channel(1), self.clone(), Handle::current());
        let fetching = thread::Builder::new().name("kafka-fetch".into()).spawn(move || {
            let mut log = LogLimiter::new(format!("fetch the messages of {}", ingest.title));
            // Messages gather in the client meanwhile, so a busy source sends few and large batches.
            while let Ok(room) = runtime.block_on(sender.reserve()) {
                let Fetched { messages, gaps, positions, failure } =
                    reader.fetch(ingest.context.now_ms());
                if failure.is_some() || !messages.is_empty() {
                    log.note(failure.as_ref().map_or(Ok(()), Err));
                }
                room.send(Batch { content: ingest.content_of(messages), gaps, ends: positions });
                if failure.is_some() {
                    thread::sleep(RETRY.pause_after(0));
                }
            }
        });
        fetching.map(|_| batches).map_err(|error| Failure::unavailable(error.to_string()))
    }

    fn content_of(&self, messages: Vec<Message>) -> Option<Content> {
        (!messages.is_empty()).then(|| match self.settings.format.clone() {
            Format::Events(fields) => Content::Events(self.events_in(&Events(fields), &messages)),
            Format::Debezium { user_column } => {
                let table = Table { name: self.id.topic.to_string(), user_column };
                Content::Rows(self.rows_in(table, messages))
            }
        })
    }
}
