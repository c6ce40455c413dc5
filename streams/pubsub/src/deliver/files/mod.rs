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
use roost_model::directory::Files;
use roost_records::Folder;
use tokio::time::{Instant, sleep_until};

use self::drafts::{Draft, DraftName};
use self::encode::Encoder;
use super::Stop;
use crate::error::{ApiError, Code};
use crate::feed::{Amount, Attached, Taker};
use crate::hub::Hub;
use crate::progress::{Progress, Verdict};

const PER_READ: Amount = Amount { messages: 10_000, bytes: 4 << 20 };
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// So that a seek does not wait for the open file.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// Any time will do: the writer acknowledges at once, in a copy that nobody else sees.
const LEASE_MS: u64 = 3_600_000;

#[derive(Debug, thiserror::Error)]
enum Setback {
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

async fn resolve(hub: &Hub, files: &Files) -> io::Result<PathBuf> {
    let settings = &hub.settings;
    let root = settings.topics.folder.clone().unwrap_or_else(|| settings.data_dir.join("files"));
    let folder = folder_of(files);
    on_disk(move || {
        Folder::Under(std::path::absolute(root)?).resolve(&folder).map_err(io::Error::other)
    })
    .await
}

/// Finishes or deletes the drafts that earlier writers left on this node's disk.
async fn sweep(hub: &Hub, attached: &Attached, files: &Files) -> Result<(), Setback> {
    let (folder, id) = (resolve(hub, files).await?, attached.subscription.id);
    // In this order, no draft is judged by a state that is older than it.
    let found = on_disk(move || drafts::find(&folder, id)).await?;
    if !found.is_empty() {
        let writers = attached.feed.progress().await?.summary().writers.clone();
        on_disk(move || drafts::resolve(found, &writers)).await?;
    }
    Ok(())
}

/// For the nodes that do not write: one of them may have, on a disk of its own.
pub async fn sweep_often(hub: &Hub, attached: &Attached, files: &Files, stop: &Stop) {
    let mut log = LogLimiter::new(format!("tidy the files of {}", attached.name));
    loop {
        log.note(sweep(hub, attached, files).await);
        if !stop.rest(SWEEP_EVERY).await {
            return;
        }
    }
}

pub async fn write(hub: &Hub, attached: &Attached, files: &Files, stop: &Stop) {
    let log = LogLimiter::new(format!("write the files of {}", attached.name));
    let mut writer = Writer { hub, attached, files, stop, log };
    while let Err(setback) = writer.take_over_and_write().await {
        if let Setback::Disk(error) = &setback {
            let _ = attached.feed.set_trouble(Some(format!("cannot write a file: {error}"))).await;
        }
        let has_ended = matches!(&setback, Setback::Backend(error) if error.code == Code::NotFound);
        if !has_ended && !matches!(setback, Setback::Overtaken) {
            writer.log.note(Err::<(), _>(setback));
        }
        if !stop.rest(RETRY_AFTER).await {
            return;
        }
    }
}

struct Writer<'w> {
    hub: &'w Hub,
    attached: &'w Attached,
    files: &'w Files,
    stop: &'w Stop,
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
    async fn take_over_and_write(&mut self) -> Result<(), Setback> {
        let feed = &self.attached.feed;
        let take_over =
            |it: &mut Progress| it.summary_mut().writers.take_over(self.attached.now_ms());
        let number = feed.change(take_over).await?;
        self.attached.count_drops().await?;
        sweep(self.hub, self.attached, self.files).await?;
        while !self.stop.is_asked() {
            let mut progress = feed.progress().await?;
            if progress.summary().writers.current() != number {
                return Err(Setback::Overtaken);
            }
            let file = self.fill(&mut progress).await?;
            self.commit(progress, file).await?;
        }
        Ok(())
    }

    /// Reads until a file is due. Without a message, it returns after a while with none.
    async fn fill(&self, progress: &mut Progress) -> Result<Option<OpenFile>, Setback> {
        let (mut file, mut checked) = (None::<OpenFile>, Instant::now());
        loop {
            let watch = self.hub.growth.watch(self.attached);
            let amount = self.room_in(file.as_ref());
            let taken = Taker::new(self.attached, progress, amount, LEASE_MS).run().await?;
            let ids = Vec::from_iter(taken.messages.iter().map(|delivered| delivered.ack_id));
            progress.settle(&ids, Verdict::Ack, &self.attached.rules(), self.attached.now_ms());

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
                if !self.attached.feed.progress().await?.summary().continues(progress.summary()) {
                    return Err(Setback::Overtaken);
                }
            }
        }
    }

    fn room_in(&self, file: Option<&OpenFile>) -> Amount {
        let (messages, bytes) = file.map_or((0, 0), |open| (open.messages, open.bytes));
        let left = |most: u64, used, cap: usize| most.saturating_sub(used).min(cap as u64) as usize;
        Amount {
            messages: left(
                self.files.max_messages.unwrap_or(u64::MAX),
                messages,
                PER_READ.messages,
            ),
            bytes: left(self.files.max_bytes, bytes, PER_READ.bytes),
        }
    }

    async fn open(&self, progress: &Progress) -> Result<OpenFile, Setback> {
        let (folder, format) = (resolve(self.hub, self.files).await?, self.files.format);
        let name =
            DraftName::next(self.attached.subscription.id, &progress.summary().writers, self.files);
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
    ) -> Result<(), Setback> {
        let mut closed = None;
        if let Some(OpenFile { draft, encoder, .. }) = file {
            closed = Some(on_disk(move || draft.close(encoder.finish()?)).await?);
            let summary = progress.summary_mut();
            summary.writers.commit_file();
            summary.log = None;
        }
        let drops = progress.claim_unlogged_drops(self.attached.now_ms());
        // If this fails, only the stored state can tell what the draft is. The next sweep asks it.
        if !progress.commit(&*self.hub.backend, self.hub.clock.wall_ms()).await? {
            // No sweep comes for a subscription that has ended.
            let stored = self.attached.feed.progress().await;
            if let Some(closed) =
                closed.filter(|_| stored.is_err_and(|it| it.code == Code::NotFound))
            {
                on_disk(move || closed.discard()).await?;
            }
            return Err(Setback::Overtaken);
        }
        self.attached.log_drops(drops);
        if let Some(closed) = closed {
            on_disk(move || closed.publish()).await?;
            self.log.note(Ok::<_, Setback>(()));
        }
        Ok(())
    }
}
