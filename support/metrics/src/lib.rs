//! Counters, rates and histograms, and their Prometheus text.

mod counters;
mod exposition;
mod process;
mod rate;
mod traffic;

pub use crate::counters::Counters;
pub use crate::exposition::{Exposition, Labels};
pub use crate::process::ProcessUsage;
pub use crate::rate::Rate;
pub use crate::traffic::Traffic;

/// A part of a process, as its admin listener sees it.
pub trait Monitored: Send + Sync {
    fn measure(&self, metrics: &mut Exposition);

    /// What keeps it from its work now, if anything does.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// Whether it is winding down, as its process is about to end.
    fn is_leaving(&self) -> bool {
        false
    }
}
