//! One task's `write` and `append` files.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use roost_records::{Appender, Folder, Replacer};

use crate::engine::{Firing, Output, SetAside};
use crate::plan::{Sink, Task};
use crate::row::Row;

/// The open files of one task. Each list has an entry for every sink.
pub struct FileSinks {
    task: Arc<Task>,
    folder: Folder,
    /// A live task appends each record once across replays, and empties a file with its window.
    /// This tells it from other tasks that have appended to the same files.
    live_as: Option<String>,
    appenders: Vec<Option<Appender>>,
    drafts: Vec<Option<Replacer>>,
    /// The last complete draft of each file. Earlier ones are not worth putting on disk.
    finished: Vec<Option<Replacer>>,
}

impl FileSinks {
    pub fn new(task: Arc<Task>, folder: Folder, live_as: Option<String>) -> Self {
        let appenders = task.sinks().map(|_| None).collect();
        let [drafts, finished] = [(); 2].map(|()| task.sinks().map(|_| None).collect());
        Self { task, folder, live_as, appenders, drafts, finished }
    }

    /// Ignores what is not for a file. `refused` gets the records that a file cannot hold.
    pub fn take(&mut self, output: Output, refused: &mut dyn FnMut(&SetAside)) -> io::Result<()> {
        let (sink, firing, rows) = match output {
            Output::Records { sink, firing, rows } => (sink, firing, Some(rows)),
            Output::Written { sink, firing } => (sink, firing, None),
            _ => return Ok(()),
        };
        if self.task.outputs[sink].sink.path().is_none() || firing.is_idle && self.live_as.is_none()
        {
            return Ok(());
        }
        let Some(rows) = rows else {
            return self.finish_draft(sink).map_err(|it| self.about(sink, it));
        };
        rows.iter().try_for_each(|row| match self.add(sink, firing, row) {
            Err(error) if error.kind() == ErrorKind::InvalidData && self.is_open(sink) => {
                let (cause, detail) = ("the table has no place for the record", error.to_string());
                refused(&self.task.refused(sink, firing, row, cause, &detail));
                Ok(())
            }
            added => added.map_err(|it| self.about(sink, it)),
        })
    }

    /// Puts all that it has been given on disk.
    pub fn commit(&mut self) -> io::Result<()> {
        for sink in 0..self.finished.len() {
            let committed = self.finished[sink].take().map_or(Ok(()), Replacer::commit);
            committed.map_err(|it| self.about(sink, it))?;
        }
        (0..self.appenders.len()).try_for_each(|sink| {
            let committed = self.appenders[sink].as_mut().map_or(Ok(()), Appender::commit);
            committed.map_err(|it| self.about(sink, it))
        })
    }

    /// Makes each `write` file that no firing has filled empty.
    pub(super) fn empty_unwritten(&mut self) -> io::Result<()> {
        for sink in 0..self.task.outputs.len() {
            let is_write = matches!(self.task.outputs[sink].sink, Sink::Write(_));
            if is_write && self.finished[sink].is_none() {
                self.finish_draft(sink).map_err(|it| self.about(sink, it))?;
            }
        }
        Ok(())
    }

    fn is_open(&self, sink: usize) -> bool {
        self.appenders[sink].is_some() || self.drafts[sink].is_some()
    }

    fn add(&mut self, sink: usize, firing: &Firing, row: &Row) -> io::Result<()> {
        let target = &self.task.outputs[sink].sink;
        if let Sink::Write(_) = target {
            let draft = opened(&mut self.drafts[sink], &self.folder, target, Replacer::create)?;
            return draft.add(&row.record.to_string());
        }
        let open = |path: &Path| match &self.live_as {
            Some(owner) => Appender::open_once(path, owner),
            None => Appender::open(path),
        };
        let appender = opened(&mut self.appenders[sink], &self.folder, target, open)?;
        appender.add(firing.sent_at(), &firing.with_correction(&row.record).to_string())
    }

    fn finish_draft(&mut self, sink: usize) -> io::Result<()> {
        let target = &self.task.outputs[sink].sink;
        opened(&mut self.drafts[sink], &self.folder, target, Replacer::create)?;
        self.finished[sink] = self.drafts[sink].take();
        Ok(())
    }

    fn about(&self, sink: usize, error: io::Error) -> io::Error {
        let path = self.task.outputs[sink].sink.path().unwrap_or_default();
        io::Error::other(format!("cannot write {path}: {error}"))
    }
}

fn opened<'w, W>(
    writer: &'w mut Option<W>,
    folder: &Folder,
    sink: &Sink,
    open: impl FnOnce(&Path) -> io::Result<W>,
) -> io::Result<&'w mut W> {
    Ok(match writer {
        Some(writer) => writer,
        None => {
            let path = folder.resolve(sink.path().unwrap_or_default()).map_err(io::Error::other)?;
            writer.insert(open(&path)?)
        }
    })
}
