//! Checks a submission against what only a node knows: its files, its sandbox and its memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use roost_catalog::Submission;
use roost_failure::Failure;
use roost_jsflow::{Candidate, Task, TaskSet, choose, read_stored};
use roost_model::directory::Directory;
use roost_model::limits::MAX_TASK_TEXT_BYTES;
use roost_streams_model::tasks::{History, Receipt, Start};

use super::Deployer;
use crate::admission::{check_retention, check_stream, check_task, may_outlive_log, resolve};
use crate::context::Context;
use crate::deployment::Deployed;
use crate::traffic;

type Result<T, E = Failure> = std::result::Result<T, E>;
type Files = Vec<(String, String)>;
/// A submission, and its tasks with the measures of their files.
type Checked = (Submission, Vec<Arc<Deployed>>);

impl Deployer {
    /// Unless it `stores`, it only refuses what it would refuse.
    pub async fn submit(
        self: &Arc<Self>,
        only: Option<String>,
        (files, start): (Files, Start),
        stores: bool,
    ) -> Result<Receipt, Failure> {
        let (mut submission, new) = self.checked(only, files).await?;
        let is_unread = |it: &&History| new.iter().all(|new| !new.topics.contains(&it.topic));
        if let Some(History { topic, .. }) = start.history.iter().find(is_unread) {
            return Err(Failure::bad_request(format_args!(
                "no task here reads {topic}, which has a history"
            )));
        } else if start.history.iter().any(|it| !it.source.is_history()) {
            return Err(Failure::bad_request("a history must be in a topic of its own"));
        }
        submission.history = start.history;
        let _turn = self.turn.lock().await;
        let restarts = self.catalog.check(&submission).await?;
        let warnings = self.check_gaps(&restarts, start.allows_gaps).await?;
        self.check_memory(&new).await?;
        let mut version = 0;
        if stores {
            version = self.catalog.submit(&submission).await?;
            self.deploy_edit().await;
        }
        let tasks = submission.tasks.iter().map(|task| task.name().into()).collect();
        let streams = submission.streams.iter().map(ToString::to_string).collect();
        Ok(Receipt { version, tasks, streams, warnings })
    }

    pub async fn check_for_flink(self: &Arc<Self>, files: Files) -> Result<Receipt, Failure> {
        let (submission, _) = self.checked(None, files).await?;
        if !submission.streams.is_empty() {
            return Err(Failure::bad_request("submit `CREATE STREAM` without --engine flink"));
        }
        let (settings, directory) = (self.context.node.settings(), self.directory.read().await?);
        let covered =
            submission.tasks.iter().try_for_each(|it| check_retention(it, settings, &directory));
        covered.map_err(Failure::bad_request)?;
        self.catalog.check_for_flink(&submission).await?;
        let current = self.context.registry.current();
        let mut tasks = Vec::from_iter(submission.tasks.iter().map(|it| it.name().to_owned()));
        tasks.retain(|name| current.tasks.contains_key(name));
        Ok(Receipt { tasks, ..Receipt::default() })
    }

    async fn checked(self: &Arc<Self>, only: Option<String>, files: Files) -> Result<Checked> {
        let (deployer, directory) = (self.clone(), self.directory.read().await?);
        tokio::task::spawn_blocking(move || deployer.check(only, &files, &directory)).await?
    }

    /// It reads files and runs JavaScript, so it blocks.
    fn check(&self, only: Option<String>, files: &Files, directory: &Directory) -> Result<Checked> {
        if let Some((file, _)) = files.iter().find(|(_, text)| text.len() > MAX_TASK_TEXT_BYTES) {
            let message = format!("{file} is larger than {MAX_TASK_TEXT_BYTES} bytes; split it");
            return Err(Failure::bad_request(message));
        }
        let set = TaskSet::parse(files).map_err(Failure::bad_request)?;
        let mut tasks = set.tasks().to_vec();
        tasks.retain(|task| only.as_ref().is_none_or(|name| name == task.name()));
        let new =
            tasks.iter().map(|task| self.check_one(task, directory)).collect::<Result<_, _>>()?;
        set.streams().iter().try_for_each(check_stream).map_err(Failure::bad_request)?;
        let found = Vec::from_iter(set.tasks().iter().map(|task| task.name())).join(", ");
        match (tasks.is_empty() && (!found.is_empty() || set.streams().is_empty()), only) {
            (false, _) => Ok((
                Submission { tasks, streams: set.streams().to_vec(), history: Vec::new() },
                new,
            )),
            (true, Some(name)) if !found.is_empty() => Err(Failure::bad_request(format_args!(
                "the text has no task named {name:?}, only {found}"
            ))),
            (true, _) => Err(Failure::bad_request("the text has no `register task`, and no query")),
        }
    }

    /// Checks one task and measures its files, so it blocks.
    pub fn check_one(&self, task: &Arc<Task>, directory: &Directory) -> Result<Arc<Deployed>> {
        let settings = self.context.node.settings();
        check_task(task, settings, &self.context.sandbox).map_err(Failure::bad_request)?;
        let deployed = Deployed::new(task.clone(), None);
        let is_short = |topic| may_outlive_log(task, topic, settings, directory);
        deployed.is_beyond_retention.store(deployed.topics.iter().any(is_short), Relaxed);
        for (input, stored) in task.stored_inputs() {
            let records = resolve(settings, &stored.path)
                .and_then(|path| read_stored(task, input, &path, settings.flow.memory))
                .map_err(Failure::bad_request)?;
            deployed.status.lock().measures.expect_stored(task, input, &records);
        }
        Ok(deployed)
    }

    /// Judges by this node: the tasks that it runs, and the new ones as if it ran them too.
    async fn check_memory(&self, new: &[Arc<Deployed>]) -> Result<(), Failure> {
        let Context { node, registry, backend, .. } = &*self.context;
        let (flow, mut tasks, mut estimates) =
            (&node.settings().flow, registry.current().tasks.clone(), Vec::new());
        tasks.extend(new.iter().map(|it| (it.task.name().into(), it.clone())));
        let mut samples = traffic::Samples::default();
        for deployed in tasks.values().filter(|it| !it.is_immediate()) {
            let mut status = deployed.status.lock().clone();
            if new.iter().any(|own| Arc::ptr_eq(own, deployed)) {
                status.measures.absorb(&samples.expected(node, &**backend, deployed).await?);
            } else if !status.is_running {
                continue;
            }
            estimates
                .push((&*deployed.task, deployed.estimate(&status.measures, flow.thread_count())));
        }
        let candidates =
            estimates.iter().map(|(task, estimate)| Candidate { task, estimate, current: None });
        choose(&Vec::from_iter(candidates), flow.memory).map(drop).map_err(Failure::conflict)
    }
}
