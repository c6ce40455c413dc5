//! The way from an input to the first operator that keeps state.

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
