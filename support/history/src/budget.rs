//! The bound on the search. It counts steps and not time, so that a verdict can be replayed.

/// One operation may take this many steps, which also bounds the memory.
const BURST: usize = 2_000_000;
/// A long history may take this many steps for each operation.
const STEPS_PER_OPERATION: usize = 5_000;

pub struct Exhausted;

pub struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(BURST)
    }

    pub fn refill(&mut self) {
        self.0 = BURST.min(self.0 + STEPS_PER_OPERATION);
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(steps).ok_or(Exhausted)?;
        Ok(())
    }
}
