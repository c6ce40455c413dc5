//! An engine's state as bytes, from which another engine goes on without the log.
//!
//! Each window is a section, found by what it keeps and not by its place in the text. So an edit
//! that [keeps the state](crate::Task::keeps_state_of) reads its predecessor's snapshot.

use std::io;
use std::sync::Arc;

use roost_memory::metered;
use roost_model::TopicName;

use super::{Cause, Engine, Host};
use crate::codec::{Reader, Writer};
use crate::cost::Mode;
use crate::plan::{Signature, Task};
use crate::stream::{Erased, Route, Stream};

const FORMAT: u8 = 1;

impl Engine {
    /// Starts an engine that sees one user's events. Its host knows which features the user can
    /// have, and looks at them only after each call, so it skips the values in between.
    pub fn for_one_user(task: Arc<Task>) -> Self {
        Self { is_for_one_user: true, ..Self::new(task, Mode::Stream) }
    }

    /// Appends its state to `bytes`. Call it between other calls, and not in a replay's past.
    pub fn snapshot(&self, bytes: Vec<u8>) -> Vec<u8> {
        let mut out = Writer::default();
        out.bytes = bytes;
        out.bytes.extend([FORMAT, self.stream.is_some().into()]);
        out.int(self.now);
        let windows = self.task.signatures.iter().enumerate();
        let windows = Vec::from_iter(windows.filter_map(|(input, it)| Some((input, (*it)?))));
        out.list(windows, |out, (input, Signature { kind, range_ms })| {
            let mut section = Writer::default();
            self.schedule.panes[input].write(&mut section);
            self.stream.iter().for_each(|stream| stream.write_input(input, &mut section));
            out.bytes.extend(kind.to_le_bytes());
            out.int(range_ms.wrapping_add(1));
            out.slice(&section.bytes);
        });
        if !self.is_for_one_user {
            self.schedule.write(&mut out);
            out.list(&self.deliveries, |out, time| out.int(*time));
            out.list(self.task.outputs.iter().zip(&self.keyed), |out, (output, keyed)| {
                out.slice(output.sink.label().as_bytes());
                keyed.write(out);
            });
        }
        out.bytes
    }

    /// Gives a new engine the state, the time and the mode of a snapshot. The rows of `erased` users
    /// are left out, but their share of a total over several users stays.
    pub fn restore(&mut self, bytes: &[u8], erased: Erased) -> io::Result<()> {
        let read = metered(self.charge.clone(), || self.read(&mut Reader::new(bytes), erased));
        read.ok_or_else(|| match bytes.first() {
            Some(format) if *format > FORMAT => {
                io::Error::other("a task's stored state is from a newer Roost: upgrade this one")
            }
            _ => io::Error::other("a task's stored state is damaged"),
        })
    }

    fn read(&mut self, from: &mut Reader, erased: Erased) -> Option<()> {
        let task = Arc::clone(&self.task);
        let ([FORMAT, is_stream], now) = (from.array()?, from.int()?) else { return None };
        self.now = now;
        self.stream = match is_stream {
            0 if task.needs_stream().is_none() => None,
            1 => Some(self.stream.take().unwrap_or_else(|| Stream::new(&task))),
            _ => return None,
        };
        let sections: Vec<_> = from.list(|from| {
            let (kind, range_ms) = (u32::from_le_bytes(from.array()?), from.int()?.wrapping_sub(1));
            Some((Signature { kind, range_ms }, from.slice()?))
        })?;
        for (input, own) in task.signatures.iter().enumerate() {
            let Some(own) = own else { continue };
            let fitting = sections.iter().filter(|(stored, _)| stored.covers(*own));
            let section = &mut Reader::new(fitting.min_by_key(|(it, _)| it.range_ms)?.1);
            self.schedule.panes[input].read(section)?;
            if let Some(stream) = &mut self.stream {
                stream.read_input(&Route::of(&task, input), &task, (now, erased), section)?;
            }
        }
        if !self.is_for_one_user {
            self.schedule.read(from)?;
            self.deliveries = from.list(Reader::int)?;
            for _ in 0..from.count()? {
                let (label, mut dropped) = (from.text()?, Default::default());
                let sink = task.sinks().position(|sink| sink.label() == label);
                sink.map_or(&mut dropped, |sink| &mut self.keyed[sink]).read(from)?;
            }
        }
        self.must_prime = task.is_every_event() && task.sinks().any(|sink| sink.is_log());
        self.reschedule();
        Some(())
    }

    /// Rows that were sent before the snapshot must not count as changed at the next firing.
    #[cold]
    pub(super) fn prime(&mut self, host: &mut Host) -> io::Result<()> {
        self.must_prime = false;
        let task = Arc::clone(&self.task);
        self.advance_window(None);
        (0..task.outputs.len()).try_for_each(|sink| self.update(&task, sink, None, host).map(drop))
    }

    /// Advances to `now`, and sends the features and keys that it has not sent since it was restored.
    pub fn refresh(&mut self, now: i64, host: &mut Host) -> io::Result<()> {
        self.metered(host, |engine, host| {
            engine.run_until(now, host)?;
            let is_cold = engine.stream.as_ref().is_some_and(|stream| stream.is_cold);
            match is_cold || engine.keyed.iter().any(|keyed| keyed.has_changes()) {
                true => engine.fire(engine.now, None, Cause::Resumption, host),
                false => Ok(()),
            }
        })
    }

    /// Whether a new engine would do just as this one. Only an immediate task's can be empty.
    pub fn is_empty(&self) -> bool {
        self.stream.as_ref().is_some_and(Stream::is_empty)
    }

    /// Whether it keeps an event that is dated ahead.
    pub fn is_waiting(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| !stream.waiting.is_empty())
    }

    /// The last offset of a partition that a firing as batch could do without. `None` if it needs
    /// none of the events so far.
    pub fn oldest_read(&self, topic: &TopicName, partition: u16) -> Option<u64> {
        let inputs = self.task.inputs.iter().zip(&self.schedule.panes);
        let own = inputs.filter(|(input, _)| input.topic() == Some(topic));
        own.filter_map(|(_, panes)| panes.oldest(partition)).min()
    }

    /// Whether its next firings may read the log.
    pub fn reads_log(&self) -> bool {
        self.stream.is_none() || self.task.corrects_logs()
    }
}
