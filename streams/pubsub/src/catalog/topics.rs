//! Which topics exist, and what stands in the way of changing them.

use std::collections::BTreeSet;

use roost_backend::Trim;
use roost_client::{CallTimeouts, Target};
use roost_model::directory::{Directory, Topic};
use roost_model::{CLICKS_TOPIC, IMPRESSIONS_TOPIC, Slot, TopicName};
use roost_streams_model::StreamsCall;
use roost_streams_model::tasks::TopicUse;

use super::insert_new;
use crate::broker::Broker;
use crate::error::{Code, Result, in_doubt, not_found};

/// A repeated notice is known by the event that the first one left there.
const NOTICE_TOPICS: [&str; 2] = [IMPRESSIONS_TOPIC, CLICKS_TOPIC];

impl Broker {
    pub async fn topic_uses(&self, timeouts: CallTimeouts) -> Result<Vec<TopicUse>> {
        Ok(self.cluster.ask(Target::ANY, &StreamsCall::ReportTopics, timeouts).await?)
    }

    /// Events need no topic to be created first, so there are more than the directory declares.
    pub async fn topic_names(
        &self,
        directory: &Directory,
        uses: &[TopicUse],
    ) -> Result<BTreeSet<TopicName>> {
        let sizes = self.backend.topics().sizes().await?;
        let mut names = BTreeSet::from_iter(directory.topics.keys().cloned());
        names.extend(sizes.into_iter().filter(|(_, size)| size.retained() > 0).map(|it| it.0));
        names.extend(directory.subscriptions.values().filter_map(|it| it.source().cloned()));
        names.extend(self.settings.topics.public.iter().flat_map(|name| TopicName::parse(name)));
        names.extend(self.settings.source_topics().flat_map(TopicName::parse));
        names.extend(uses.iter().map(|it| it.topic.clone()));
        names.retain(|name| !name.is_history());
        Ok(names)
    }

    pub async fn require_topic(&self, directory: &Directory, topic: &TopicName) -> Result<()> {
        let exists = directory.topics.contains_key(topic)
            || directory.subscriptions_of(topic).next().is_some()
            || self.topic_names(directory, &[]).await?.contains(topic)
            || self.topic_uses(self.timeouts()).await?.iter().any(|it| it.topic == *topic);
        exists.then_some(()).ok_or_else(|| not_found("topic", topic.as_str()))
    }

    /// A topic that exists only through its events or tasks can still be created, once.
    pub async fn create_topic(&self, name: &TopicName, topic: Topic) -> Result<Directory> {
        self.edit(|it| insert_new(&mut it.topics, "topic", name.clone(), topic.clone())).await
    }

    pub async fn update_topic(
        &self,
        name: &TopicName,
        update: impl Fn(&Topic) -> Result<Topic>,
    ) -> Result<Directory> {
        self.require_topic(&*self.directory().await?, name).await?;
        self.edit(|directory| {
            let topic = directory.topics.entry(name.clone()).or_default();
            *topic = update(topic)?;
            Ok(())
        })
        .await
    }

    pub async fn delete_topic(&self, name: &TopicName) -> Result<()> {
        self.require_topic(&*self.directory().await?, name).await?;
        let uses = self.topic_uses(self.timeouts()).await?;
        let is_public = self.settings.topics.public.iter().any(|public| public == name.as_str());
        let obstacle = match uses.iter().find(|it| it.topic == *name) {
            Some(used) => Some(format!("the task {} names it", used.task)),
            None if is_public => Some("the setting topics.public names it".into()),
            None => NOTICE_TOPICS.contains(&name.as_str()).then(|| "the bidder uses it".into()),
        };
        if let Some(obstacle) = obstacle {
            let message = format!("the topic {name} cannot be deleted: {obstacle}");
            return Err(Code::FailedPrecondition.because(message));
        }

        let topics = self.backend.topics();
        let (tails, heads) = (topics.tails(name).await?, topics.heads(name).await?);
        self.edit(|directory| {
            directory.topics.remove(name);
            directory.snapshots.retain(|_, snapshot| snapshot.topic != *name);
            for subscription in directory.subscriptions.values_mut() {
                subscription.topic.take_if(|topic| topic == name);
            }
            Ok(())
        })
        .await?;
        // Offsets go on from here, so a new topic of this name repeats no message id.
        for ((slot, tail), head) in (0..).map(Slot).zip(tails).zip(heads) {
            if tail < head {
                topics.trim_all(name, slot, Trim::through(head)).await.map_err(in_doubt)?;
            }
        }
        Ok(())
    }

    /// Refuses an edit that leaves a topic with less time than its tasks or notices need.
    pub async fn check_retention(&self, before: &Directory, after: &Directory) -> Result<()> {
        let retention = |it: &Directory, topic| it.retention_ms(topic, self.default_retention_ms());
        let asking = before.subscriptions.values().filter(|it| it.retention_ms.is_some());
        let declared = before.topics.keys().chain(after.topics.keys());
        let mut shortened =
            BTreeSet::from_iter(declared.chain(asking.filter_map(|it| it.source())));
        shortened.retain(|topic| retention(after, topic) < retention(before, topic));
        if shortened.is_empty() {
            return Ok(());
        }
        let uses = self.topic_uses(self.timeouts()).await?;
        let notice_ms = self.settings.bidder.notice_lifetime.as_millis() as u64;
        for topic in shortened {
            let tasks = uses.iter().filter(|it| it.topic == *topic);
            let tasks = tasks.map(|it| (it.needs_ms, format!("the task {}", it.task)));
            let notices = (NOTICE_TOPICS.contains(&topic.as_str()))
                .then(|| (notice_ms, "the setting bidder.notice_lifetime".into()));
            if let Some((needs_ms, who)) = tasks.chain(notices).max()
                && needs_ms > retention(after, topic)
            {
                return Err(Code::FailedPrecondition.because(format_args!(
                    "the topic {topic} would retain {} s, but {who} needs {} s",
                    retention(after, topic) / 1000,
                    needs_ms / 1000,
                )));
            }
        }
        Ok(())
    }
}
