//! The CPU time that it takes to start many tasks on an empty topic.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::readings::get;
use super::shop::Shop;
use crate::experiment::interleave;
use crate::flow::options::Options;
use crate::lab::Lab;
use crate::memcached;
use crate::report::{Section, Series};

const FEW: usize = 20;
const ROUNDS: usize = 3;

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let mut counts = [10, 1].map(|times| times * options.scaled(FEW));
    let rounds = options.rounds.unwrap_or(ROUNDS);
    let times =
        interleave(rounds, &mut counts, async |&mut count| start(lab, options, count).await);
    let times = times.await?;
    for (index, whose) in ["the node's", "all"].into_iter().enumerate() {
        let [many, few] = [0, 1].map(|side| {
            let name = format!("{whose} CPU ms for {} tasks", counts[side]);
            Series::plain(name, times[side].iter().map(|it| it[index].as_secs_f64() * 1e3))
        });
        section.compare(&[many], &[few], section.target);
    }
    Ok(())
}

/// Gives the node's time and that of all processes, Redis included. It runs from the submission
/// until each task has counted a first event, so a start that is only put off is included.
async fn start(lab: &Lab, options: &Options, count: usize) -> Result<[Duration; 2]> {
    let task = |number| {
        format!(
            "register task T{number} {{ window(\"views\", range {number} hours, every event) \
             -> group by $.user into {{$.user, value: count($)}} -> tofeature(\"f{number}\"); }}\n"
        )
    };
    let Shop { roost, mut admin } = Shop::start(lab, options, 1).await?;
    let starting = async {
        admin.submit(&String::from_iter((1..=count).map(task))).await?;
        admin.post("/v1/events/views", r#"{"user":"ann"}"#.into()).await
    };
    let (started, times) = roost.cpu_during(starting).await?;
    started?;
    let keys = Vec::from_iter((1..=count).map(|number| format!("{{ann}}:f:f{number}")));
    let values = get(&mut memcached::connect(&roost.node().socket).await?, &keys).await?;
    let right = values.values().filter(|&value| value == 1).count();
    ensure!(right == count, "only {right} of {count} tasks counted the first event");
    let node = times.iter().filter(|(role, _)| *role == "node");
    Ok([node.map(|it| it.1).sum(), times.iter().map(|it| it.1).sum()])
}
