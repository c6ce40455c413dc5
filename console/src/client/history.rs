//! `roost flow submit --history`: files of past events, on their way to the tasks that start from them.

use std::path::Path;

use hyper::Method;
use roost_model::{Event, TopicName};
use roost_records::Records;
use roost_streams_model::tasks::History;

use super::progress::Progress;
use super::publish::{BATCH_BYTES, BATCH_EVENTS, Publication, read_events};
use super::{Client, Result, failed};

/// A file whose every event has been checked.
pub struct HistoryFile {
    pub(super) history: History,
    records: Records,
    /// Each event's time and its place in the file, in the order of the times.
    order: Vec<(i64, usize)>,
}

impl HistoryFile {
    pub fn read(topic: TopicName, path: &Path) -> Result<Self> {
        let (records, mut order) = (read_events(path).map_err(failed)?, Vec::new());
        for (index, json) in records.iter().enumerate() {
            let time_ms = Event::from_json(json, None, 0).map_or(0, |event| event.time_ms);
            if time_ms == 0 {
                let (file, place) = (path.display(), records.place(index));
                return Err(failed(format!(
                    "{file}, {place}: a past event needs its time in `ts`"
                )));
            }
            order.push((time_ms, index));
        }
        order.sort_unstable();
        let empty = || failed(format!("{} has no events", path.display()));
        let (last_ms, _) = *order.last().ok_or_else(empty)?;
        Ok(Self {
            history: History { topic, source: TopicName::for_history(), last_ms },
            records,
            order,
        })
    }
}

impl Client {
    /// What a failure leaves behind belongs to no task, and is dropped after a day.
    pub(super) fn upload(&self, file: &HistoryFile) -> Result<()> {
        let (path, mut events) =
            (format!("/v1/events/{}", file.history.source), file.order.iter().peekable());
        let mut progress = Progress::new("past events", Some(file.order.len() as u64));
        while events.peek().is_some() {
            let (mut body, mut count) = (String::new(), 0);
            while let Some((_, index)) =
                events.next_if(|_| count < BATCH_EVENTS && body.len() < BATCH_BYTES)
            {
                body.extend([file.records.json(*index), "\n"]);
                count += 1;
            }
            let sent = self.ask::<Publication>(Method::POST, &path, body.into());
            sent.map_err(|cause| {
                failed(format!("{cause}\nNo task was changed; submit them again."))
            })?;
            progress.add(count as u64);
        }
        progress.finish();
        Ok(())
    }
}
