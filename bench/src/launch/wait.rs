//! Bounded waits for a condition.

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};

/// The longest that the cluster may take over any one step.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(60);
pub const POLL: Duration = Duration::from_millis(50);

/// Calls `probe` until it gives a value or an error. It is not `async`, which would add a state
/// machine for each caller.
pub fn until<T>(
    what: &str,
    interval: Duration,
    probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> impl Future<Output = Result<T>> {
    until_within(STEP_TIMEOUT, what, interval, probe)
}

pub async fn until_within<T>(
    timeout: Duration,
    what: &str,
    interval: Duration,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match probe().await {
            Ok(Some(value)) => return Ok(value),
            unmet => check_wait(unmet.err(), started, timeout, what)?,
        }
        tokio::time::sleep(interval).await;
    }
}

/// Holds the part of a wait that is not generic, so that it is compiled once.
fn check_wait(error: Option<Error>, since: Instant, timeout: Duration, what: &str) -> Result<()> {
    error.map_or(Ok(()), Err).with_context(|| format!("while waiting for {what}"))?;
    ensure!(since.elapsed() < timeout, "waited {timeout:?} in vain for {what}");
    Ok(())
}

/// Calls `attempt` until it succeeds. If it never does, its last error says why.
pub async fn retry<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut cause = String::new();
    let probe = async || Ok(attempt().await.map_err(|error| cause = format!("{error:#}")).ok());
    let result = until(what, POLL, probe).await;
    result.map_err(|error| anyhow!("{error}: {cause}"))
}
