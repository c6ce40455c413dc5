//! Local files and sockets whose JSON Lines become a topic's events.

mod bookmark;
mod file;
mod generation;
mod inlet;
mod lines;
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

use self::file::Follower;
use self::inlet::Inlet;
use crate::context::Context;

const LOOK_EVERY: Duration = Duration::from_millis(20);
const LET_SOURCES_END: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Sources {
    threads: Vec<JoinHandle<()>>,
    is_stopping: Arc<AtomicBool>,
}

impl Sources {
    pub fn start(context: &Context, all: &[Source]) -> io::Result<Self> {
        let mut sources = Self::default();
        let Some(runtime) = all.first().map(|_| spawn_background_runtime("sources")).transpose()?
        else {
            return Ok(sources);
        };
        for source in all {
            let named = |error: io::Error| {
                io::Error::new(error.kind(), format!("source {source}: {error}"))
            };
            let inlet = Inlet {
                node: context.node.clone(),
                cluster: context.cluster.clone(),
                registry: context.registry.clone(),
                runtime: runtime.clone(),
                topic: TopicName::parse(&source.topic).map_err(io::Error::other)?,
                name: format!("source {source}"),
                is_stopping: sources.is_stopping.clone(),
            };
            let ingest: Box<dyn FnOnce() + Send> = if source.is_socket {
                let (listener, path) =
                    (socket::bind(&source.path).map_err(named)?, source.path.clone());
                Box::new(move || socket::serve(&listener, &path, &inlet))
            } else {
                let follower = Follower::new(&source.path, inlet).map_err(named)?;
                Box::new(|| follower.run())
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
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(LET_SOURCES_END, ended).await;
    }
}
