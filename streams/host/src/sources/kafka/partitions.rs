//! Follows which partitions a topic has, and where they end.

use std::convert::Infallible;
use std::time::Duration;

use roost_backend::Document;
use roost_config::Start;
use roost_failure::Failure;
use roost_kafka::{KafkaError, Topic};
use roost_model::source::KafkaSources;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Ingest;

const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Ingest {
    /// Keeps the offset at which each partition starts in `starts`.
    pub(super) async fn watch_partitions(&self, starts: &watch::Sender<Vec<i64>>) -> Infallible {
        let sources = Document::new(self.backend.clone(), self.context.node.clock().clone());
        loop {
            let looked = async {
                let has_leader = self.ask(Topic::partitions).await?;
                starts.send_replace(self.register(&sources, has_leader.len()).await?);
                let is_led = |partition: &i32| has_leader.get(*partition as usize) == Some(&true);
                let (own, leaderless): (Vec<_>, Vec<_>) =
                    self.status.partitions().into_iter().partition(is_led);
                let ends = self.offsets(own.clone(), Start::End).await?;
                self.status.set_ends(own.into_iter().zip(ends))?;
                let failure = |it| Failure::unavailable(format!("partition {it} has no leader"));
                leaderless.first().map(failure).map_or(Ok(()), Err)
            };
            self.status.note(looked.await);
            sleep(LOOK_EVERY).await;
        }
    }

    /// The first node to see a partition stores where it starts, so `start` is worked out once.
    async fn register(
        &self,
        sources: &Document<KafkaSources>,
        count: usize,
    ) -> Result<Vec<i64>, Failure> {
        let first = match sources.read().await?.starts.get(&self.id) {
            Some(stored) if stored.len() >= count => return Ok(stored[..count].into()),
            Some(stored) => stored.clone(),
            None => self.offsets((0..count as i32).collect(), self.settings.start).await?,
        };
        let edit = sources.edit(|all| {
            let starts = all.starts.entry(self.id.clone()).or_insert_with(|| first.clone());
            // All that a later partition holds has come since the source began.
            starts.resize(starts.len().max(count), 0);
            Ok::<_, Failure>(())
        });
        Ok(edit.await?.after.starts[&self.id][..count].into())
    }

    async fn offsets(&self, partitions: Vec<i32>, at: Start) -> Result<Vec<i64>, Failure> {
        self.ask(move |topic| topic.offsets(&partitions, at)).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Topic) -> Result<T, KafkaError> + Send + 'static,
    ) -> Result<T, Failure> {
        let topic = self.topic.clone();
        let answer = spawn_blocking(move || question(&topic)).await?;
        answer.map_err(|error| Failure::unavailable(error.to_string()))
    }
}
