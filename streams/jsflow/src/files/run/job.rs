//! Some tasks of a run as one Flink job: its plan, the pages of its input, and its results so far.

use std::fmt::Write;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::Runner;
use crate::cost::Mode;
use crate::files::log::{FileLog, Topic};
use crate::flink::{FlinkResult, PLAN_FORMAT};
use crate::plan::Task;
use crate::row::NO_TIME;
use crate::services::{Entry, Scripts};
use crate::value::Value;

const PAGE_RECORDS: usize = 2000;

enum Source<'j> {
    Topic(&'j Topic),
    Stored(&'j str, &'j [Value]),
}

impl Source<'_> {
    fn records(&self) -> usize {
        match self {
            Self::Topic(topic) => topic.events() as usize,
            Self::Stored(_, records) => records.len(),
        }
    }
}

struct Part<'j> {
    task: &'j Arc<Task>,
    /// Each input's index among the job's sources.
    sources: Vec<usize>,
    last_event_ms: Option<i64>,
    results: Mutex<Vec<FlinkResult>>,
}

pub struct FileJob<'j> {
    pub mode: Mode,
    /// The log's topics come first, as their order decides between events of one time.
    sources: Vec<Source<'j>>,
    parts: Vec<Part<'j>>,
    scripts: &'j dyn Scripts,
}

impl<'j> FileJob<'j> {
    pub(super) fn new(
        runners: impl Iterator<Item = &'j Runner>,
        log: &'j FileLog,
        mode: Mode,
        scripts: &'j dyn Scripts,
    ) -> Self {
        let mut sources = Vec::from_iter(log.topics.iter().map(Source::Topic));
        let parts = Vec::from_iter(runners.map(|runner| {
            let task = runner.engine.task();
            let mut own = Vec::from_iter(
                task.inputs.iter().map(|it| it.topic().and_then(|it| log.index_of(it))),
            );
            let last_of = |topic: &Topic| topic.time_after(topic.events().checked_sub(1)?);
            let last_event_ms =
                own.iter().flatten().filter_map(|&at| last_of(&log.topics[at])).max();
            for ((input, records), (_, file)) in runner.stored.iter().zip(task.stored_inputs()) {
                own[*input] = Some(sources.len());
                sources.push(Source::Stored(&file.path, records));
            }
            Part {
                task,
                sources: own.into_iter().flatten().collect(),
                last_event_ms,
                results: Mutex::default(),
            }
        }));
        Self { mode, sources, parts, scripts }
    }

    /// The job calls `URL/sources/N/PAGE`, `URL/tasks/N/results` and `URL/tasks/N/udf/SITE`.
    pub fn plan(&self, url: &str) -> Json {
        let source = |(index, source): (usize, &Source)| {
            let name = match source {
                Source::Topic(topic) => topic.name.as_str(),
                Source::Stored(path, _) => path,
            };
            let pages = source.records().div_ceil(PAGE_RECORDS);
            json!({ "name": name, "url": format!("{url}/sources/{index}"), "pages": pages })
        };
        let task = |(index, part): (usize, &Part)| {
            part.task.flink_plan(&format!("{url}/tasks/{index}"), &part.sources, part.last_event_ms)
        };
        let names = Vec::from_iter(self.parts.iter().map(|part| part.task.name()));
        json!({
            "format": PLAN_FORMAT,
            "name": format!("roost flow run: {}", names.join(", ")),
            "sources": Json::from_iter(self.sources.iter().enumerate().map(source)),
            "tasks": Json::from_iter(self.parts.iter().enumerate().map(task)),
        })
    }

    /// Returns a page of a source. Each line is a time, an index and a record.
    pub fn page(&self, source: usize, page: usize) -> Option<String> {
        let (source, start) = (self.sources.get(source)?, page.checked_mul(PAGE_RECORDS)?);
        let mut lines = String::new();
        for index in (start..source.records()).take(PAGE_RECORDS) {
            let _ = match source {
                Source::Stored(_, all) => writeln!(lines, "{NO_TIME} {index} {}", all[index]),
                Source::Topic(topic) => {
                    let Entry { time_ms, json, .. } = topic.entry(index as u64 + 1);
                    writeln!(lines, "{time_ms} {index} {}", json.replace(['\n', '\r'], " "))
                }
            };
        }
        Some(lines)
    }

    pub fn answer_udf(&self, task: usize, site: usize, lines: &[u8]) -> io::Result<String> {
        self.part(task)?.task.answer_flink_udf(site, lines, self.scripts)
    }

    pub fn take_results(&self, task: usize, lines: &[u8]) -> io::Result<()> {
        let part = self.part(task)?;
        part.results
            .lock()
            .extend(FlinkResult::parse_all(part.task, lines).map_err(io::Error::other)?);
        Ok(())
    }

    /// Returns each task's results.
    pub(super) fn into_results(self) -> impl Iterator<Item = Vec<FlinkResult>> {
        self.parts.into_iter().map(|part| part.results.into_inner())
    }

    fn part(&self, task: usize) -> io::Result<&Part<'j>> {
        self.parts.get(task).ok_or_else(|| io::Error::other("the job has no such task"))
    }
}
