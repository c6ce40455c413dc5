//! Budgets for bytes in flight: the large bodies and values that a process holds at one time.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use roost_failure::Failure;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// A body up to this size is not counted, so an ordinary request never waits.
pub(crate) const UNCOUNTED_BYTES: usize = 16 << 10;
/// Work on a larger body leaves the serving threads.
pub const LARGE_BYTES: usize = 64 << 10;

/// What one of a semaphore's permits stands for.
const UNIT_BYTES: usize = 1 << 10;

/// How a listener's request bodies are counted.
#[derive(Clone, Copy)]
pub struct BodyBudget {
    pub small: &'static Share,
    pub large: &'static Share,
    /// This share holds what bodies become once they are parsed.
    pub parsed: &'static Share,
    /// A slow sender gives way to those who wait.
    pub is_public: bool,
    pub waits: bool,
}

impl BodyBudget {
    pub async fn reserve_parsed(self, bytes: usize) -> Result<Option<Permit>, Failure> {
        match bytes {
            ..=UNCOUNTED_BYTES => Ok(None),
            _ => self.parsed.reserve(bytes).await.map(Some),
        }
    }

    pub(crate) fn share_for(self, bytes: usize) -> &'static Share {
        if bytes > LARGE_BYTES { self.large } else { self.small }
    }

    pub(crate) async fn reserve(self, bytes: usize) -> Result<Permit, Failure> {
        let share = self.share_for(bytes);
        match self.waits {
            true => share.reserve(bytes).await,
            false => share.try_reserve(bytes).ok_or_else(|| share.refuse()),
        }
    }
}

pub struct Share {
    refusal: &'static str,
    units: u32,
    free: Semaphore,
    max_wait: Duration,
    waiting: AtomicUsize,
    refusals: AtomicU64,
}

impl Share {
    /// `refusal` is the message for those who find no room.
    pub fn new(refusal: &'static str, bytes: usize, max_wait: Duration) -> Self {
        let units = (bytes / UNIT_BYTES).min(u32::MAX as usize >> 3) as u32;
        let (free, waiting, refusals) = (Semaphore::new(units as usize), 0.into(), 0.into());
        Self { refusal, units, free, max_wait, waiting, refusals }
    }

    /// Something larger than the share takes all of it, and so runs alone.
    fn units_for(&self, bytes: usize) -> u32 {
        bytes.div_ceil(UNIT_BYTES).min(self.units as usize) as u32
    }

    /// Succeeds only while half of the share is free.
    pub(crate) fn try_reserve_from_half(&'static self, bytes: usize) -> Option<Permit> {
        (2 * self.free.available_permits() >= self.units as usize)
            .then(|| self.try_reserve(bytes))?
    }

    pub fn held_bytes(&self) -> usize {
        (self.units as usize - self.free.available_permits()) * UNIT_BYTES
    }

    pub fn refusals(&self) -> u64 {
        self.refusals.load(Ordering::Relaxed)
    }

    fn permit(&'static self, units: SemaphorePermit<'static>) -> Permit {
        Permit { share: self, units, earlier_refusals: self.refusals() }
    }

    pub fn try_reserve(&'static self, bytes: usize) -> Option<Permit> {
        Some(self.permit(self.free.try_acquire_many(self.units_for(bytes)).ok()?))
    }

    /// Callers are served in turn. None may hold a permit of this share already.
    pub async fn reserve(&'static self, bytes: usize) -> Result<Permit, Failure> {
        if let Some(permit) = self.try_reserve(bytes) {
            return Ok(permit);
        }
        let _waiting = Waiting::at(self);
        match timeout(self.max_wait, self.free.acquire_many(self.units_for(bytes))).await {
            Ok(Ok(units)) => Ok(self.permit(units)),
            _ => Err(self.refuse()),
        }
    }

    /// Counts a refusal, and gives its words.
    pub fn refuse(&self) -> Failure {
        self.refusals.fetch_add(1, Ordering::Relaxed);
        Failure::unavailable(self.refusal)
    }
}

struct Waiting(&'static Share);

impl Waiting {
    fn at(share: &'static Share) -> Self {
        share.waiting.fetch_add(1, Ordering::Relaxed);
        Self(share)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

pub struct Permit {
    share: &'static Share,
    units: SemaphorePermit<'static>,
    earlier_refusals: u64,
}

impl Permit {
    /// Whether others wait for its share, or have been refused since it was given.
    pub fn is_wanted(&self) -> bool {
        self.share.waiting.load(Ordering::Relaxed) > 0
            || self.share.refusals() != self.earlier_refusals
    }

    /// Keeps what `bytes` need, until the last slice of them is dropped.
    pub(crate) fn attach_to(mut self, bytes: Bytes) -> Bytes {
        let needed = self.share.units_for(bytes.len()) as usize;
        drop(self.units.split(self.units.num_permits().saturating_sub(needed)));
        Bytes::from_owner(Counted { bytes, _permit: self })
    }
}

struct Counted {
    bytes: Bytes,
    _permit: Permit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_share_is_held_by_its_bytes_and_a_wait_ends_in_a_refusal() {
        let share: &'static Share =
            Box::leak(Box::new(Share::new("", 100 << 10, Duration::from_secs(1))));
        let whole = share.reserve(usize::MAX).await.unwrap();
        assert!(!whole.is_wanted());
        assert_eq!(share.reserve(1).await.err(), Some(Failure::unavailable("")));
        assert!(whole.is_wanted());

        let slice = whole.attach_to(vec![0; 60 << 10].into()).slice(..1);
        assert!(share.try_reserve(40 << 10).is_some() && share.try_reserve(41 << 10).is_none());
        let (waited, ()) = tokio::join!(share.reserve(100 << 10), async { drop(slice) });
        assert!(waited.is_ok());
    }
}
