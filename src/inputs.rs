//! The files that settings name: tasks and campaigns.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use roost_bidder::Campaigns;
use roost_config::{Settings, Sources};
use roost_jsflow::TaskSet;

const EXAMPLE_TASKS: [(&str, &str); 2] = [
    ("clicks.jsflow", include_str!("../examples/tasks/clicks.jsflow")),
    ("impressions.jsflow", include_str!("../examples/tasks/impressions.jsflow")),
];
const EXAMPLE_CAMPAIGNS: &str = include_str!("../examples/campaigns.toml");

/// What a node runs besides the store.
pub struct Inputs {
    pub tasks: Arc<TaskSet>,
    pub campaigns: Campaigns,
}

impl Inputs {
    pub fn load(settings: &Settings, defaults_to_examples: bool) -> Result<Self> {
        let tasks = match &settings.tasks {
            Some(path) => read_tasks(path)?,
            None if defaults_to_examples => {
                TaskSet::parse(&EXAMPLE_TASKS.map(|(name, text)| (name.into(), text.into())))?
            }
            None => TaskSet::default(),
        };
        tasks.check_per_user()?;
        for task in tasks.tasks() {
            // After a move, a stream's missing records are made anew from whole windows.
            let needed_ms = task.range_ms() * if task.stream().is_some() { 2 } else { 1 };
            ensure!(
                u128::from(needed_ms) <= settings.topics.retention.as_millis(),
                "task {} needs {} s of events to rebuild its windows, but topics.retention is {} s",
                task.name(),
                needed_ms / 1000,
                settings.topics.retention.as_secs(),
            );
        }
        let campaigns = match &settings.campaigns {
            Some(path) => Campaigns::parse(&path.display().to_string(), &read_text(path)?)?,
            None if defaults_to_examples => Campaigns::parse("campaigns.toml", EXAMPLE_CAMPAIGNS)?,
            None => Campaigns::default(),
        };
        Ok(Self { tasks: Arc::new(tasks), campaigns })
    }

    pub fn features(&self) -> Vec<String> {
        self.tasks.tasks().iter().filter_map(|task| task.feature()).map(Into::into).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.campaigns.warnings(&self.features())
    }
}

pub fn check_config(file: PathBuf) -> Result<()> {
    let settings = Settings::load(&Sources { file: Some(file.clone()), ..Sources::default() })?;
    for warning in Inputs::load(&settings, false)?.warnings() {
        eprintln!("warning: {warning}");
    }
    println!("{} is valid", file.display());
    Ok(())
}

/// Reads one file, or a folder's `.jsflow` files in name order.
pub fn read_tasks(path: &Path) -> Result<TaskSet> {
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
        paths = entries.with_context(|| format!("cannot read {}", path.display()))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsflow"));
        paths.sort();
    }
    let named = |path: &PathBuf| Ok((path.display().to_string(), read_text(path)?));
    Ok(TaskSet::parse(&paths.iter().map(named).collect::<Result<Vec<_>>>()?)?)
}

fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
