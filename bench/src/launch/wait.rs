//! Bounded waits for a condition.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

/// The longest that the cluster may take over any one step.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const POLL: Duration = Duration::from_millis(50);

/// Calls `probe` until it gives a value or an error.
pub async fn until<T>(
    what: &str,
    interval: Duration,
    probe: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    until_within(PATIENCE, what, interval, probe).await
}

pub async fn until_within<T>(
    patience: Duration,
    what: &str,
    interval: Duration,
    mut probe: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe().await.with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        ensure!(started.elapsed() < patience, "waited {patience:?} in vain for {what}");
        tokio::time::sleep(interval).await;
    }
}

/// Calls `attempt` until it succeeds. If it never does, its last error says why.
pub async fn retry<T>(
    what: &str,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let mut cause = String::new();
    let probe = async || Ok(attempt().await.map_err(|error| cause = format!("{error:#}")).ok());
    let result = until(what, POLL, probe).await;
    result.map_err(|error| anyhow::anyhow!("{error}: {cause}"))
}
