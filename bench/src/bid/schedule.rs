//! When each request is due, on a timer far finer than tokio's millisecond.

use std::io;
use std::time::{Duration, Instant};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::net::unix::pipe::Receiver;

pub struct Schedule {
    /// A timerfd. tokio's pipe type wraps it, because it too signals by becoming readable.
    timer: Receiver,
    start: Instant,
    rate: u64,
    pub released: u64,
}

impl Schedule {
    pub fn start(rate: u64) -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let timer = Receiver::from_owned_fd_unchecked(timer)?;
        Ok(Self { timer, start: Instant::now(), rate, released: 0 })
    }

    /// Waits until the next request is due, and returns its number and due time. It is cancel-safe.
    pub async fn next(&mut self) -> io::Result<(u64, Instant)> {
        let number = self.released;
        let due = self.start + Duration::from_secs_f64(number as f64 / self.rate as f64);
        while let Some(remaining) =
            due.checked_duration_since(Instant::now()).filter(|it| !it.is_zero())
        {
            let it_value = Timespec::try_from(remaining).map_err(io::Error::other)?;
            let once = Itimerspec { it_value, it_interval: Timespec::default() };
            // Setting the timer also clears an earlier expiry, so it never has to be read.
            timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
            self.timer.readable().await?;
            let _ = self.timer.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        self.released += 1;
        Ok((number, due))
    }
}
