//! The way from an input to the first operator that keeps state.

use super::grouped::Shape;
use crate::operators::{Work, take_event, through_steps};
use crate::plan::{Grouping, Input, SiteId, Step, Task};
use crate::services::Entry;

pub(crate) struct Route<'t> {
    pub index: usize,
    pub input: &'t Input,
    pub steps: &'t [Step],
    pub group: Option<(&'t Grouping, SiteId)>,
}

impl<'t> Route<'t> {
    #[inline]
    pub fn of(task: &'t Task, index: usize) -> Self {
        let (input, steps) = (&task.inputs[index], &task.flow_from(index).steps);
        Self { index, input, steps, group: task.pane_group(index) }
    }

    /// Describes the input's window if it keeps its rows by group, and gives the group's site.
    #[inline]
    pub fn shape(&self) -> Option<(Shape<'t>, SiteId)> {
        let (extent, (grouping, site)) = self.input.window()?.grouped().zip(self.group)?;
        Some((Shape { extent, grouping }, site))
    }

    /// Only notes how the event fails, if it does.
    pub fn try_event(&self, entry: &Entry, work: &mut Work) {
        let Some(row) = take_event(self.input, entry, work) else { return };
        through_steps(self.steps, row, work, &mut |row, work| {
            if let Some((grouping, site)) = self.group {
                work.unless_failed(site, &row, grouping.key_of(&row.record));
            }
        });
    }
}
