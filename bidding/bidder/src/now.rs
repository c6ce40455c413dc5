//! The time, by a node's two clocks.

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The wall clock, for dates and for times that other hosts read. It may jump.
    pub wall_ms: u64,
    /// The monotonic clock, which times allowances and bids in flight. It starts at the wall clock.
    pub steady_ms: u64,
}
