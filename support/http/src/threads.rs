//! Threads that each run a single-threaded runtime, so a connection never changes core.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use bytes::Bytes;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinError;

use crate::LARGE_BYTES;
use crate::batch::run_batches;

/// A busy thread looks for input after this many turns of its tasks. A request takes a few turns,
/// and the more of them that share a look, the more share a write.
const TASKS_BETWEEN_POLLS: u32 = 256;
/// These look up names, and take work that is too long for a serving thread.
const MAX_BLOCKING_THREADS: usize = 4;
/// Against a busy serving thread, this leaves a seventh of the core.
const BACKGROUND_NICENESS: i32 = 8;

thread_local! {
    static INDEX: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// The serving threads of a process. They run until it exits.
#[derive(Clone)]
pub struct ServingThreads {
    handles: Arc<[Handle]>,
    turn: Arc<AtomicUsize>,
}

impl ServingThreads {
    pub fn start(threads: usize) -> io::Result<Self> {
        let start = |index| {
            let started = spawn_runtime(&format!("serve-{index}"));
            let serve = async move {
                INDEX.set(index);
                run_batches().await;
            };
            started.inspect(|handle| drop(handle.spawn(serve)))
        };
        let handles = (0..threads.max(1)).map(start).collect::<io::Result<_>>()?;
        Ok(Self { handles, turn: Arc::default() })
    }

    /// One thread apart from the serving ones, for traffic that must never delay theirs.
    pub fn dedicated(name: &str) -> io::Result<Self> {
        Ok(Self { handles: Arc::new([spawn_runtime(name)?]), turn: Arc::default() })
    }

    /// The same threads, dealt out in a turn of their own.
    pub fn with_own_turns(&self) -> Self {
        Self { handles: self.handles.clone(), turn: Arc::default() }
    }

    pub fn count(&self) -> usize {
        self.handles.len()
    }

    pub fn all(&self) -> &[Handle] {
        &self.handles
    }

    pub fn first(&self) -> &Handle {
        &self.handles[0]
    }

    /// Takes turns, to spread new connections.
    pub fn next(&self) -> &Handle {
        &self.handles[self.turn.fetch_add(1, Ordering::Relaxed) % self.handles.len()]
    }

    /// The calling thread's own item. All threads past the end of `items` share the last.
    pub fn own<T>(items: &[T]) -> &T {
        &items[INDEX.get().min(items.len() - 1)]
    }
}

/// Starts a thread with a runtime of its own, for work that must not wait behind other work.
pub fn spawn_runtime(name: &str) -> io::Result<Handle> {
    spawn_with(name, MAX_BLOCKING_THREADS)
}

fn spawn_with(name: &str, blocking_threads: usize) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .event_interval(TASKS_BETWEEN_POLLS)
        .max_blocking_threads(blocking_threads)
        .build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// As [`spawn_runtime`], for work that gives way to the serving threads when they share a core.
pub fn spawn_background_runtime(name: &str) -> io::Result<Handle> {
    spawn_waiting_runtime(name, MAX_BLOCKING_THREADS)
}

/// As [`spawn_background_runtime`], where so many blocking calls may hang before one delays another.
pub fn spawn_waiting_runtime(name: &str, blocking_threads: usize) -> io::Result<Handle> {
    let handle = spawn_with(name, blocking_threads)?;
    handle.spawn(async { give_way_to_serving() });
    Ok(handle)
}

/// Lowers the calling thread's priority, and that of the threads that it starts from now on.
pub fn give_way_to_serving() {
    // On Linux this concerns one thread, not its process.
    let niceness = rustix::process::getpriority_process(None).unwrap_or(0).max(BACKGROUND_NICENESS);
    if let Err(error) = rustix::process::setpriority_process(None, niceness) {
        tracing::debug!(%error, "cannot lower a thread's priority");
    }
}

/// Runs `work` on a thread of its own that gives way to serving.
pub async fn in_background<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name(name.into()).spawn(|| {
        give_way_to_serving();
        done.send(work()).is_ok()
    })?;
    result.await.map_err(io::Error::other)
}

/// Runs `work` on `body` at once, unless that is so large that it would hold up the thread.
pub async fn offload_if_large<T: Send + 'static>(
    body: Bytes,
    work: impl FnOnce(Bytes) -> T + Send + 'static,
) -> Result<T, JoinError> {
    match body.len() {
        ..=LARGE_BYTES => Ok(work(body)),
        _ => tokio::task::spawn_blocking(move || work(body)).await,
    }
}

/// Lets the thread's other ready tasks run first. Unlike `yield_now`, it costs no system call.
pub async fn after_other_tasks() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
