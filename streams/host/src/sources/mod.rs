//! Local files and sockets whose JSON Lines become a topic's events.

mod bookmark;
mod file;
mod generation;
mod lines;
mod publisher;
mod rotation;
mod socket;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use roost_config::Source;
use roost_http::{give_way_to_serving, spawn_background_runtime};
use roost_model::TopicName;

use self::file::FileSource;
use self::publisher::Publisher;
use crate::context::Context;

const POLL_EVERY: Duration = Duration::from_millis(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Sources {
    threads: Vec<JoinHandle<()>>,
    is_stopping: Arc<AtomicBool>,
}

impl Sources {
    pub fn start(context: &Arc<Context>, all: &[Source]) -> io::Result<Self> {
        let mut sources = Self::default();
        if all.is_empty() {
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
            let ingest: Box<dyn FnOnce() + Send> = if source.is_socket {
                let (listener, path) =
                    (socket::bind(&source.path).map_err(named)?, source.path.clone());
                Box::new(move || socket::serve(&listener, &path, &publisher))
            } else {
                let file = FileSource::new(&source.path, publisher).map_err(named)?;
                Box::new(|| file.run())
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
        let _ = tokio::time::timeout(STOP_TIMEOUT, ended).await;
    }
}
