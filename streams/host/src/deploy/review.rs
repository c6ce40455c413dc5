//! Compares a change of the tasks with what the cluster has: its events, streams and other tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roost_backend::{Backend, ReadRequest};
use roost_failure::Failure;
use roost_jsflow::{Shape, Task, TaskSet, field_warnings, topic_hint};
use roost_model::limits::MAX_TASK_TEXT_BYTES;
use roost_model::{
    AUCTIONS_TOPIC, CLICKS_TOPIC, IMPRESSIONS_TOPIC, NOTICE_FIELDS, Slot, TopicName,
};
use roost_streams_model::review::{Change, Review};
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::History;
use roost_streams_model::tasks::{ERASURES_TOPIC, SET_ASIDE_TOPIC};
use tokio::task::spawn_blocking;

use super::Deployer;

const SAMPLED_TOPICS: usize = 64;
const SAMPLED_PARTITIONS: usize = 256;
const SAMPLED_EVENTS: usize = 4096;
const MAX_TOPIC_WARNINGS: usize = 50;

impl Deployer {
    pub async fn review(&self, change: Change) -> Result<Review, Failure> {
        let registry = &self.context.registry;
        let current = registry.current();
        let (only, files, history) = match change {
            Change::Submit { only, files, history } => (only, files, history),
            Change::Remove { name } => {
                // A namesake from `--tasks` comes back.
                let old = current.all_tasks().filter(|task| task.name() == name);
                let lost_features = lost_features(old, registry.from_files.get(&name));
                return Ok(Review {
                    warnings: self.warn_of_uncovered(&name).await?,
                    lost_features,
                });
            }
        };
        let fits = files.iter().all(|(_, text)| text.len() <= MAX_TASK_TEXT_BYTES);
        // The submission itself says what is wrong with such a text.
        let Some(Ok(set)) = spawn_blocking(move || fits.then(|| TaskSet::parse(&files))).await?
        else {
            return Ok(Review::default());
        };
        let mut tasks = set.tasks().to_vec();
        tasks.retain(|task| only.as_ref().is_none_or(|name| name == task.name()));
        let is_replaced = |old: &Arc<Task>| tasks.iter().any(|new| new.name() == old.name());
        let (replaced, others): (Vec<_>, Vec<_>) =
            current.all_tasks().cloned().partition(is_replaced);
        let lost_features = lost_features(&replaced, &tasks);
        let mut warnings = Vec::from_iter(set.warnings().iter().map(ToString::to_string));
        warnings.extend(self.warn_of_reads(tasks, others, set.streams(), &history).await?);
        Ok(Review { warnings, lost_features })
    }

    /// The worker is deployed already, so a failure only costs the warnings.
    pub(super) async fn warn_of_worker(&self, name: &str) -> Vec<String> {
        let current = self.context.registry.current();
        let queries = current.workers.get(name).into_iter().flat_map(|worker| &worker.queries);
        let (queries, others) = (queries.map(|it| it.task.clone()), current.all_tasks().cloned());
        let (queries, others) = (queries.collect(), others.collect());
        self.warn_of_reads(queries, others, &[], &[]).await.unwrap_or_default()
    }

    async fn warn_of_reads(
        &self,
        tasks: Vec<Arc<Task>>,
        others: Vec<Arc<Task>>,
        declared: &[Schema],
        history: &[History],
    ) -> Result<Vec<String>, Failure> {
        let current = self.context.registry.current();
        let schemas = current.schemas.values().map(Arc::as_ref).chain(declared);
        let schemas = BTreeMap::from_iter(schemas.map(|it| (&it.topic, it)));
        let mut warnings = self.topic_warnings(&tasks, &others, &schemas, history).await?;
        let topics = self.shapes_of_topics(&tasks, &schemas, history).await?;
        warnings.extend(spawn_blocking(move || field_warnings(&tasks, &others, &topics)).await?);
        Ok(warnings)
    }

    /// Names the topics that have had no event, and that nothing in the cluster speaks of.
    async fn topic_warnings(
        &self,
        tasks: &[Arc<Task>],
        others: &[Arc<Task>],
        schemas: &BTreeMap<&TopicName, &Schema>,
        history: &[History],
    ) -> Result<Vec<String>, Failure> {
        let settings = self.context.node.settings();
        let mut known =
            BTreeSet::from_iter(self.context.backend.topics().sizes().await?.into_keys());
        known.extend(self.directory.read().await?.topics.keys().cloned());
        known.retain(|topic| !topic.is_history());
        known.extend(history.iter().map(|file| file.topic.clone()));
        known.extend(schemas.keys().copied().cloned());
        known.extend(tasks.iter().chain(others).flat_map(|task| task.sent_topics()).cloned());
        let named = (settings.source_topics())
            .chain(settings.topics.public.iter().map(String::as_str))
            .chain([IMPRESSIONS_TOPIC, CLICKS_TOPIC, SET_ASIDE_TOPIC, ERASURES_TOPIC])
            .chain((settings.bidder.log_sample > 0).then_some(AUCTIONS_TOPIC));
        known.extend(named.filter_map(|name| TopicName::parse(name).ok()));
        let read =
            tasks.iter().flat_map(|task| task.topics().into_iter().map(move |it| (task, it)));
        let unknown = read.filter(|(_, topic)| !known.contains(topic)).take(MAX_TOPIC_WARNINGS);
        let warning = |(task, topic): (&Arc<Task>, &TopicName)| {
            let (task, hint) = (task.name(), topic_hint(topic, known.iter()));
            format!("task {task} reads the topic `{topic}`, which has had no event yet{hint}")
        };
        Ok(unknown.map(warning).collect())
    }

    /// Leaves out the topics of whose events nothing is known.
    async fn shapes_of_topics(
        &self,
        tasks: &[Arc<Task>],
        schemas: &BTreeMap<&TopicName, &Schema>,
        history: &[History],
    ) -> Result<BTreeMap<TopicName, Shape>, Failure> {
        let mut shapes = BTreeMap::new();
        let topics = BTreeSet::from_iter(tasks.iter().flat_map(|task| task.topics()));
        for (index, topic) in topics.into_iter().enumerate() {
            // Each reason for setting a record aside has fields of its own.
            if index >= SAMPLED_TOPICS || topic.as_str() == SET_ASIDE_TOPIC {
                shapes.insert(topic.clone(), Shape::default());
                continue;
            }
            let mut events = newest_events(&*self.context.backend, topic).await?;
            for file in history.iter().filter(|file| file.topic == *topic) {
                events.extend(newest_events(&*self.context.backend, &file.source).await?);
            }
            let mut promised = Vec::new();
            if matches!(topic.as_str(), IMPRESSIONS_TOPIC | CLICKS_TOPIC) {
                promised.extend(NOTICE_FIELDS);
            }
            let lacks = if let Some(schema) = schemas.get(topic) {
                promised.extend(schema.columns.iter().map(|it| it.name.as_str()));
                promised.extend(["user", "id"]);
                format!("the stream `{topic}` has no column")
            } else if !events.is_empty() {
                format!(
                    "no event in a sample of {} from the topic `{topic}` has the field",
                    events.len()
                )
            } else if !promised.is_empty() {
                format!("the bidder's events in the topic `{topic}` have no field")
            } else {
                continue;
            };
            let sampled = move || Shape::of_sample(&lacks, events.iter().map(String::as_str));
            shapes.insert(topic.clone(), spawn_blocking(sampled).await?.with_fields(promised));
        }
        Ok(shapes)
    }
}

fn lost_features<'t>(
    old: impl IntoIterator<Item = &'t Arc<Task>>,
    new: impl IntoIterator<Item = &'t Arc<Task>>,
) -> Vec<String> {
    let kept = BTreeSet::from_iter(new.into_iter().flat_map(|task| task.features()));
    let before = old.into_iter().flat_map(|task| task.features());
    before.filter(|name| !kept.contains(name)).map(String::from).collect()
}

/// It takes one page of the backend, which also bounds the bytes.
async fn newest_events(backend: &dyn Backend, topic: &TopicName) -> Result<Vec<String>, Failure> {
    let heads = (0..).map(Slot).zip(backend.topics().heads(topic).await?);
    let used = Vec::from_iter(heads.filter(|(_, head)| *head > 0).take(SAMPLED_PARTITIONS));
    if used.is_empty() {
        return Ok(Vec::new());
    }
    let limit = SAMPLED_EVENTS / used.len();
    let want = |(slot, head): (Slot, u64)| ReadRequest {
        slot,
        after: head.saturating_sub(limit as u64),
        limit,
    };
    let wants = Vec::from_iter(used.into_iter().map(want));
    let events = backend.topics().pages(topic, &wants).await?.into_iter().flat_map(|it| it.events);
    Ok(events.filter(|(_, event)| event.is_for_tasks()).map(|(_, event)| event.json).collect())
}
