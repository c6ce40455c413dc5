//! Roost's subscriptions, and its topics in the shape of Google Cloud Pub/Sub.

mod broker;
mod catalog;
mod consumer;
mod deliver;
mod error;
mod filter;
mod message;
mod progress;
mod reader;
mod report;
mod rest;
mod tail;
mod watcher;

use std::io;
use std::sync::Arc;

use hyper::Response;
use hyper::http::request::Parts;
use roost_backend::Backend;
use roost_client::ClusterClient;
use roost_config::Settings;
use roost_failure::Failure;
use roost_http::{Body, Upload, response, spawn_waiting_runtime};
use roost_model::{Clock, Session, TopicName};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinHandle, JoinSet};

use crate::broker::Broker;
pub use crate::consumer::Backlog;
use crate::deliver::Shutdown;
use crate::error::{Code, Result};
pub use crate::reader::{Leased, READER_LEASE};
pub use crate::report::{Report, SubscriptionReport, TopicReport};
use crate::rest::Kind;
pub use crate::tail::TailFrom;
use crate::watcher::TopicWatcher;

/// Pub/Sub takes 10 MB of messages, which base64 makes a third larger.
const MAX_PUBLISH_BYTES: usize = 16 << 20;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_DETACHED_CALLS: usize = 4096;
/// So many file subscriptions may hang on their disks before one delays another.
const DISK_THREADS: usize = 64;

/// Says whether a node runs in this process.
pub type IsLocal = Box<dyn Fn(Session) -> bool + Send + Sync>;

/// Whatever subscribers cause runs on one thread of low priority, with its own connections to the
/// backend, so that they delay neither a bid nor a publish.
pub struct PubSub {
    runtime: Handle,
    broker: Arc<Broker>,
    /// Publishing runs on the caller's thread, and so needs connections of its own.
    publishing: Arc<Broker>,
    detached: Arc<Semaphore>,
}

/// The pushes, files and dead letters that fall to one process.
pub struct Deliveries {
    stop_on_drop: watch::Sender<()>,
    running: JoinHandle<()>,
}

impl Deliveries {
    /// Closes the open files, and waits a moment for pushes that are out.
    pub async fn stop(self) {
        drop(self.stop_on_drop);
        let _ = self.running.await;
    }
}

impl PubSub {
    pub fn start(
        backend: &dyn Backend,
        clock: Arc<dyn Clock>,
        cluster: &Arc<ClusterClient>,
        settings: &Settings,
    ) -> io::Result<Arc<Self>> {
        let runtime = spawn_waiting_runtime("subscriptions", DISK_THREADS)?;
        let watcher = Arc::new(TopicWatcher::default());
        let new_broker =
            || Broker::new(backend, clock.clone(), cluster.clone(), settings, watcher.clone());
        let (broker, publishing) = (new_broker(), new_broker());
        runtime.spawn(watcher.poll(broker.backend.clone()));
        let detached = Arc::new(Semaphore::new(MAX_DETACHED_CALLS));
        Ok(Arc::new(Self { runtime, broker, publishing, detached }))
    }

    pub fn deliver(&self, is_local: IsLocal) -> Deliveries {
        let (stop_on_drop, stop) = Shutdown::new();
        let running = self.runtime.spawn(deliver::supervise(self.broker.clone(), is_local, stop));
        Deliveries { stop_on_drop, running }
    }

    /// Makes requests that wait for messages return, now and from now on.
    pub fn close(&self) {
        self.broker.watcher.close();
    }

    /// Answers a request below `/v1/projects/`.
    pub async fn answer(&self, head: Parts, body: Body) -> Response<Body> {
        match self.reply_to(head, body).await {
            Ok(json) => response("application/json", json),
            Err(error) => error.into_response(),
        }
    }

    async fn reply_to(&self, head: Parts, body: Body) -> Result<Vec<u8>> {
        let kind = Kind::of(&head);
        let most = if kind == Kind::Publish { MAX_PUBLISH_BYTES } else { MAX_REQUEST_BYTES };
        let body = Upload::new(&head.headers, body).read(most).await?;
        match kind {
            Kind::Publish => rest::answer(self.publishing.clone(), head, body).await,
            Kind::Pull => self.run_cancellable(rest::answer(self.broker.clone(), head, body)).await,
            Kind::Other => self.run_detached(rest::answer(self.broker.clone(), head, body)).await,
        }
    }

    pub async fn report(&self) -> Result<Report, Failure> {
        let broker = self.broker.clone();
        Ok(self.run_cancellable(async move { broker.report().await }).await?)
    }

    /// Returns one page, in JSON.
    pub async fn tail(&self, topic: TopicName, from: TailFrom) -> Result<Vec<u8>, Failure> {
        let broker = self.broker.clone();
        Ok(self.run_cancellable(async move { broker.tail(&topic, from).await }).await?)
    }

    /// Ends with its caller, so that a pull whose client has gone takes no messages.
    async fn run_cancellable<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let mut aborts_on_drop = JoinSet::new();
        aborts_on_drop.spawn_on(work, &self.runtime);
        let joined = aborts_on_drop.join_next().await.and_then(Result::ok);
        joined.unwrap_or_else(|| Err(cut_short()))
    }

    /// Outlives its caller, so that a change of several steps is not left half made.
    async fn run_detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let permit = self.detached.clone().try_acquire_owned();
        let permit = permit.map_err(|_| Code::Unavailable.because("too many calls at once"))?;
        let running = self.runtime.spawn(async move {
            let _permit = permit;
            work.await
        });
        running.await.unwrap_or_else(|_| Err(cut_short()))
    }
}

fn cut_short() -> error::ApiError {
    Code::Unavailable.because("the call was cut short").after_an_effect()
}
