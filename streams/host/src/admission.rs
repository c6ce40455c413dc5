//! What a task must meet, beyond the language, to run on a cluster.

use std::io;
use std::path::PathBuf;

use roost_config::Settings;
use roost_jsflow::{Diagnostic, Sink, Task};
use roost_model::TopicName;
use roost_model::directory::Directory;
use roost_records::Folder;
use roost_sandbox::Sandbox;
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::SET_ASIDE_TOPIC;

use crate::erasures;

#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error(transparent)]
    Text(#[from] Diagnostic),
    #[error("task {task} {cause}")]
    Setting { task: String, cause: String },
    #[error("the topic {0} is Roost's own; give the stream another name")]
    OwnTopic(TopicName),
    #[error("cannot start the process for JavaScript: {0}")]
    Sandbox(#[from] io::Error),
}

/// The retention from which the task could rebuild its windows without a checkpoint.
pub(crate) fn needs_ms(task: &Task) -> u64 {
    // After a move, a stream's missing records are made anew from whole windows.
    task.reach_ms() as u64 * if task.sinks().any(Sink::is_log) { 2 } else { 1 }
}

/// The shortest retention among the topics that the task reads, and that topic.
pub(crate) fn retention_of<'t>(
    task: &'t Task,
    settings: &Settings,
    directory: &Directory,
) -> Option<(u64, &'t TopicName)> {
    let default_ms = settings.topics.retention.as_millis() as u64;
    task.topics().into_iter().map(|topic| (directory.retention_ms(topic, default_ms), topic)).min()
}

/// Whether retention may drop events of the topic that the task's windows still hold.
pub(crate) fn may_outlive_log(
    task: &Task,
    topic: &TopicName,
    settings: &Settings,
    directory: &Directory,
) -> bool {
    let retention_ms = directory.retention_ms(topic, settings.topics.retention.as_millis() as u64);
    let default_bytes = settings.topics.retention_bytes.map(|bytes| bytes as u64);
    task.is_unbounded()
        || retention_ms < task.reach_ms() as u64
        || directory.retention_bytes(topic, default_bytes).is_some()
}

/// Workers' queries and Flink's jobs rebuild their windows from the log.
pub(crate) fn check_retention(
    task: &Task,
    settings: &Settings,
    directory: &Directory,
) -> Result<(), AdmissionError> {
    match retention_of(task, settings, directory) {
        Some((retention_ms, topic)) if retention_ms < needs_ms(task) => {
            Err(AdmissionError::Setting {
                task: task.name().into(),
                cause: format!(
                    "needs {} s of events to rebuild its windows, but the topic {topic} retains {} s \
                 (its own retention, else topics.retention)",
                    needs_ms(task) / 1000,
                    retention_ms / 1000,
                ),
            })
        }
        _ => Ok(()),
    }
}

/// It may start a process, to check the task's JavaScript.
pub fn check_task(
    task: &Task,
    settings: &Settings,
    sandbox: &Sandbox,
) -> Result<(), AdmissionError> {
    let unfit = |cause| Err(AdmissionError::Setting { task: task.name().into(), cause });
    if task.topics().iter().any(|topic| topic.as_str() == SET_ASIDE_TOPIC) {
        return unfit(format!(
            "reads the topic {SET_ASIDE_TOPIC}, where its own failures would come back to it"
        ));
    }
    let read = task.stored_inputs().map(|(_, stored)| stored.path.as_str());
    let mut paths = read.chain(task.sinks().filter_map(Sink::path));
    if let Some(cause) = paths.find_map(|path| resolve(settings, path).err()) {
        return unfit(format!("cannot use a file: {cause}"));
    }
    for sink in task.sinks() {
        let Sink::Key(name) = sink else { continue };
        let keys = format!("{name}:");
        let overlaps = |prefix: &&String| keys.starts_with(*prefix) || prefix.starts_with(&keys);
        if let Some(prefix) = settings.cluster.user_key_prefixes.iter().find(overlaps) {
            return unfit(format!(
                "writes keys named {name}, but keys that start with {prefix:?} belong to users"
            ));
        }
    }
    task.check_scripts(|source| Ok(sandbox.check(source)?))
}

/// The topics that Roost itself writes cannot be declared.
pub fn check_stream(Schema { topic, .. }: &Schema) -> Result<(), AdmissionError> {
    match topic.as_str() == SET_ASIDE_TOPIC || *topic == erasures::topic() {
        true => Err(AdmissionError::OwnTopic(topic.clone())),
        false => Ok(()),
    }
}

pub(crate) fn folder(settings: &Settings) -> io::Result<Folder> {
    let unset = || io::Error::other("set flow.folder to the folder that tasks may read and write");
    settings.flow.folder.clone().map(Folder::Under).ok_or_else(unset)
}

pub(crate) fn resolve(settings: &Settings, path: &str) -> io::Result<PathBuf> {
    folder(settings)?.resolve(path).map_err(io::Error::other)
}
