//! Checks a worker's file, and stores the worker.

use std::sync::Arc;

use roost_catalog::parse_query;
use roost_failure::Failure;
use roost_jsflow::{TaskSet, printable};
use roost_model::TopicName;
use roost_model::directory::Directory;
use roost_model::limits::{MAX_NAME_BYTES, MAX_TASK_TEXT_BYTES};
use roost_sandbox::Manifest;
use roost_streams_model::tasks::Receipt;
use roost_streams_model::workers::{Worker, WorkerOutput};

use super::Deployer;
use crate::admission::{check_retention, check_stream};
use crate::workers::limits;

/// A worker may declare this many queries, and as many streams.
const MAX_DECLARED: usize = 16;

impl Deployer {
    pub async fn deploy_worker(
        self: &Arc<Self>,
        name: String,
        file: String,
        text: String,
        pin: Option<String>,
    ) -> Result<Receipt, Failure> {
        let table = self.context.backend.control().table().await?.unwrap_or_default();
        let nodes = Vec::from_iter(table.members.iter().map(|it| it.name.as_str()));
        if let Some(pin) = pin.as_deref().filter(|pin| !nodes.contains(pin)) {
            let message = format!("no node is named {pin:?}; there are: {}", nodes.join(", "));
            return Err(Failure::bad_request(message));
        }
        let unread = Worker { name, file, text, pin, ..Worker::default() };
        let (deployer, directory) = (self.clone(), self.directory.read().await?);
        let read = tokio::task::spawn_blocking(move || deployer.read_worker(unread, &directory));
        let (new, mut warnings) = read.await?.map_err(Failure::bad_request)?;
        let _turn = self.turn.lock().await;
        let version = self.catalog.deploy_worker(&new).await?;
        self.deploy_edit().await;
        warnings.extend(self.warn_of_worker(&new.name).await);
        Ok(Receipt { version, tasks: vec![new.name], warnings, ..Receipt::default() })
    }

    /// Fills in what the file declares, and gives its warnings. It runs JavaScript, so it blocks.
    fn read_worker(
        &self,
        mut worker: Worker,
        directory: &Directory,
    ) -> Result<(Worker, Vec<String>), String> {
        let file = worker.file.clone();
        check_name("a worker's name", &worker.name)?;
        if worker.text.len() > MAX_TASK_TEXT_BYTES {
            return Err(format!("{file} is larger than {MAX_TASK_TEXT_BYTES} bytes"));
        }
        let process = self.context.sandbox.start_worker(limits(self.context.node.settings()));
        let mut process =
            process.map_err(|error| format!("cannot start the process for JavaScript: {error}"))?;
        let loaded = process.load(&worker.text, Vec::new());
        let (Manifest { queries, streams, strays }, _) = loaded.map_err(|failure| {
            let summary = failure.cause.replace("the function", "it");
            let cause = if failure.detail.is_empty() { summary } else { failure.detail };
            format!("{file} is not a valid worker: {}", printable(&cause))
        })?;
        if !(1..=MAX_DECLARED).contains(&queries.len()) || streams.len() > MAX_DECLARED {
            return Err(format!(
                "{file} must declare 1 to {MAX_DECLARED} queries, and at most {MAX_DECLARED} streams"
            ));
        }
        let known = "init, start, onResult, stop, queries and streams";
        let stray = |name| format!("{file} exports {name:?}, which is not one of {known}");
        let mut warnings = Vec::from_iter(strays.iter().take(MAX_DECLARED).map(stray));
        for (id, sql) in &queries {
            check_name("a query's id", id)?;
            let (task, own) = parse_query(&worker.name, id, sql).map_err(|it| it.to_string())?;
            self.check_one(&task, directory).map_err(|failure| failure.message)?;
            let settings = self.context.node.settings();
            check_retention(&task, settings, directory).map_err(|unfit| unfit.to_string())?;
            warnings.extend(own);
        }
        for (sql, rate) in streams {
            let set = TaskSet::parse(&[(format!("{}.streams.sql", worker.name), sql)])
                .map_err(|it| it.to_string())?;
            let ([schema], []) = (set.streams(), set.tasks()) else {
                let rule = "each `create` must hold exactly one `CREATE STREAM`";
                return Err(format!("in {file}, {rule}"));
            };
            check_stream(schema).map_err(|unfit| unfit.to_string())?;
            let events_per_hour = (rate * 3600.0).ceil() as u64;
            worker.outputs.push(WorkerOutput { schema: schema.clone(), events_per_hour });
            warnings.extend(set.warnings().iter().map(ToString::to_string));
        }
        Ok((Worker { queries, ..worker }, warnings))
    }
}

fn check_name(what: &str, name: &str) -> Result<(), String> {
    let shown = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    let rule = format!("1 to {MAX_NAME_BYTES} ASCII letters, digits, '-', '_' and '.'");
    TopicName::parse(name).map(drop).map_err(|_| format!("{what} is {rule}, not {shown:?}"))
}
