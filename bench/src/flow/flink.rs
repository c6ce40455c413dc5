//! The input of the row `throughput`, on the local engine and on Flink.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use roost_flink::LoopbackFlink;

use super::options::Options;
use super::throughput::Workload;
use crate::experiment::interleave;
use crate::lab::{Core, CpuMeter, Lab};
use crate::report::{Outcome, Section, Series, rounded};

const RUNS: usize = 3;
/// Each contender's name, and its mode if it runs on Flink.
const CONTENDERS: [(&str, Option<&str>); 3] =
    [("local", None), ("Flink, streaming", Some("stream")), ("Flink, batch", Some("batch"))];

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let Some(home) = std::env::var_os("FLINK_HOME").map(PathBuf::from) else {
        *section = section.without_figures(Outcome::NotRun, "FLINK_HOME is not set".into());
        return Ok(());
    };
    let cluster = lab.start_on(Core::Any, || {
        let started =
            std::thread::spawn(move || LoopbackFlink::start_at_full_speed(&home, 1)).join();
        Ok(started.map_err(|_| anyhow!("cannot start Flink"))??)
    })?;
    let workload = Workload::write(lab, options)?;
    let jvms = CpuMeter { server: cluster.process_ids()?, backend: Vec::new() };
    let measure = async |&mut (name, mode): &mut (&str, Option<&str>)| {
        let records = workload.records as f64;
        let Some(mode) = mode else {
            let took = workload.time(lab, Core::Server, &["--threads", "1"]).await?;
            return Ok(records / took.as_secs_f64());
        };
        let flags =
            ["--engine", "flink", "--flink", &cluster.url, "--parallelism", "2", "--mode", mode];
        let cost =
            jvms.measure(async { workload.time(lab, Core::Any, &flags).await.map(|_| 1) }).await?;
        eprintln!("  {name}: {} records a wall second", rounded(records / cost.wall.as_secs_f64()));
        anyhow::Ok(records / cost.server.as_secs_f64())
    };
    // The first job also builds the runner, and warms the JVMs.
    measure(&mut { CONTENDERS[1] }).await?;
    let rounds = options.rounds.unwrap_or(RUNS);
    let rates = interleave(rounds, &mut { CONTENDERS }, measure).await?;
    let series = Series::each(CONTENDERS.map(|(name, _)| name), rates);
    section.compare(&series[..1], &series[1..], section.target);
    section.notes.push(workload.into_note()?);
    Ok(())
}
