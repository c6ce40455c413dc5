//! Tasks that run together, and the checks that span them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roost_model::TopicName;
use roost_model::limits::MAX_STREAMS;
use roost_streams_model::schema::Schema;

use super::sinks::checked_name;
use super::{File, Sink, Task};
use crate::diagnostic::{Diagnostic, Problem};
use crate::syntax::{self, FileSyntax, StreamSyntax};

/// Warnings are limited, because showing one takes a pass over its file.
const MAX_WARNINGS_PER_FILE: usize = 10;
/// Tasks are limited, because each is checked against all those before it.
const MAX_PARSED_TASKS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct TaskSet {
    tasks: Vec<Arc<Task>>,
    /// The one task that may write each feature, key or file.
    writers: HashMap<(&'static str, String), Arc<Task>>,
    streams: Vec<Schema>,
    warnings: Vec<Diagnostic>,
}

impl TaskSet {
    /// Takes each file's name and text.
    pub fn parse(files: &[(String, String)]) -> Result<Self, Diagnostic> {
        let mut set = Self::default();
        for (name, text) in files {
            let file = Arc::new(File { name: name.clone(), text: text.clone() });
            let FileSyntax { tasks, streams, warnings } =
                syntax::parse_file(name, text).map_err(|problem| problem.in_file(name, text))?;
            let warnings = warnings.into_iter().take(MAX_WARNINGS_PER_FILE);
            set.warnings.extend(warnings.map(|problem| problem.in_file(name, text)));
            for stream in streams {
                set.declare(stream).map_err(|problem| problem.in_file(name, text))?;
            }
            for task in tasks {
                let task =
                    Task::plan(&task, &file).map_err(|problem| problem.in_file(name, text))?;
                if set.tasks.len() == MAX_PARSED_TASKS {
                    let message = format!("there are over {MAX_PARSED_TASKS} tasks");
                    return Err(task.diagnostic(&task.name_span, message, "run fewer at once"));
                }
                set.add(Arc::new(task))?;
            }
        }
        Ok(set)
    }

    /// Several files may declare one stream, if they agree.
    fn declare(&mut self, StreamSyntax { name, columns }: StreamSyntax) -> Result<(), Problem> {
        let schema = Schema { topic: checked_name(&name, "stream")?, columns };
        match self.streams.iter().find(|other| other.topic == schema.topic) {
            None if self.streams.len() == MAX_STREAMS => {
                let message = format!("there are over {MAX_STREAMS} declared streams");
                return Err(Problem::new(&name.span, message, "declare only those that are read"));
            }
            None => self.streams.push(schema),
            Some(other) if *other == schema => {}
            Some(other) => {
                let hint = format!("the other declaration is {other}");
                let message = "this stream has other columns elsewhere";
                return Err(Problem::new(&name.span, message, hint));
            }
        }
        Ok(())
    }

    /// Each `CREATE STREAM`.
    pub fn streams(&self) -> &[Schema] {
        &self.streams
    }

    /// What in the parsed files is valid, but hardly meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Returns the tasks in the order in which they were added.
    pub fn tasks(&self) -> &[Arc<Task>] {
        &self.tasks
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Task>> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// Refuses a task that is in conflict with those that are there.
    pub fn add(&mut self, task: Arc<Task>) -> Result<(), Diagnostic> {
        let taken = |what: &str, name: &str, span, other: &Task| {
            let hint = format!("rename one; the other is in {}", other.file.name);
            Err(task.diagnostic(span, format!("two {what} are named `{name}`"), &hint))
        };
        if let Some(other) = self.get(&task.name) {
            return taken("tasks", &task.name, &task.name_span, other);
        }
        let upstream = self.leading_to(task.topics());
        let mut own = HashMap::new();
        for output in &task.outputs {
            let span = &task.sites[output.site].span;
            if let Some(target) = output.sink.exclusive() {
                if let Some(other) = self.writers.get(&target).or(own.get(&target)) {
                    return taken(target.0, &target.1, span, other);
                }
                own.insert(target, Arc::clone(&task));
            }
            if let Sink::Stream(topic) = &output.sink
                && upstream.contains(topic)
            {
                return Err(task.diagnostic(
                    span,
                    format!("the records of `{}` would come back to it in a cycle", task.name),
                    match task.is_query() {
                        true => "send them elsewhere with `INSERT INTO other`",
                        false => "send them elsewhere with `tostream(\"other\")`; a bare `tostream` uses the task's name",
                    },
                ));
            }
        }
        self.writers.extend(own);
        self.tasks.push(task);
        Ok(())
    }

    /// The topics, and those whose events lead to one of them.
    fn leading_to<'t>(&'t self, mut unvisited: Vec<&'t TopicName>) -> HashSet<&'t TopicName> {
        let mut senders = HashMap::<&TopicName, Vec<&Task>>::new();
        for task in &self.tasks {
            task.sent_topics().for_each(|topic| senders.entry(topic).or_default().push(task));
        }
        let mut reached = HashSet::new();
        while let Some(topic) = unvisited.pop() {
            reached.insert(topic);
            unvisited.extend(senders.remove(topic).into_iter().flatten().flat_map(Task::topics));
        }
        reached
    }
}
