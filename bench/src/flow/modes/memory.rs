//! This process's peak resident size, above that of its input.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::lab::proc_bytes;

const STATUS: &str = "/proc/self/status";
/// mimalloc keeps freed memory resident for a second.
const PURGE_DELAY: Duration = Duration::from_millis(1100);
const MAX_PURGES: usize = 10;
const NEGLIGIBLE_BYTES: f64 = 1e6;

/// Resets the peak, and returns the resident size. The allocator is first made to give back what
/// indexing freed, which a run could otherwise reuse unseen.
pub fn reset_peak() -> Result<f64> {
    let mut bytes = proc_bytes(STATUS, "VmRSS")?;
    for _ in 0..MAX_PURGES {
        std::thread::sleep(PURGE_DELAY);
        // The allocator has no timer, but it purges when a thread that used it ends.
        let _ = std::thread::Builder::new().spawn(|| drop(black_box(vec![1_u8])))?.join();
        let before = std::mem::replace(&mut bytes, proc_bytes(STATUS, "VmRSS")?);
        if before - bytes < NEGLIGIBLE_BYTES {
            break;
        }
    }
    std::fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak of memory")?;
    Ok(bytes)
}

pub fn peak_bytes() -> Result<f64> {
    proc_bytes(STATUS, "VmHWM")
}
