//! `roost flow features`: rows, each with its user's features as they were just before its time.

mod replay;
mod survey;
mod timeline;
mod topics;

use std::io;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use roost_model::TopicName;
use roost_records::{Column, RecordFile};

use self::replay::Replay;
use self::survey::Survey;
use self::timeline::Timeline;
use super::RunError;
use super::columns::header_warnings;
use super::topology::{check_inputs, stages};
use crate::engine::SetAside;
use crate::plan::{Task, TaskSet};
use crate::services::{Scripts, Threads};
use crate::value::Projection;

#[derive(Clone, Copy)]
pub struct TrainingOptions<'o> {
    /// The size limit for the file of a `read`.
    pub max_file_bytes: usize,
    pub threads: &'o Threads,
    pub scripts: &'o dyn Scripts,
    /// Whether features may be computed for the rows alone. The values are the same either way.
    pub may_pull: bool,
}

/// Where a training set's results go.
pub struct TrainingOutput<'o> {
    /// Gets each row as JSON on one line, in the order of its file.
    pub row: &'o mut dyn FnMut(&str) -> io::Result<()>,
    pub set_aside: &'o mut dyn FnMut(&Task, &SetAside) -> io::Result<()>,
    /// Is told of each record that has been worked through.
    pub advance: &'o mut dyn FnMut(),
}

pub struct TrainingSet<'o> {
    replay: Replay<'o>,
    inputs: Vec<(usize, RecordFile, Survey)>,
    rows: (RecordFile, Survey),
    warnings: Vec<String>,
}

impl<'o> TrainingSet<'o> {
    /// Reads all files once, to check them and to learn their order. `checked` gets each count of
    /// further records.
    pub fn new(
        tasks: &'o TaskSet,
        mut inputs: Vec<(TopicName, RecordFile)>,
        mut rows: RecordFile,
        options: TrainingOptions<'o>,
        checked: &mut dyn FnMut(usize),
    ) -> Result<Self, RunError> {
        let features = Vec::from_iter(tasks.tasks().iter().flat_map(|task| task.features()));
        if features.is_empty() {
            return Err(RunError::NoFeature);
        }
        let running = behind_features(tasks);
        let names = Vec::from_iter(inputs.iter().map(|(topic, file)| (topic, file.name())));
        check_inputs(tasks, &running, &names)?;
        let mut warnings = Vec::new();
        let replay = Replay::new(tasks, &running, options, &mut warnings)?;
        let survey = Survey::of_rows(&mut rows, &features, &mut warnings, checked)?;

        // Of events of one time, those of the topic that was named first come first.
        let order = Vec::from_iter(inputs.iter().map(|(topic, _)| topic.clone()));
        inputs.sort_by_key(|(topic, _)| order.iter().position(|own| own == topic));
        let (mut surveyed, mut seen) = (Vec::new(), HashMap::<_, HashSet<u128>>::default());
        for (topic, mut file) in inputs {
            let Some(index) = replay.index_of(&topic) else { continue };
            let seen = seen.entry(index).or_default();
            let survey = Survey::of_events(&mut file, seen, &mut warnings, checked)?;
            for task in &running {
                for input in task.inputs.iter().filter(|input| input.topic() == Some(&topic)) {
                    warnings.extend(header_warnings(task, input, file.name(), &survey.columns));
                }
            }
            surveyed.push((index, file, survey));
        }
        let mut known = HashSet::default();
        warnings.retain(|warning| known.insert(warning.clone()));
        Ok(Self { replay, inputs: surveyed, rows: (rows, survey), warnings })
    }

    /// What in the files may not mean what it is read as.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The columns of the rows, if their file is a table.
    pub fn columns(&self) -> &[Column] {
        &self.rows.1.columns
    }

    /// How many rows and events there are. Events after the last row are not worked through.
    pub fn records(&self) -> usize {
        self.rows.1.count + self.inputs.iter().map(|(.., survey)| survey.count).sum::<usize>()
    }

    /// How many of the features are computed for the rows alone.
    pub fn pulled_features(&self) -> usize {
        self.replay.pulled_features()
    }

    pub fn write(&mut self, output: TrainingOutput) -> Result<(), RunError> {
        let Self { replay, inputs, rows: (file, survey), .. } = self;
        let TrainingOutput { row: emit, set_aside, advance } = output;
        let events = inputs.iter_mut().map(|(topic, file, survey)| {
            Ok((*topic, Timeline::new(file, survey, replay.fields_of(*topic))?))
        });
        let mut events = events.collect::<Result<Vec<_>, RunError>>()?;
        let mut rows = Timeline::new(file, survey, Projection::NOTHING)?;
        // Rows that are out of order wait here until the last has its features.
        let mut finished =
            vec![Box::<str>::default(); if survey.is_ordered { 0 } else { survey.count }];
        let mut line = Vec::new();
        while let Some(row) = rows.current() {
            loop {
                let times = events.iter().enumerate();
                let next = times.filter_map(|(at, (_, it))| Some((it.time()?, at))).min();
                let Some((_, at)) = next.filter(|(time, _)| *time < row.time) else { break };
                let (topic, timeline) = &mut events[at];
                timeline.current().map(|it| replay.publish(*topic, &it, set_aside)).transpose()?;
                timeline.advance()?;
                advance();
            }
            line.clear();
            push_unclosed(row.json, &mut line);
            replay.push_features(row.user(), row.time - 1, &mut line, set_aside)?;
            line.push(b'}');
            let json = str::from_utf8(&line).map_err(io::Error::other)?;
            match finished.get_mut(row.number) {
                Some(place) => *place = json.into(),
                None => emit(json)?,
            }
            rows.advance()?;
            advance();
        }
        Ok(finished.iter().try_for_each(|json| emit(json))?)
    }
}

/// Adds an object on one line, without its closing brace.
#[inline]
fn push_unclosed(json: &str, out: &mut Vec<u8>) {
    let json = json.strip_suffix('}').unwrap_or(json).as_bytes();
    match json.contains(&b'\n') || json.contains(&b'\r') {
        false => out.extend_from_slice(json),
        // Valid JSON breaks lines only between tokens.
        true => out.extend(json.split(|it| b"\r\n".contains(it)).flat_map(<[u8]>::trim_ascii)),
    }
}

/// Returns the tasks that can affect a feature, each after those that send to it.
fn behind_features(tasks: &TaskSet) -> Vec<&Arc<Task>> {
    let mut staged = Vec::from_iter(stages(tasks).into_iter().zip(tasks.tasks()));
    staged.sort_by_key(|(stage, _)| *stage);
    let (mut needed, mut read) = (Vec::new(), HashSet::default());
    for (_, task) in staged.into_iter().rev() {
        if task.features().next().is_some() || task.sent_topics().any(|it| read.contains(it)) {
            read.extend(task.topics());
            needed.push(task);
        }
    }
    needed.reverse();
    needed
}
