//! The choice between the local engine and Flink.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use roost_config::FlinkSettings;
use roost_console::Client;
use roost_flink::{FileRunner, Flink};
use roost_flink_control::FlinkSubmission;
use roost_jsflow::TaskSet;
use roost_streams_model::tasks::FlinkJobSettings;

use crate::settings::load_settings;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Engine {
    Local,
    Flink,
}

#[derive(Args)]
pub struct EngineFlags {
    /// What runs the tasks
    #[arg(long, value_enum, default_value = "local")]
    engine: Engine,
    /// Flink's REST address [default: the setting flink.url]
    #[arg(long, value_name = "URL")]
    flink: Option<String>,
    /// Of the Flink job [default: the setting flink.parallelism, else Flink's own]
    #[arg(long, value_name = "N")]
    parallelism: Option<String>,
    /// Where the Flink job reaches Roost [default: the setting flink.callback]
    #[arg(long, value_name = "ADDR")]
    callback: Option<String>,
}

pub struct FlinkTarget {
    pub flink: Flink,
    pub settings: FlinkSettings,
    pub home: Option<PathBuf>,
}

impl EngineFlags {
    /// Returns where Flink is, unless the local engine was chosen.
    pub fn flink(&self, config: Option<PathBuf>) -> Result<Option<FlinkTarget>> {
        let given = [
            ("flink.url", &self.flink),
            ("flink.parallelism", &self.parallelism),
            ("flink.callback", &self.callback),
        ];
        if self.engine == Engine::Local {
            let has_none = given.iter().all(|(_, value)| value.is_none());
            ensure!(has_none, "--flink, --parallelism and --callback need --engine flink");
            return Ok(None);
        }
        let settings = load_settings(config, given.map(|(key, value)| (key, value.clone())))?.flink;
        let url = settings.url.as_ref();
        let url = url.context("--engine flink needs --flink URL, or the setting flink.url")?;
        let home = std::env::var_os("FLINK_HOME").filter(|home| !home.is_empty()).map(Into::into);
        Ok(Some(FlinkTarget { flink: Flink::new(url)?, settings, home }))
    }
}

impl FlinkTarget {
    /// The runner is built here, where Java is likelier to be than on a router.
    pub fn submit(
        self,
        client: &Client,
        tasks: &TaskSet,
        files: Vec<(String, String)>,
        out: &mut dyn Write,
    ) -> Result<()> {
        for task in tasks.tasks() {
            task.live_flink_sources().map_err(anyhow::Error::msg)?;
        }
        let terms = FlinkJobSettings {
            url: self.flink.url().into(),
            jar: crate::runtime()?.block_on(self.flink.runner(self.home.as_deref()))?,
            callback: self.settings.callback.unwrap_or_else(|| client.address().into()),
            parallelism: self.settings.parallelism.map(|count| count as u16),
            checkpoint_ms: self.settings.checkpoint_every.as_millis() as u64,
        };
        Ok(client.submit_to_flink(&FlinkSubmission { files, terms }, out)?)
    }

    pub fn file_runner(&self) -> FileRunner {
        FileRunner {
            url: self.flink.url().into(),
            home: self.home.clone(),
            parallelism: self.settings.parallelism,
            callback: self.settings.callback.clone(),
            handles_signals: true,
        }
    }
}
