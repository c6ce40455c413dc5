//! A connection's part of the budget for bytes in flight.

use std::time::Duration;

use roost_failure::Failure;
use roost_http::{Permit, Share};
use roost_model::limits::MAX_VALUE_BYTES;
use tokio::time::{Instant, sleep};

use super::sweep::Watch;

/// A command or a value up to this size needs no permit, so ordinary ones never wait.
pub const UNCOUNTED_BYTES: usize = 64 << 10;
/// For how long a connection may keep a gate, or those who want its permit, waiting.
pub const STALL: Duration = Duration::from_secs(1);
/// For how long a command may trickle in while others want its permit.
const MAX_FILLING: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// One permit covers the longest command and the longest value, so a connection never needs two.
pub struct Reservation<'a> {
    share: &'static Share,
    watch: Option<&'a Watch>,
    permit: Option<Permit>,
    awaited_since: Option<Instant>,
    /// Since when its permit has held the same unfinished command.
    filling_since: Option<Instant>,
}

impl<'a> Reservation<'a> {
    pub fn new(share: &'static Share, watch: Option<&'a Watch>) -> Self {
        Self { share, watch, permit: None, awaited_since: None, filling_since: None }
    }

    /// The longest value that a reply may hold now.
    #[inline]
    pub fn bytes(&self) -> usize {
        if self.permit.is_some() { MAX_VALUE_BYTES } else { UNCOUNTED_BYTES }
    }

    pub fn is_wanted(&self) -> bool {
        self.permit.as_ref().is_some_and(Permit::is_wanted)
    }

    /// Whether a slow command has kept others from its permit. Ask before each read within one.
    pub fn is_held_too_long(&mut self) -> bool {
        self.permit.is_some()
            && self.filling_since.get_or_insert_with(Instant::now).elapsed() > MAX_FILLING
            && self.is_wanted()
    }

    #[inline]
    pub fn release(&mut self) {
        (self.permit, self.awaited_since, self.filling_since) = (None, None, None);
    }

    pub fn try_enlarge(&mut self) {
        self.permit = self.permit.take().or_else(|| self.share.try_reserve(MAX_VALUE_BYTES));
    }

    async fn enlarge(&mut self) -> Result<(), Failure> {
        if self.permit.is_none() {
            self.permit = Some(self.share.reserve(MAX_VALUE_BYTES).await?);
        }
        Ok(())
    }

    /// A gate waits only for a command that the kernel holds whole, which bounds it. So then it
    /// goes without a permit.
    pub async fn enlarge_for_command(&mut self) -> Result<(), Failure> {
        let watch = self.watch;
        let holding_up = async {
            while !watch.is_some_and(Watch::is_awaited) {
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            enlarged = self.enlarge() => enlarged,
            () = holding_up => Ok(()),
        }
    }

    /// A reply can be refused, so its wait ends when it has held up a gate for too long.
    pub async fn enlarge_for_reply(&mut self) -> Result<(), Failure> {
        let (share, watch, mut awaited_since) = (self.share, self.watch, self.awaited_since);
        let holding_up = async {
            loop {
                let is_awaited = watch.is_some_and(Watch::is_awaited);
                awaited_since = is_awaited.then(|| awaited_since.unwrap_or_else(Instant::now));
                if awaited_since.is_some_and(|since| since.elapsed() >= STALL) {
                    return Err(share.refuse());
                }
                sleep(LOOK_EVERY).await;
            }
        };
        let enlarged = tokio::select! {
            biased;
            enlarged = self.enlarge() => enlarged,
            refused = holding_up => refused,
        };
        self.awaited_since = awaited_since;
        enlarged
    }
}
