//! A timer far finer than tokio's millisecond.

use std::io;
use std::time::Instant;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::net::unix::pipe::Receiver;

/// A timerfd. tokio's pipe type wraps it, because it too signals by becoming readable.
pub struct Timer(Receiver);

impl Timer {
    pub fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self(Receiver::from_owned_fd_unchecked(timer)?))
    }

    /// It is cancel-safe.
    pub async fn sleep_until(&mut self, due: Instant) -> io::Result<()> {
        while let Some(remaining) =
            due.checked_duration_since(Instant::now()).filter(|it| !it.is_zero())
        {
            let it_value = Timespec::try_from(remaining).map_err(io::Error::other)?;
            let once = Itimerspec { it_value, it_interval: Timespec::default() };
            // Setting the timer also clears an earlier expiry, so it never has to be read.
            timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
            self.0.readable().await?;
            let _ = self.0.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        Ok(())
    }
}
