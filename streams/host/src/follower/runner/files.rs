//! Gives an engine the files that its task reads.

use std::io;
use std::time::SystemTime;

use roost_jsflow::{Task, read_stored};

use super::Runner;
use crate::admission::resolve;
use crate::context::Context;

/// A `read`'s file as it was last seen: the interval, its length and when it was changed.
pub(super) type Seen = (i64, Option<(u64, SystemTime)>);

impl Runner {
    /// Looks at each file once an interval, and reads it if it has changed.
    pub(super) fn read_files(
        &mut self,
        context: &Context,
        task: &Task,
        now: i64,
    ) -> io::Result<()> {
        let settings = context.node.settings();
        for (input, stored) in task.stored_inputs() {
            let (interval, before) =
                (stored.interval_ms.map_or(0, |ms| now / ms), self.files_seen.get(&input).copied());
            if before.is_some_and(|(own, _)| own == interval) {
                continue;
            }
            let read = resolve(settings, &stored.path).and_then(|path| {
                // A folder's own time says nothing of the files below it.
                let file = path.metadata().ok().filter(|it| it.is_file());
                let version = file.and_then(|it| Some((it.len(), it.modified().ok()?)));
                if version.is_none() || before.is_none_or(|(_, own)| own != version) {
                    let read = || read_stored(task, input, &path, settings.flow.memory);
                    self.engine.load_stored(input, read)?;
                    self.warning = None;
                }
                Ok(version)
            });
            let version = match read {
                Err(error) if before.is_some() => {
                    self.warning =
                        Some(format!("it goes on with the records that it had: {error}"));
                    None
                }
                read => read?,
            };
            self.files_seen.insert(input, (interval, version));
        }
        Ok(())
    }
}
