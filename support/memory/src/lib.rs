//! Counts what each task really allocates, and stops one when they pass their budget.
//!
//! [`Counting`] keeps a running sum for each thread. Work that runs [`metered`] adds its part of
//! that sum to a [`Charge`], which belongs to a task's [`Account`] in a node's [`Budget`].

mod allocator;
mod budget;
mod meter;

pub use allocator::{Counting, allocations};
pub use budget::{Account, Budget, Charge, Stopped};
pub use meter::{Pause, check, current_charge, metered, must_stop, unmetered};
