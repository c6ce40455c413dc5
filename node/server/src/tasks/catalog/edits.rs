//! Checks a submission, and stores the catalog that it makes.

use std::sync::Arc;

use hyper::StatusCode;
use roost_jsflow::{Candidate, Estimate, Task, TaskSet, choose, read_stored};
use roost_model::directory::Directory;
use roost_model::limits::MAX_TASK_TEXT_BYTES;
use roost_model::schema::Schema;
use roost_model::tasks::{Catalog, Life, OnFlink, Receipt, Submitted};
use roost_model::version_after;
use roost_net::Failure;

use super::{Desk, rules};
use crate::tasks::admission::{check_stream, check_task, resolve};
use crate::tasks::board::{Deployed, Deployment};
use crate::tasks::{cutover, traffic};

pub(super) const MAX_EDIT_ATTEMPTS: usize = 20;

type Submission = (Vec<Arc<Deployed>>, Vec<Schema>);

impl Desk {
    pub async fn submit(
        self: &Arc<Self>,
        only: Option<String>,
        files: Vec<(String, String)>,
    ) -> Result<Receipt, Failure> {
        let (new, streams) = self.checked(only, files).await?;
        let _turn = self.turn.lock().await;
        for _ in 0..MAX_EDIT_ATTEMPTS {
            let mut catalog = self.backend.tasks().catalog().await?;
            self.make_room(&mut catalog, &new, &streams).await?;
            for deployed in &new {
                self.enter(&mut catalog, &deployed.task).await?;
            }
            if let Some(version) = self.store(catalog).await? {
                let streams = streams.iter().map(ToString::to_string).collect();
                return Ok(Receipt {
                    version,
                    tasks: names_of(&new),
                    streams,
                    ..Receipt::default()
                });
            }
        }
        Err(too_many_edits())
    }

    /// Refuses what [`submit`](Self::submit) would, and stores nothing.
    pub async fn rehearse(
        self: &Arc<Self>,
        files: Vec<(String, String)>,
    ) -> Result<Receipt, Failure> {
        let (new, streams) = self.checked(None, files).await?;
        let mut catalog = self.backend.tasks().catalog().await?;
        self.make_room(&mut catalog, &new, &streams).await?;
        let streams = streams.iter().map(ToString::to_string).collect();
        Ok(Receipt { tasks: names_of(&new), streams, ..Receipt::default() })
    }

    /// Enters the streams, and checks that the tasks fit beside all else.
    async fn make_room(
        self: &Arc<Self>,
        catalog: &mut Catalog,
        new: &[Arc<Deployed>],
        streams: &[Schema],
    ) -> Result<(), Failure> {
        let names = names_of(new);
        if let Some(OnFlink { task, .. }) =
            catalog.on_flink.iter().find(|it| names.contains(&it.task.name))
        {
            let message = format!(
                "task {} runs on Flink: submit it with --engine flink, or remove it first",
                task.name
            );
            return Err(Failure::refused(StatusCode::CONFLICT, message));
        }
        catalog.streams.retain(|old| streams.iter().all(|it| it.topic != old.topic));
        catalog.streams.extend_from_slice(streams);
        self.check_memory(&self.admit(catalog, new)?, new).await
    }

    pub async fn check_for_flink(
        self: &Arc<Self>,
        files: Vec<(String, String)>,
    ) -> Result<Receipt, Failure> {
        let ((new, streams), catalog) =
            (self.checked(None, files).await?, self.backend.tasks().catalog().await?);
        if !streams.is_empty() {
            return Err(Failure::bad_request("submit `CREATE STREAM` without --engine flink"));
        }
        self.admit(&catalog, &new)?;
        let mut tasks = names_of(&new);
        tasks.retain(|name| self.board.current().tasks.contains_key(name));
        Ok(Receipt { version: catalog.version, tasks, ..Receipt::default() })
    }

    async fn checked(
        self: &Arc<Self>,
        only: Option<String>,
        files: Vec<(String, String)>,
    ) -> Result<Submission, Failure> {
        let (desk, directory) = (self.clone(), self.directory.current(&*self.backend).await?);
        let checked = tokio::task::spawn_blocking(move || desk.check(only, &files, &directory));
        checked.await.map_err(Failure::from)?
    }

    pub(super) fn admit(
        &self,
        catalog: &Catalog,
        new: &[Arc<Deployed>],
    ) -> Result<Deployment, Failure> {
        let (deployment, conflicts) = self.plan(catalog, new);
        // Earlier tasks' conflicts are not this edit's.
        let conflict = conflicts.first().filter(|_| !new.is_empty()).map(ToString::to_string);
        let checked = conflict.map_or_else(|| rules::check(catalog, &deployment), Err);
        checked
            .map(|()| deployment)
            .map_err(|refusal| Failure::refused(StatusCode::CONFLICT, refusal))
    }

    /// A task that has not changed keeps its entry, and so runs on undisturbed.
    async fn enter(&self, catalog: &mut Catalog, task: &Task) -> Result<(), Failure> {
        let (name, now_ms) = (task.name(), self.core.clock.wall_ms());
        let submitted = catalog.tasks.iter().find(|it| it.name == name).and_then(|it| {
            let set = TaskSet::parse(&[(it.file.clone(), it.text.clone())]).ok()?;
            Some((set.get(name)?.clone(), it.life))
        });
        let life = match (submitted, self.board.from_files.get(name)) {
            (Some((old, _)), _) if old.fingerprint() == task.fingerprint() => return Ok(()),
            (Some((old, life)), _) => cutover::life_after(&old, Some(life), now_ms),
            (None, Some(old)) => cutover::life_after(old, None, now_ms),
            (None, None) => {
                // A node may have marked progress for a namesake just after that was removed.
                self.backend.tasks().forget_progress(name).await?;
                Life { created_ms: now_ms, submitted_ms: now_ms, cutover: None }
            }
        };
        let (file, text) = task.source();
        catalog.tasks.retain(|it| it.name != name);
        catalog.tasks.push(Submitted {
            name: name.into(),
            file: file.into(),
            text: text.into(),
            life,
        });
        Ok(())
    }

    /// Reads files and runs JavaScript, so it blocks.
    fn check(
        &self,
        only: Option<String>,
        files: &[(String, String)],
        directory: &Directory,
    ) -> Result<Submission, Failure> {
        if let Some((file, _)) = files.iter().find(|(_, text)| text.len() > MAX_TASK_TEXT_BYTES) {
            return Err(Failure::bad_request(format_args!(
                "{file} is larger than {MAX_TASK_TEXT_BYTES} bytes; split it"
            )));
        }
        let set = TaskSet::parse(files).map_err(Failure::bad_request)?;
        let is_wanted = |task: &&Arc<Task>| only.as_ref().is_none_or(|name| name == task.name());
        let checked =
            set.tasks().iter().filter(is_wanted).map(|task| self.check_one(task, directory));
        let new = checked.collect::<Result<Vec<_>, Failure>>()?;
        set.streams().iter().try_for_each(check_stream).map_err(Failure::bad_request)?;
        let found = Vec::from_iter(set.tasks().iter().map(|task| task.name())).join(", ");
        match (new.is_empty() && (!found.is_empty() || set.streams().is_empty()), only) {
            (false, _) => Ok((new, set.streams().to_vec())),
            (true, Some(name)) if !found.is_empty() => Err(Failure::bad_request(format_args!(
                "the text has no task named {name:?}, only {found}"
            ))),
            (true, _) => Err(Failure::bad_request("the text has no `register task`, and no query")),
        }
    }

    /// It blocks.
    pub(super) fn check_one(
        &self,
        task: &Arc<Task>,
        directory: &Directory,
    ) -> Result<Arc<Deployed>, Failure> {
        let settings = &self.core.settings;
        check_task(task, settings, directory, &self.sandbox).map_err(Failure::bad_request)?;
        let deployed = Deployed::new(task.clone(), None);
        for (input, stored) in task.stored_inputs() {
            let records = resolve(settings, &stored.path)
                .and_then(|path| read_stored(task, input, &path, settings.flow.memory))
                .map_err(Failure::bad_request)?;
            deployed.status.lock().measures.expect_stored(task, input, &records);
        }
        Ok(deployed)
    }

    /// Judges by this node: the tasks that it runs, and the new ones as if it ran them too.
    async fn check_memory(
        &self,
        deployment: &Deployment,
        new: &[Arc<Deployed>],
    ) -> Result<(), Failure> {
        let (settings, mut estimates) = (&self.core.settings, Vec::new());
        for deployed in deployment.tasks.values() {
            let mut status = deployed.status.lock().clone();
            if new.iter().any(|own| Arc::ptr_eq(own, deployed)) {
                let expected = traffic::expected(&self.core, &*self.backend, deployed).await;
                status.measures.absorb(&expected?);
            } else if !status.is_running {
                continue;
            }
            estimates.push((
                &*deployed.task,
                Estimate::of(&deployed.task, &status.measures, settings.flow.thread_count()),
            ));
        }
        let candidates =
            estimates.iter().map(|(task, estimate)| Candidate { task, estimate, current: None });
        let chosen = choose(&Vec::from_iter(candidates), settings.flow.memory);
        chosen
            .map(drop)
            .map_err(|refusal| Failure::refused(StatusCode::CONFLICT, refusal.to_string()))
    }

    /// The new version, or `None` if another node has changed the catalog meanwhile.
    pub(super) async fn store(&self, mut catalog: Catalog) -> Result<Option<u64>, Failure> {
        let replaces = catalog.version;
        catalog.version = version_after(replaces, self.core.clock.wall_ms());
        let stored = self.backend.tasks().put_catalog(replaces, &catalog).await;
        let is_stored = stored.map_err(|error| Failure::from(error).after_an_effect())?;
        if is_stored {
            // Whatever stops it now, the next refresh tries again.
            let _ = self.deploy(&catalog).await;
        }
        Ok(is_stored.then_some(catalog.version))
    }
}

pub(super) fn too_many_edits() -> Failure {
    Failure::unavailable("others keep changing the tasks; try again")
}

fn names_of(tasks: &[Arc<Deployed>]) -> Vec<String> {
    tasks.iter().map(|deployed| deployed.task.name().to_owned()).collect()
}
