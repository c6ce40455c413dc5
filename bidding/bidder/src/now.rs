//! The time, by a node's two clocks.

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For dates, and for the times that other hosts read. It may jump.
    pub wall_ms: u64,
    /// For how long allowances and bids in flight last. It starts at the wall clock, and never jumps.
    pub steady_ms: u64,
}
