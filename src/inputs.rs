//! The files that settings name: tasks and campaigns.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use roost_bidder::Campaigns;
use roost_bidding::CampaignFile;
use roost_config::{Settings, Sources};
use roost_host::{check_stream, check_task};
use roost_jsflow::TaskSet;
use roost_router::RouterFiles;
use roost_sandbox::Sandbox;

use crate::certificates::Certificates;
use crate::scripts;

const EXAMPLE_TASKS: [(&str, &str); 2] = [
    ("clicks.jsflow", include_str!("../examples/tasks/clicks.jsflow")),
    ("impressions.jsflow", include_str!("../examples/tasks/impressions.jsflow")),
];
const EXAMPLE_CAMPAIGNS: &str = include_str!("../examples/campaigns.toml");

/// What a node runs besides the store.
pub struct Inputs {
    pub tasks: TaskSet,
    pub sandbox: Arc<Sandbox>,
    pub campaigns: CampaignFile,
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
        let sandbox = Arc::new(scripts::sandbox(&settings.flow));
        tasks.tasks().iter().try_for_each(|task| check_task(task, settings, &sandbox))?;
        tasks.streams().iter().try_for_each(check_stream)?;
        let campaigns = match &settings.campaigns {
            Some(path) => CampaignFile::read(path)?,
            None if defaults_to_examples => {
                CampaignFile::fixed(Campaigns::parse("campaigns.toml", EXAMPLE_CAMPAIGNS)?)
            }
            None => CampaignFile::default(),
        };
        Ok(Self { tasks, sandbox, campaigns })
    }

    fn features(&self) -> Vec<String> {
        self.tasks.tasks().iter().flat_map(|task| task.features()).map(Into::into).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.campaigns.campaigns.warnings(&self.features())
    }
}

pub fn check_config(file: PathBuf) -> Result<()> {
    let settings = Settings::load(&Sources { file: Some(file.clone()), ..Sources::default() })?;
    let certificates = Certificates(&settings);
    // A host may lack the keys of roles that it does not run.
    let unusable = [
        certificates.for_router().err(),
        certificates.for_nodes().err(),
        certificates.for_calls_to_nodes().err(),
    ];
    let unusable = unusable.into_iter().flatten().map(|error| format!("{error:#}"));
    // The access log is left alone, as opening it would make it the checking user's.
    RouterFiles::open(&Settings { access_log: None, ..settings.clone() })?;
    let warnings = Inputs::load(&settings, false)?.warnings().into_iter();
    for warning in warnings.chain(settings.exposures()).chain(unusable) {
        eprintln!("warning: {warning}");
    }
    println!("{} is valid", file.display());
    Ok(())
}

pub fn read_tasks(path: &Path) -> Result<TaskSet> {
    Ok(TaskSet::parse(&read_task_files(path)?)?)
}

/// The name and text of one file, or of a folder's `.jsflow` and `.sql` files in name order.
pub fn read_task_files(path: &Path) -> Result<Vec<(String, String)>> {
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
        paths = entries.with_context(|| format!("cannot read {}", path.display()))?;
        paths.retain(|path| is_task_file(path));
        paths.sort();
    }
    let named = |path: &PathBuf| Ok((path.display().to_string(), read_text(path)?));
    paths.iter().map(named).collect()
}

pub fn is_task_file(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "jsflow" || it.eq_ignore_ascii_case("sql"))
}

pub fn read_text(path: &Path) -> Result<String> {
    roost_text::read(path).with_context(|| format!("cannot read {}", path.display()))
}
