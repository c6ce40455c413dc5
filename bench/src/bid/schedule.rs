//! When each request is due.

use std::io;
use std::time::{Duration, Instant};

use crate::timer::Timer;

pub struct Schedule {
    timer: Timer,
    start: Instant,
    rate: u64,
    pub released: u64,
}

impl Schedule {
    pub fn start(rate: u64) -> io::Result<Self> {
        Ok(Self { timer: Timer::new()?, start: Instant::now(), rate, released: 0 })
    }

    /// Waits until the next request is due, and returns its number and due time. It is cancel-safe.
    pub async fn next(&mut self) -> io::Result<(u64, Instant)> {
        let number = self.released;
        let due = self.start + Duration::from_secs_f64(number as f64 / self.rate as f64);
        self.timer.sleep_until(due).await?;
        self.released += 1;
        Ok((number, due))
    }
}
