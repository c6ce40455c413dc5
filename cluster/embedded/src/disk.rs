//! The threads that do the disk's work: a writer with group commit, and two readers.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use roost_backend::{BackendError, Result};
use roost_model::Span;
use tokio::sync::{Semaphore, SetOnce, mpsc, oneshot};

use self::Priority::{Bulk, Urgent};
use crate::files::{Files, Snapshot, failed};
use crate::kv::{Edits, Lookup, Transaction, View};
use crate::versions::{MAX_VERSION_BYTES, Versions};

/// The calls that may wait for one thread, and the most that share a sync.
const WAITING_CALLS: usize = 256;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

type Read = Box<dyn FnOnce(&dyn View) + Send>;
type Write = Box<dyn FnOnce(&dyn Lookup) -> (Edits, Answer) + Send>;
/// Answers a write's caller, given how the sync went.
type Answer = Box<dyn FnOnce(Result<()>)>;
type Synced = Arc<Mutex<Arc<Snapshot>>>;

/// Whether a user's request may be waiting for a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Urgent,
    Bulk,
}

impl From<Span> for Priority {
    fn from(span: Span) -> Self {
        if matches!(span, Span::User(_)) { Urgent } else { Bulk }
    }
}

pub struct Disk {
    writes: mpsc::Sender<Write>,
    urgent_reads: mpsc::Sender<Read>,
    bulk_reads: mpsc::Sender<Read>,
    /// Bulk writes take turns, so no group holds more than one.
    bulk_turn: Arc<Semaphore>,
    /// After a failed write or sync, nothing says what the disk holds. So the failure stays.
    pub failure: Arc<SetOnce<BackendError>>,
    /// Dropped last: the threads end when the channels close.
    _threads: Threads,
}

impl Disk {
    pub fn start(files: Files) -> Result<Self> {
        // A killed process may have left writes that only the page cache holds.
        files.sync()?;
        let synced: Synced = Arc::new(Mutex::new(Arc::new(files.snapshot())));
        let mut threads = Threads(Vec::new());
        let mut reader = |name| {
            let synced = Arc::clone(&synced);
            threads.spawn(name, move |calls| serve_reads(&synced, calls))
        };
        let (urgent_reads, bulk_reads) = (reader("roost-read")?, reader("roost-scan")?);
        let versions = Versions::new(&files.snapshot(), MAX_VERSION_BYTES)?;
        let failure = Arc::new(SetOnce::new());
        let noted = Arc::clone(&failure);
        let writes = threads.spawn("roost-write", move |calls| {
            serve_writes(&files, versions, synced, &noted, calls)
        })?;
        let bulk_turn = Arc::new(Semaphore::new(1));
        Ok(Self { writes, urgent_reads, bulk_reads, bulk_turn, failure, _threads: threads })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        priority: Priority,
        call: impl FnOnce(&dyn View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reads = if priority == Bulk { &self.bulk_reads } else { &self.urgent_reads };
        let (reply, answer) = oneshot::channel();
        let read: Read = Box::new(move |view| drop(reply.send(call(view))));
        in_time(async {
            reads.send(read).await.map_err(failed)?;
            answer.await.map_err(failed)?
        })
        .await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        priority: Priority,
        call: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        in_time(async {
            let turn = match priority {
                Bulk => Some(self.bulk_turn.clone().acquire_owned().await.map_err(failed)?),
                Urgent => None,
            };
            let (reply, answer) = oneshot::channel();
            let write: Write = Box::new(move |base| {
                let (outcome, edits) = match Transaction::run(base, call) {
                    Ok((value, edits)) => (Ok(value), edits),
                    Err(error) => (Err(error), Edits::new()),
                };
                (edits, Box::new(move |synced| drop((reply.send(synced.and(outcome)), turn))))
            });
            self.writes.send(write).await.map_err(failed)?;
            answer.await.map_err(failed)?
        })
        .await
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| failed(format_args!("the disk did not answer in {CALL_TIMEOUT:?}"));
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(late)?
}

fn serve_reads(synced: &Synced, mut calls: mpsc::Receiver<Read>) {
    while let Some(read) = calls.blocking_recv() {
        let snapshot = Arc::clone(&synced.lock());
        read(&*snapshot);
    }
}

fn serve_writes(
    files: &Files,
    mut versions: Versions,
    synced: Synced,
    failure: &SetOnce<BackendError>,
    mut calls: mpsc::Receiver<Write>,
) {
    let mut health = Ok(());
    while let Some(first) = calls.blocking_recv() {
        let waiting = std::iter::from_fn(|| calls.try_recv().ok());
        let (mut answers, mut changed) = (Vec::new(), false);
        for write in std::iter::once(first).chain(waiting).take(WAITING_CALLS) {
            let (edits, answer) = write(&versions.before(&files.snapshot()));
            answers.push(answer);
            if !edits.is_empty() && health.is_ok() {
                changed = true;
                health = versions.follow(&edits).and_then(|()| files.apply(edits));
            }
        }
        if changed {
            health = health.and_then(|()| files.sync());
            match &health {
                Ok(()) => *synced.lock() = Arc::new(files.snapshot()),
                Err(error) => drop(failure.set(error.clone())),
            }
        }
        answers.into_iter().for_each(|answer| answer(health.clone()));
    }
}

/// Joined on drop, so that the folder is unlocked once the backend is gone.
struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    fn spawn<Call: Send + 'static>(
        &mut self,
        name: &str,
        serve: impl FnOnce(mpsc::Receiver<Call>) + Send + 'static,
    ) -> Result<mpsc::Sender<Call>> {
        let (sender, calls) = mpsc::channel(WAITING_CALLS);
        let thread = std::thread::Builder::new().name(name.into()).spawn(|| serve(calls));
        self.0.push(thread.map_err(failed)?);
        Ok(sender)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A thread that panicked has said so itself.
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use futures_util::FutureExt;

    use super::*;

    fn start() -> (tempfile::TempDir, Disk) {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::start(Files::open(folder.path()).unwrap()).unwrap();
        (folder, disk)
    }

    /// Polls a call once, which hands it to its thread.
    fn send<F: Future>(call: F) -> std::pin::Pin<Box<F>> {
        let mut call = Box::pin(call);
        assert!((&mut call).now_or_never().is_none());
        call
    }

    #[tokio::test]
    async fn a_write_is_neither_answered_nor_readable_before_its_group_is_synced() {
        let (_folder, disk) = start();
        let ((open_first, first_gate), (open_second, second_gate)) = (channel(), channel());
        let (entered, second_entered) = oneshot::channel();
        let mut first = send(disk.write(Urgent, move |edit| {
            first_gate.recv().map_err(failed).and_then(|()| edit.add(b"n".into(), 1))
        }));
        let second = send(disk.write(Urgent, move |edit| {
            entered.send(()).unwrap();
            second_gate.recv().map_err(failed).and_then(|()| edit.add(b"n".into(), 1))
        }));
        open_first.send(()).unwrap();
        second_entered.await.unwrap();
        assert!((&mut first).now_or_never().is_none());
        assert_eq!(disk.read(Urgent, |view| view.number(b"n")).await, Ok(0));
        open_second.send(()).unwrap();
        assert_eq!((first.await, second.await), (Ok(1), Ok(2)));
        assert_eq!(disk.read(Urgent, |view| view.number(b"n")).await, Ok(2));
    }

    #[tokio::test]
    async fn an_urgent_write_passes_scans_and_waiting_bulk_writes() {
        let (_folder, disk) = start();
        let ((end_scan, scan_gate), (end_chunk, chunk_gate)) = (channel::<()>(), channel::<()>());
        let scan = send(disk.read(Bulk, move |_| scan_gate.recv().map_err(failed)));
        let chunk = send(disk.write(Bulk, move |_| chunk_gate.recv().map_err(failed)));
        let next_chunk = send(disk.write(Bulk, |edit| edit.add(b"n".into(), 1)));
        let urgent = send(disk.write(Urgent, |edit| edit.add(b"n".into(), 1)));
        end_chunk.send(()).unwrap();
        assert_eq!((urgent.await, chunk.await, next_chunk.await), (Ok(1), Ok(()), Ok(2)));
        end_scan.send(()).unwrap();
        assert_eq!(scan.await, Ok(()));
    }

    #[tokio::test]
    async fn a_call_that_fails_changes_nothing() {
        let (_folder, disk) = start();
        let write = disk.write(Urgent, |edit| edit.add(b"n".into(), 1).and(Err(failed("x"))));
        assert_eq!(write.await, Err::<(), _>(failed("x")));
        assert_eq!(disk.write(Urgent, |edit| edit.number(b"n")).await, Ok(0));
    }
}
