//! Takes a job's results to their topics and their users' nodes.

use std::collections::{BTreeMap, BTreeSet};

use roost_client::Source;
use roost_failure::Failure;
use roost_jsflow::{FlinkResult, Output, SetAside, Sink};
use roost_model::wire::KeyValue;
use roost_model::{Event, Layout, Slot, TopicName, UserHash, UserId, feature_key};
use roost_streams_model::StreamsCall;
use roost_streams_model::tasks::{ERASURES_TOPIC, SET_ASIDE_TOPIC};

use crate::FlinkControl;
use crate::job::Job;

/// One request sets at most this many records aside, as one bad source can fail on every event.
const MAX_SET_ASIDE: usize = 100;

/// Sorts one request's results by where they go.
struct Results<'p> {
    job: &'p Job,
    layout: &'p Layout,
    now_ms: u64,
    events: BTreeMap<TopicName, Vec<(Slot, Event)>>,
    /// The last write of each key.
    keys: BTreeMap<String, (Slot, KeyValue)>,
    set_aside: usize,
}

impl FlinkControl {
    /// Returns once they are in the log and the queue. A repeat changes nothing.
    pub(crate) async fn take_results(&self, job: &Job, lines: &[u8]) -> Result<(), Failure> {
        let (task, life, layout) = (&*job.task, job.entry.task.life, self.cluster.layout());
        let scope = format!("{} {}", task.name(), life.created_ms);
        let (now_ms, events, keys) = (self.clock.wall_ms(), BTreeMap::new(), BTreeMap::new());
        let mut sorted = Results { job, layout, now_ms, events, keys, set_aside: 0 };
        let mut results = FlinkResult::parse_all(task, lines).map_err(Failure::bad_request)?;
        // Read first, so that the owners look only for those who are erased from here on.
        let erasures = TopicName::parse(ERASURES_TOPIC).map_err(Failure::bad_request)?;
        let erasures_seen = self.backend.topics().heads(&erasures).await?;
        self.drop_erased(job, &mut results).await?;
        for result in results {
            let was_sent = life.cutover.is_some_and(|cutover| result.time() <= cutover);
            result.deliver(task, &mut |output| match output {
                Output::Records { .. } | Output::SetAside(_) if was_sent => {}
                _ => sorted.take(output, &|| result.id(&scope)),
            });
        }
        for (topic, events) in sorted.events {
            let sent =
                self.cluster.publish_to_slots(&topic, events, Source::Roost, self.timeouts());
            sent.await.into_result()?;
        }
        let seen = |slot: Slot| erasures_seen.get(slot.index()).copied();
        let call = |keys: &[_]| StreamsCall::store_results(keys, seen);
        self.cluster.deliver(sorted.keys.into_values().collect(), self.timeouts(), call).await
    }

    /// A job keeps the events of a user who was erased after it began, until they leave its windows.
    async fn drop_erased(&self, job: &Job, results: &mut Vec<FlinkResult>) -> Result<(), Failure> {
        let users = BTreeSet::from_iter(results.iter().filter_map(|it| it.user(&job.task)));
        let users = Vec::from_iter(users);
        let times = self.backend.topics().erased_at(&users).await?;
        let since_it_began = |(user, at_ms): (UserId, Option<u64>)| {
            Some((user, at_ms.filter(|at_ms| *at_ms >= job.version())? as i64))
        };
        let erased = BTreeMap::from_iter(users.into_iter().zip(times).filter_map(since_it_began));
        if !erased.is_empty() {
            results.retain(|result| {
                let at_ms = result.user(&job.task).and_then(|user| erased.get(&user));
                !at_ms.is_some_and(|at_ms| result.may_rest_on_events_until(&job.task, *at_ms))
            });
        }
        Ok(())
    }
}

impl Results<'_> {
    fn take(&mut self, output: Output, id: &dyn Fn() -> String) {
        let Job { task, schemas, entry } = self.job;
        match output {
            Output::Records { sink, firing, rows } => {
                let Some(Sink::Stream(topic)) = task.sinks().nth(sink) else { return };
                let schema = schemas.iter().find(|it| it.topic == *topic);
                for row in rows {
                    let refused = |cause: String| task.refused(sink, firing, row, &cause, "");
                    match firing.checked_event_of(row, schema) {
                        Ok(event) => self.add(topic, event, id()),
                        Err(cause) => self.set_aside(&refused(cause.to_string()), id()),
                    }
                }
            }
            Output::Keyed { sink, name, json, expires_at, .. } => {
                let key = match (task.sinks().nth(sink), UserId::parse(name)) {
                    (Some(Sink::Feature(feature)), Some(user)) => feature_key(&user, feature),
                    _ => name.into(),
                };
                // Any node takes a replicated key, as long as it is always the same one.
                let any = || self.layout.place(UserHash::of(key.as_bytes()));
                let place = self.layout.place_of_key(key.as_bytes()).unwrap_or_else(any);
                // Flink renews a value one checkpoint later than the local engine would.
                let expires_at = expires_at.map(|at| at + entry.terms.checkpoint_ms as i64);
                let expires_at = task.expiry_time(expires_at);
                let pair = KeyValue::of_task(key.clone(), json.map(Into::into), expires_at);
                self.keys.insert(key, (place.slot, pair));
            }
            Output::SetAside(aside) => self.set_aside(aside, id()),
            Output::Written { .. } => {}
        }
    }

    fn set_aside(&mut self, aside: &SetAside, id: String) {
        self.set_aside += 1;
        if let (Ok(topic), ..=MAX_SET_ASIDE) = (TopicName::parse(SET_ASIDE_TOPIC), self.set_aside) {
            self.add(&topic, aside.to_event(self.job.task.name(), self.now_ms), id);
        }
    }

    fn add(&mut self, topic: &TopicName, event: Event, id: String) {
        let owner = event.user.as_ref().map_or_else(|| UserHash::of(id.as_bytes()), UserId::hash);
        let placed = (self.layout.place(owner).slot, Event { id: Some(id), ..event });
        self.events.entry(topic.clone()).or_default().push(placed);
    }
}
