//! A catalog's texts, compiled and set beside a node's own files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use roost_jsflow::{Diagnostic, Task, TaskSet};
use roost_streams_model::tasks::{Catalog, Life, Submitted};
use roost_streams_model::workers::Worker;

use crate::parse_query;

/// What a node runs, given a catalog.
#[derive(Default)]
pub struct Parsed {
    /// A task from `--tasks` has no life.
    pub tasks: Vec<(Arc<Task>, Option<Life>)>,
    pub on_flink: Vec<Arc<Task>>,
    pub workers: Vec<ParsedWorker>,
    /// Says why a task is missing from the lists above, by its name.
    pub left_out: BTreeMap<String, Diagnostic>,
    /// These are left out for a conflict, and may have run before it.
    pub(crate) displaced: Vec<(Arc<Task>, Option<Life>)>,
}

pub struct ParsedWorker {
    pub spec: Worker,
    pub queries: Vec<Arc<Task>>,
}

impl Parsed {
    pub fn all_tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.iter().map(|(task, _)| task).chain(&self.on_flink)
    }
}

/// Keeps what the last catalog compiled to, as an edit changes little of it.
#[derive(Default)]
pub(crate) struct Parser(Mutex<Compiled>);

#[derive(Default)]
struct Compiled {
    /// Each is under its file's name and text.
    files: HashMap<(String, String), TaskSet>,
    /// Each is under its worker's name, its id and its text.
    queries: HashMap<[String; 3], Arc<Task>>,
}

impl Parser {
    /// Takes the tasks on Flink, then the submitted ones, then those `from_files` that neither
    /// replaces, and the `newest` last. One that is in conflict with an earlier is left out.
    pub fn parse(&self, catalog: &Catalog, from_files: &TaskSet, newest: &[&str]) -> Parsed {
        let (mut known, mut used, mut parsed) =
            (self.0.lock(), Compiled::default(), Parsed::default());
        let mut wanted = Vec::new();
        let on_flink = catalog.on_flink.iter().map(|it| (&it.task, true));
        let submitted = on_flink.chain(catalog.tasks.iter().map(|it| (it, false)));
        for (Submitted { name, file, text, life }, is_on_flink) in submitted.clone() {
            let source = (file.clone(), text.clone());
            let set = used.files.remove(&source).or_else(|| known.files.remove(&source));
            match set.map_or_else(|| TaskSet::parse(std::slice::from_ref(&source)), Ok) {
                Ok(set) => {
                    wanted.extend(set.get(name).map(|it| (it.clone(), Some(*life), is_on_flink)));
                    used.files.insert(source, set);
                }
                Err(mistake) => drop(parsed.left_out.insert(name.clone(), mistake)),
            }
        }
        let workers = catalog.workers.iter().filter_map(|it| parse_worker(it, &known, &mut used));
        parsed.workers.extend(workers);
        *known = used;
        let is_own = |task: &&Arc<Task>| submitted.clone().all(|(it, _)| it.name != task.name());
        wanted.extend(from_files.tasks().iter().filter(is_own).map(|it| (it.clone(), None, false)));
        wanted.sort_by_key(|(task, ..)| newest.iter().position(|name| *name == task.name()));
        let mut all = TaskSet::default();
        for (task, life, is_on_flink) in wanted {
            match all.add(task.clone()) {
                Ok(()) if is_on_flink => parsed.on_flink.push(task),
                Ok(()) => parsed.tasks.push((task, life)),
                Err(conflict) => {
                    parsed.left_out.insert(task.name().into(), conflict);
                    parsed.displaced.push((task, life));
                }
            }
        }

        parsed
    }
}

fn parse_worker(spec: &Worker, known: &Compiled, used: &mut Compiled) -> Option<ParsedWorker> {
    let parse = |(id, sql): &(String, String)| {
        let key = [&spec.name, id, sql].map(String::clone);
        let compile = || Some(parse_query(&spec.name, id, sql).ok()?.0);
        let query = known.queries.get(&key).cloned().or_else(compile)?;
        used.queries.insert(key, query.clone());
        Some(query)
    };
    let Some(queries) = spec.queries.iter().map(parse).collect() else {
        tracing::warn!(worker = spec.name, "it is left out: a query is not valid");
        return None;
    };
    Some(ParsedWorker { spec: spec.clone(), queries })
}
