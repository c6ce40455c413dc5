//! The single-threaded runtime that each command and each helper thread runs on.

use std::pin::{Pin, pin};

use anyhow::{Context, Result};

/// Runs `work` to its end on a new runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut result = None;
    drive(pin!(async { result = Some(work.await) }))?;
    result.expect("the future has finished")
}

/// Takes a trait object, so that tokio's scheduler is compiled once and not for each caller.
fn drive(work: Pin<&mut dyn Future<Output = ()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the async runtime")?.block_on(work);
    Ok(())
}
