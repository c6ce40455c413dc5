//! Files, sockets and Kafka topics whose JSON becomes a topic's events.

mod bookmark;
mod file;
mod generation;
mod kafka;
mod lines;
mod publisher;
mod rotation;
mod socket;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use roost_config::{Input, Source};
use roost_http::{give_way_to_serving, spawn_background_runtime};
use roost_model::TopicName;

use self::file::FileSource;
use self::kafka::KafkaSources;
pub(crate) use self::kafka::RowStore;
use self::publisher::Publisher;
use crate::context::Context;

const POLL_EVERY: Duration = Duration::from_millis(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Sources {
    pub kafka: KafkaSources,
    threads: Vec<JoinHandle<()>>,
    is_stopping: Arc<AtomicBool>,
}

impl Sources {
    pub fn start(context: &Arc<Context>, all: &[Source]) -> io::Result<Self> {
        let kafka = KafkaSources::start(context, all)?;
        let mut sources = Self { kafka, threads: Vec::new(), is_stopping: Arc::default() };
        if all.iter().all(|source| source.kafka().is_some()) {
            return Ok(sources);
        }
        let runtime = spawn_background_runtime("sources")?;
        for source in all {
            let named = |it: io::Error| io::Error::new(it.kind(), format!("source {source}: {it}"));
            let publisher = Publisher {
                context: context.clone(),
                runtime: runtime.clone(),
                topic: TopicName::parse(&source.topic).map_err(io::Error::other)?,
                name: format!("source {source}"),
                is_stopping: sources.is_stopping.clone(),
            };
            let ingest: Box<dyn FnOnce() + Send> = match &source.input {
                Input::Socket(path) => {
                    let (listener, path) = (socket::bind(path).map_err(named)?, path.clone());
                    Box::new(move || socket::serve(&listener, &path, &publisher))
                }
                Input::File(path) => {
                    let file = FileSource::new(path, publisher).map_err(named)?;
                    Box::new(|| file.run())
                }
                Input::Kafka(_) => continue,
            };
            sources.threads.push(thread::Builder::new().name("source".into()).spawn(|| {
                give_way_to_serving();
                ingest();
            })?);
        }
        Ok(sources)
    }

    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let ended = async {
            while self.threads.iter().any(|thread| !thread.is_finished()) {
                tokio::time::sleep(POLL_EVERY).await;
            }
        };
        let all_ended = async { tokio::join!(ended, self.kafka.stop()) };
        let _ = tokio::time::timeout(STOP_TIMEOUT, all_ended).await;
    }
}
