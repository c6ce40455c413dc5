//! Every change to the catalog. Each is checked against the version that it replaces, so two edits
//! that are in conflict cannot both be stored.

use std::sync::Arc;

use roost_backend::{Backend, Document};
use roost_failure::Failure;
use roost_jsflow::{Task, TaskSet};
use roost_model::Clock;
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::{Catalog, History, Life, OnFlink, Origin, Submitted};
use roost_streams_model::workers::Worker;

use crate::life::{keeps_state, life_after, new_origin, origin_of};
use crate::parsed::Parser;
use crate::{Parsed, rules};

pub struct CatalogEditor {
    document: Document<Catalog>,
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    /// On a node these are the tasks of `--tasks`. An admin address has none.
    from_files: TaskSet,
    parser: Parser,
}

/// Tasks and declared streams that replace their namesakes.
pub struct Submission {
    pub tasks: Vec<Arc<Task>>,
    pub streams: Vec<Schema>,
    /// Each task that reads one of these topics starts anew, from that.
    pub history: Vec<History>,
}

/// A task of a submission that starts without state.
pub struct Restart {
    pub task: Arc<Task>,
    pub history: Vec<History>,
    /// Where the state of the version that it replaces came from, if there is one.
    pub replaces: Option<Origin>,
}

impl CatalogEditor {
    pub fn new(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>, from_files: TaskSet) -> Self {
        let document = Document::new(backend.clone(), clock.clone());
        Self { document, backend, clock, from_files, parser: Parser::default() }
    }

    pub async fn read(&self) -> roost_backend::Result<Arc<Catalog>> {
        self.document.read().await
    }

    pub fn watch(&self, every: std::time::Duration) -> roost_backend::Watch<'_, Catalog> {
        self.document.watch(every)
    }

    /// The last version that was read.
    pub fn cached(&self) -> Arc<Catalog> {
        self.document.cached()
    }

    pub fn parse(&self, catalog: &Catalog) -> Parsed {
        self.parser.parse(catalog, &self.from_files, &[])
    }

    /// Refuses what [`submit`](Self::submit) would, and stores nothing.
    pub async fn check(&self, submission: &Submission) -> Result<Vec<Restart>, Failure> {
        self.enter(&mut Catalog::clone(&*self.read().await?), submission)
    }

    /// As [`check`](Self::check), for tasks that may replace those on Flink.
    pub async fn check_for_flink(&self, submission: &Submission) -> Result<(), Failure> {
        let mut catalog = Catalog::clone(&*self.read().await?);
        catalog.on_flink.retain(|old| submission.tasks.iter().all(|it| it.name() != old.task.name));
        self.enter(&mut catalog, submission).map(drop)
    }

    /// Returns the version that holds the submission.
    pub async fn submit(&self, submission: &Submission) -> Result<u64, Failure> {
        let edit = self.document.edit_async(|mut catalog| async move {
            let restarts = self.enter(&mut catalog, submission)?;
            for Restart { task, .. } in restarts.iter().filter(|it| it.replaces.is_none()) {
                // A node may have raised a namesake's watermarks just after that was removed.
                self.backend.watermarks().forget(task.name()).await?;
            }
            Ok::<_, Failure>(catalog)
        });
        Ok(edit.await?.after.version)
    }

    fn enter(
        &self,
        catalog: &mut Catalog,
        submission: &Submission,
    ) -> Result<Vec<Restart>, Failure> {
        let Submission { tasks, streams, history } = submission;
        let names = Vec::from_iter(tasks.iter().map(|task| task.name()));
        let is_on_flink = |name: &&&str| catalog.on_flink.iter().any(|it| it.task.name == **name);
        if let Some(name) = names.iter().find(is_on_flink) {
            return Err(Failure::conflict(format_args!(
                "task {name} runs on Flink: submit it with --engine flink, or remove it first"
            )));
        }
        catalog.streams.retain(|old| streams.iter().all(|it| it.topic != old.topic));
        catalog.streams.extend_from_slice(streams);
        let (before, now_ms, mut new) = (self.parse(catalog), self.clock.wall_ms(), Vec::new());
        for task in tasks {
            let (name, (file, text)) = (task.name(), task.source());
            let old = before.tasks.iter().chain(&before.displaced).find(|it| it.0.name() == name);
            let is_read = |it: &&History| task.topics().contains(&&it.topic);
            let history = Vec::from_iter(history.iter().filter(is_read).cloned());
            let life = match old {
                // It keeps its entry, and so runs on undisturbed.
                Some((old, Some(_))) if history.is_empty() && old.is_same_as(task) => continue,
                Some((old, life)) => life_after(old, *life, now_ms),
                None => Life { created_ms: now_ms, submitted_ms: now_ms, cutover: None },
            };
            let replaces = old.map(|(old, life)| origin_of(catalog, old, *life));
            let is_kept =
                history.is_empty() && old.is_some_and(|it| keeps_state(task, &it.0, it.1));
            let origin = replaces.clone().filter(|_| is_kept).unwrap_or_else(|| {
                new.push(Restart { task: task.clone(), history: history.clone(), replaces });
                Origin { history, ..new_origin(task, Some(life)) }
            });
            match is_kept || !origin.history.is_empty() {
                true => catalog.origins.insert(name.into(), origin),
                false => catalog.origins.remove(name),
            };
            catalog.tasks.retain(|it| it.name != name);
            let entry = Submitted { name: name.into(), file: file.into(), text: text.into(), life };
            catalog.tasks.push(entry);
        }
        self.check_rules(catalog, &names).map(|()| new)
    }

    /// Earlier tasks' conflicts do not count, but only those of the `changed` ones.
    fn check_rules(&self, catalog: &Catalog, changed: &[&str]) -> Result<(), Failure> {
        let parsed = self.parser.parse(catalog, &self.from_files, changed);
        match changed.iter().find_map(|name| parsed.left_out.get(*name)) {
            Some(conflict) => Err(Failure::conflict(conflict)),
            None => rules::check(catalog, &parsed),
        }
    }

    /// Sets the worker's times, and returns the version that holds it.
    pub async fn deploy_worker(&self, new: &Worker) -> Result<u64, Failure> {
        let edit = self.document.edit_async(|mut catalog| async move {
            let now_ms = self.clock.wall_ms();
            let old = catalog.workers.extract_if(.., |it| it.name == new.name).last();
            let is_new = old.is_none();
            let (created_ms, revision) =
                old.as_ref().map_or((now_ms, 0), |old| (old.created_ms, old.revision));
            let entry = Worker { created_ms, revision, ..new.clone() };
            // A worker that has not changed keeps its entry, and so runs on undisturbed.
            let kept = old.filter(|old| *old == Worker { file: old.file.clone(), ..entry.clone() });
            let revision = now_ms.max(revision + 1);
            catalog.workers.push(kept.unwrap_or(Worker { revision, ..entry }));
            self.check_rules(&catalog, &[])?;
            if is_new {
                self.backend.watermarks().forget(&new.name).await?;
            }
            Ok::<_, Failure>(catalog)
        });
        Ok(edit.await?.after.version)
    }

    /// Each change is the entry that it expects to replace, if any, and the new one.
    pub async fn put_on_flink(
        &self,
        changes: &[(Option<&OnFlink>, &OnFlink)],
    ) -> Result<(), Failure> {
        let names = Vec::from_iter(changes.iter().map(|(_, new)| new.task.name.as_str()));
        let edit = self.document.edit(|catalog| {
            for (&(old, new), name) in changes.iter().zip(&names) {
                let found = catalog.on_flink.extract_if(.., |it| it.task.name == *name).last();
                if found.is_some_and(|it| it != *new && Some(&it) != old) {
                    let message = "someone else is changing the tasks on Flink; try again";
                    return Err(Failure::conflict(message));
                }
                catalog.tasks.retain(|it| it.name != *name);
                catalog.origins.remove(*name);
                catalog.on_flink.push(new.clone());
            }
            self.check_rules(catalog, &names)
        });
        edit.await.map(drop)
    }

    pub async fn remove_from_flink(&self, name: &str) -> Result<(), Failure> {
        self.remove(|catalog| catalog.on_flink.retain(|it| it.task.name != name)).await.map(drop)
    }

    /// Removes a task, or else a declared stream, and returns the version without it. `None` if
    /// there is neither.
    pub async fn remove_task(&self, name: &str) -> Result<Option<u64>, Failure> {
        let catalog = self.read().await?;
        let Some(task) = catalog.tasks.iter().find(|it| it.name == name) else {
            let is_named = |it: &Schema| it.topic.as_str() == name;
            if !catalog.streams.iter().any(is_named) {
                return Ok(None);
            }
            return self.remove(|all| all.streams.retain(|it| !is_named(it))).await.map(Some);
        };
        let version = self
            .remove(|catalog| {
                catalog.tasks.retain(|it| it.name != name);
                catalog.origins.remove(name);
            })
            .await?;
        // A task that hid one from `--tasks` leaves its watermarks to that.
        if task.life.created_ms > 0 {
            self.forget_watermarks(name).await;
        }
        Ok(Some(version))
    }

    /// Says whether there was such a worker.
    pub async fn remove_worker(&self, name: &str) -> Result<bool, Failure> {
        let exists = self.read().await?.workers.iter().any(|it| it.name == name);
        if exists {
            self.remove(|catalog| catalog.workers.retain(|it| it.name != name)).await?;
            self.forget_watermarks(name).await;
        }
        Ok(exists)
    }

    /// A removal checks no rule and compiles nothing, so that what kills the nodes can be taken out.
    async fn remove(&self, remove: impl Fn(&mut Catalog)) -> Result<u64, Failure> {
        let edit = self.document.edit(|catalog| {
            remove(catalog);
            Ok::<_, Failure>(())
        });
        Ok(edit.await?.after.version)
    }

    /// If this fails, the next submission of the name does it.
    async fn forget_watermarks(&self, name: &str) {
        let _ = self.backend.watermarks().forget(name).await;
    }
}
