//! `roost flow`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use roost_jsflow::run_files;
use roost_model::TopicName;

use crate::arguments::FlowCommand;
use crate::inputs::read_tasks;

pub fn run(command: FlowCommand) -> Result<()> {
    match command {
        FlowCommand::Check { path } => {
            let tasks = read_tasks(&path)?;
            tasks.check_per_user()?;
            let names: Vec<&str> = tasks.tasks().iter().map(|task| task.name()).collect();
            println!("{} is valid. Tasks: {}", path.display(), names.join(", "));
        }
        FlowCommand::Run { path, inputs } => {
            let tasks = Arc::new(read_tasks(&path)?);
            let inputs = inputs.iter().map(|input| open_input(input)).collect::<Result<_>>()?;
            let mut out = BufWriter::new(io::stdout().lock());
            let report = run_files(&tasks, inputs, &mut out)?;
            out.flush()?;
            for (task, reason, count) in report.failed {
                eprintln!("task {task} set {count} records aside; the first: {reason}");
            }
        }
    }
    Ok(())
}

fn open_input(input: &str) -> Result<(TopicName, String, Box<dyn BufRead>)> {
    let (topic, path) =
        input.split_once('=').with_context(|| format!("--input {input}: expected TOPIC=FILE"))?;
    let topic = TopicName::parse(topic).with_context(|| format!("--input {input}"))?;
    let file = File::open(path).with_context(|| format!("cannot read {path}"))?;
    Ok((topic, path.into(), Box::new(BufReader::new(file))))
}
