//! Writes a subscription to files, each message once.
//!
//! A file is written as a hidden draft and synced. One commit then moves the cursors past its
//! messages and counts it as written. Only then is it renamed. After a crash, a draft that was
//! counted is renamed, and any other is deleted and written again.

mod drafts;
mod encode;
mod parquet;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use roost_failure::LogLimiter;
use roost_model::cursor::Verdict;
use roost_model::directory::Files;
use roost_records::Folder;
use tokio::time::{Instant, sleep_until};

use self::drafts::{Draft, DraftName};
use self::encode::Encoder;
use super::Shutdown;
use crate::broker::Broker;
use crate::consumer::{Amount, Consumer, Taker};
use crate::error::{ApiError, Code};
use crate::progress::Progress;

const PER_READ: Amount = Amount { messages: 10_000, bytes: 4 << 20 };
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The writer looks for a seek this often, so that none waits for the open file.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// Any time will do: the writer acknowledges at once, in a copy that nobody else sees.
const LEASE_MS: u64 = 3_600_000;

#[derive(Debug, thiserror::Error)]
enum WriteError {
    #[error("a seek, or another node, has taken the subscription over")]
    Overtaken,
    #[error(transparent)]
    Backend(#[from] ApiError),
    #[error(transparent)]
    Disk(#[from] io::Error),
}

/// The folder that the files lie in, below the setting `topics.folder`.
pub fn folder_of(files: &Files) -> String {
    match files.prefix.rsplit_once('/') {
        Some((inner, _)) => format!("{}/{inner}", files.folder),
        None => files.folder.clone(),
    }
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

async fn resolve(broker: &Broker, files: &Files) -> io::Result<PathBuf> {
    let settings = &broker.settings;
    let root = settings.topics.folder.clone().unwrap_or_else(|| settings.data_dir.join("files"));
    let folder = folder_of(files);
    let resolve = move |root| Folder::Under(root).resolve(&folder).map_err(io::Error::other);
    on_disk(move || resolve(std::path::absolute(root)?)).await
}

/// Finishes or deletes the drafts that earlier writers left on this node's disk.
async fn sweep(broker: &Broker, consumer: &Consumer, files: &Files) -> Result<(), WriteError> {
    let (folder, id) = (resolve(broker, files).await?, consumer.subscription.id);
    // In this order, no draft is judged by a state that is older than it.
    let found = on_disk(move || drafts::find(&folder, id)).await?;
    if !found.is_empty() {
        let writers = consumer.store.progress().await?.summary().writers.clone();
        on_disk(move || drafts::resolve(found, &writers)).await?;
    }
    Ok(())
}

/// Runs on the nodes that do not write, as one of them may have done so on a disk of its own.
pub async fn sweep_often(broker: &Broker, consumer: &Consumer, files: &Files, stop: &Shutdown) {
    let mut log = LogLimiter::new(format!("tidy the files of {}", consumer.name));
    loop {
        log.note(sweep(broker, consumer, files).await);
        if !stop.sleep(SWEEP_EVERY).await {
            return;
        }
    }
}

pub async fn write(broker: &Broker, consumer: &Consumer, files: &Files, stop: &Shutdown) {
    let log = LogLimiter::new(format!("write the files of {}", consumer.name));
    let mut writer = Writer { broker, consumer, files, stop, log };
    while let Err(failure) = writer.take_over_and_write().await {
        if let WriteError::Disk(error) = &failure {
            let _ = consumer.store.set_error(Some(format!("cannot write a file: {error}"))).await;
        }
        let has_ended =
            matches!(&failure, WriteError::Backend(error) if error.code == Code::NotFound);
        if !has_ended && !matches!(failure, WriteError::Overtaken) {
            writer.log.note(Err::<(), _>(failure));
        }
        if !stop.sleep(RETRY_AFTER).await {
            return;
        }
    }
}

struct Writer<'w> {
    broker: &'w Broker,
    consumer: &'w Consumer,
    files: &'w Files,
    stop: &'w Shutdown,
    log: LogLimiter,
}

struct OpenFile {
    draft: Draft,
    encoder: Encoder,
    messages: u64,
    bytes: u64,
    due: Instant,
}

impl Writer<'_> {
    async fn take_over_and_write(&mut self) -> Result<(), WriteError> {
        let store = &self.consumer.store;
        let take_over =
            |it: &mut Progress| it.summary_mut().writers.take_over(self.consumer.now_ms());
        let number = store.change(take_over).await?;
        self.consumer.count_drops().await?;
        sweep(self.broker, self.consumer, self.files).await?;
        while !self.stop.is_asked() {
            let mut progress = store.progress().await?;
            if progress.summary().writers.current() != number {
                return Err(WriteError::Overtaken);
            }
            let file = self.fill(&mut progress).await?;
            self.commit(progress, file).await?;
        }
        Ok(())
    }

    /// Reads until a file is due. Without a message, it returns after a while with none.
    async fn fill(&self, progress: &mut Progress) -> Result<Option<OpenFile>, WriteError> {
        let (mut file, mut checked) = (None::<OpenFile>, Instant::now());
        loop {
            let watch = self.broker.watcher.watch(self.consumer);
            let amount = self.room_in(file.as_ref());
            let taken = Taker::new(self.consumer, progress, amount, LEASE_MS).run().await?;
            let ids = Vec::from_iter(taken.messages.iter().map(|delivered| delivered.ack_id));
            progress.settle(&ids, Verdict::Ack, &self.consumer.rules(), self.consumer.now_ms());

            if !ids.is_empty() {
                let mut open = match file.take() {
                    Some(open) => open,
                    None => self.open(progress).await?,
                };
                let messages = Vec::from_iter(taken.messages.into_iter().map(|it| it.message));
                let add = move || {
                    open.bytes = open.encoder.add(&messages)?;
                    open.messages += messages.len() as u64;
                    Ok(open)
                };
                file = Some(on_disk(add).await?);
            }
            let (room, due) = (self.room_in(file.as_ref()), file.as_ref().map(|open| open.due));
            let is_due = due.is_some_and(|due| due <= Instant::now());
            if is_due || room.messages == 0 || room.bytes == 0 || self.stop.is_asked() {
                return Ok(file);
            }
            if !taken.has_more {
                tokio::select! {
                    () = self.stop.asked() => {}
                    () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                    () = watch.changed(false) => {}
                }
            }
            if file.is_none() {
                return Ok(None);
            }
            if checked.elapsed() >= CHECK_EVERY {
                checked = Instant::now();
                if !self.consumer.store.progress().await?.summary().continues(progress.summary()) {
                    return Err(WriteError::Overtaken);
                }
            }
        }
    }

    fn room_in(&self, file: Option<&OpenFile>) -> Amount {
        let (messages, bytes) = file.map_or((0, 0), |open| (open.messages, open.bytes));
        let left = |most: u64, used, cap: usize| most.saturating_sub(used).min(cap as u64) as usize;
        let messages =
            left(self.files.max_messages.unwrap_or(u64::MAX), messages, PER_READ.messages);
        Amount { messages, bytes: left(self.files.max_bytes, bytes, PER_READ.bytes) }
    }

    async fn open(&self, progress: &Progress) -> Result<OpenFile, WriteError> {
        let (folder, format) = (resolve(self.broker, self.files).await?, self.files.format);
        let name =
            DraftName::next(self.consumer.subscription.id, &progress.summary().writers, self.files);
        let due = Instant::now() + Duration::from_millis(self.files.max_duration_ms);
        let open = on_disk(move || {
            let (draft, file) = Draft::create(&folder, name)?;
            Ok(OpenFile { draft, encoder: Encoder::new(format, file)?, messages: 0, bytes: 0, due })
        });
        Ok(open.await?)
    }

    /// Without a file it still records what the filter passed over, and what retention took.
    async fn commit(
        &mut self,
        mut progress: Progress,
        file: Option<OpenFile>,
    ) -> Result<(), WriteError> {
        let mut closed = None;
        if let Some(OpenFile { draft, encoder, .. }) = file {
            closed = Some(on_disk(move || draft.close(encoder.finish()?)).await?);
            let summary = progress.summary_mut();
            summary.writers.commit_file();
            summary.error = None;
        }
        let drops = progress.claim_unlogged_drops(self.consumer.now_ms());
        // If this fails, only the stored state can tell what the draft is. The next sweep asks it.
        if !progress.commit(&*self.broker.backend, self.broker.clock.wall_ms()).await? {
            // No sweep comes for a subscription that has ended.
            let has_ended =
                self.consumer.store.progress().await.is_err_and(|it| it.code == Code::NotFound);
            if let Some(closed) = closed.filter(|_| has_ended) {
                on_disk(move || closed.discard()).await?;
            }
            return Err(WriteError::Overtaken);
        }
        self.consumer.log_drops(drops);
        if let Some(closed) = closed {
            on_disk(move || closed.publish()).await?;
            self.log.note(Ok::<_, WriteError>(()));
        }
        Ok(())
    }
}
