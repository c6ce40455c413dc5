//! The time, behind a trait so that tests and the simulation can supply their own.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub trait Clock: Send + Sync + 'static {
    /// Milliseconds since the Unix epoch. It may jump; only expiry and versions use it.
    fn wall_ms(&self) -> u64;

    /// Time since some fixed moment. It never goes back and counts suspension, so it times leases.
    fn elapsed(&self) -> Duration;
}

#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn wall_ms(&self) -> u64 {
        read(ClockId::Realtime).as_millis() as u64
    }

    fn elapsed(&self) -> Duration {
        read(ClockId::Boottime)
    }
}

fn read(clock: ClockId) -> Duration {
    let time = clock_gettime(clock);
    Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec as u32)
}
