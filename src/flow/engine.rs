//! The choice between the local engine and Flink.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use roost_config::FlinkSettings;
use roost_flink::{FileRunner, Flink};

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
    /// `None` for the local engine.
    pub fn flink(&self, config: Option<PathBuf>) -> Result<Option<FlinkTarget>> {
        let given = [
            ("flink.url", &self.flink),
            ("flink.parallelism", &self.parallelism),
            ("flink.callback", &self.callback),
        ];
        let given = Vec::from_iter(
            given.into_iter().filter_map(|(key, value)| Some((key, value.clone()?))),
        );
        if self.engine == Engine::Local {
            ensure!(given.is_empty(), "--flink, --parallelism and --callback need --engine flink");
            return Ok(None);
        }
        let settings = super::settings(config, given)?.flink;
        let url = settings
            .url
            .as_ref()
            .context("--engine flink needs --flink URL, or the setting flink.url")?;
        let home = std::env::var_os("FLINK_HOME").filter(|home| !home.is_empty()).map(Into::into);
        Ok(Some(FlinkTarget { flink: Flink::new(url)?, settings, home }))
    }
}

impl FlinkTarget {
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
