//! The estimate for one operator.

use crate::plan::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    Measured,
    Hinted,
    Default,
}

/// What one firing of an operator costs in one mode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Share {
    pub memory: f64,
    pub compute_ns: f64,
    pub transfer_ns: f64,
}

#[derive(Clone, Debug)]
pub(super) struct OperatorEstimate {
    pub site: SiteId,
    /// How many joins' right sides it is in.
    pub depth: usize,
    /// The figure that its output rests on, such as "selectivity".
    pub figure: Option<(&'static str, f64, Basis)>,
    pub records: f64,
    pub record_bytes: f64,
    pub batch: Share,
    pub stream: Share,
}
