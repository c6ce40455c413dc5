//! Decides when to give up on a node that has not answered.

use std::pin::pin;
use std::time::Duration;

use roost_http::Payload;
use tokio::time::{Instant, timeout_at};

/// How often a request in flight checks its deadline.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Deadline<'a> {
    pub allowed: Duration,
    set_out: Instant,
    /// It moves on for as long as the payload is being uploaded.
    at: Instant,
    payload: &'a Payload,
    has_node_left: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Deadline<'a> {
    pub fn new(
        set_out: Instant,
        allowed: Duration,
        payload: &'a Payload,
        has_node_left: &'a (dyn Fn() -> bool + Sync),
    ) -> Self {
        Self { allowed, set_out, at: set_out + allowed, payload, has_node_left }
    }

    /// When the time is up, for a request that has no upload.
    pub fn at(&self) -> Instant {
        self.at
    }

    pub fn has_passed(&mut self) -> bool {
        let now = Instant::now();
        if self.payload.is_flowing() {
            self.at = now + self.allowed;
        }
        // A stopping node leaves the cluster first, and then still answers what it was just sent.
        now >= self.at || (now >= self.set_out + CHECK_EVERY && (self.has_node_left)())
    }

    /// Returns `None` if the deadline passes first.
    pub async fn within<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            match timeout_at(self.at.min(Instant::now() + CHECK_EVERY), &mut work).await {
                Ok(done) => return Some(done),
                Err(_) if self.has_passed() => return None,
                Err(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_wait_ends_when_its_time_is_up_or_soon_after_the_node_has_left() {
        let allowed = CHECK_EVERY * 5 / 2;
        for (has_left, expected) in [(false, allowed), (true, CHECK_EVERY)] {
            let (set_out, has_left) = (Instant::now(), || has_left);
            let mut deadline = Deadline::new(set_out, allowed, &Payload::Upgrade, &has_left);
            assert!(!deadline.has_passed());
            assert_eq!(deadline.within(std::future::pending::<()>()).await, None);
            assert_eq!(set_out.elapsed(), expected);
        }
    }
}
