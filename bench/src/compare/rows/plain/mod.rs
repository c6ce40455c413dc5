//! The rows of plain keys, on three nodes that are separate processes.

mod copies;
mod dead_holder;
mod forwarded;
mod nodes;

use anyhow::Result;

use self::nodes::Nodes;
use crate::compare::options::Options;
use crate::compare::row::{Row, Sections};
use crate::lab::Lab;

pub async fn run(lab: &Lab, options: &Options, rows: &[Row], done: &mut Sections) -> Result<()> {
    let mut nodes = Nodes::start(lab, options.durability[0]).await?;
    if rows.contains(&Row::Copies) {
        done.insert(Row::Copies, copies::run(&mut nodes, options).await?);
    }
    let _awake = lab.keep_awake()?;
    if rows.contains(&Row::Forwarded) {
        done.insert(Row::Forwarded, forwarded::run(&mut nodes, options).await?);
    }
    if rows.contains(&Row::DeadHolder) {
        done.insert(Row::DeadHolder, dead_holder::run(&mut nodes, options).await?);
    }
    Ok(())
}
