//! Tasks that run together, and the checks that span them.

use std::sync::Arc;

use super::{File, Task};
use crate::diagnostic::Diagnostic;
use crate::syntax;

#[derive(Debug, Default)]
pub struct TaskSet {
    tasks: Vec<Task>,
}

impl TaskSet {
    /// Takes each file's name and text.
    pub fn parse(files: &[(String, String)]) -> Result<Self, Diagnostic> {
        let mut set = Self::default();
        for (name, text) in files {
            let file = Arc::new(File { name: name.clone(), text: text.clone() });
            for task in syntax::parse_tasks(text).map_err(|problem| problem.in_file(name, text))? {
                set.add(Task::plan(task, &file).map_err(|problem| problem.in_file(name, text))?)?;
            }
        }
        Ok(set)
    }

    /// Checks that no result mixes users, so that engines which each see some users get it right.
    pub fn check_per_user(&self) -> Result<(), Diagnostic> {
        self.tasks.iter().try_for_each(Task::check_per_user)
    }

    /// In the order written. An [`Output`](crate::Output) names its task by its index here.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn add(&mut self, task: Task) -> Result<(), Diagnostic> {
        for other in &self.tasks {
            let (what, name, span) = match task.feature() {
                _ if other.name == task.name => ("tasks", task.name(), &task.name_span),
                Some(name) if other.feature() == Some(name) => {
                    ("features", name, &task.sink_site.span)
                }
                _ => continue,
            };
            let hint = format!("rename one; the other is in {}", other.file.name);
            return Err(task.diagnostic(span, format!("two {what} are named `{name}`"), &hint));
        }
        if self.would_feed_itself(&task) {
            return Err(task.diagnostic(
                &task.sink_site.span,
                format!("the records of `{}` would come back to it in a cycle", task.name),
                "send them elsewhere with `tostream(\"other\")`; a bare `tostream` uses the task's name",
            ));
        }
        self.tasks.push(task);
        Ok(())
    }

    fn would_feed_itself(&self, task: &Task) -> bool {
        let mut reached = Vec::from_iter(task.stream());
        let mut visited = 0;
        while let Some(&topic) = reached.get(visited) {
            let readers = self.tasks.iter().filter(|reader| reader.topics.contains(topic));
            for next in readers.filter_map(Task::stream) {
                if !reached.contains(&next) {
                    reached.push(next);
                }
            }
            visited += 1;
        }
        reached.iter().any(|topic| task.topics.contains(topic))
    }
}
