//! The state of a task's inputs, as the operators see it.

use std::sync::Arc;

use super::arrivals::{Rolling, Sessions};
use super::grouped::GroupedWindow;
use super::lookback::Lookback;
use super::panes::{PaneGroups, PaneRows};
use crate::operators::Work;
use crate::row::Changes;
use crate::services::Services;
use crate::value::Value;

/// What an input holds. A window's rows have been through the steps that follow it.
pub(super) enum WindowState {
    Rows(PaneRows),
    Groups(PaneGroups),
    Grouped(GroupedWindow),
    Rolling(Rolling),
    Sessions(Sessions),
    Lookback(Lookback),
    Stored(Arc<[Value]>),
}

pub(super) struct InputState {
    pub held: WindowState,
    /// How the rows have changed since the operators last ran.
    pub changes: Changes,
}

/// What the operators of one output share while they run.
pub(super) struct Pass<'p> {
    pub sources: &'p mut [InputState],
    pub services: Services<'p>,
    /// The work on rows that are retracted, whose failures are retracted too.
    pub undone: &'p mut Work,
    pub done: &'p mut Work,
}
