//! `roost topic publish`.

use std::ops::Range;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hyper::{Method, StatusCode};
use roost_model::{Attributes, Event, TopicName};
use roost_records::Records;
use serde::Deserialize;
use serde_json::{Value, json};

use super::progress::Progress;
use super::{Client, ClientError, Result, failed};

const MAX_FILE_BYTES: usize = 2 << 30;
pub(super) const BATCH_BYTES: usize = 256 << 10;
pub(super) const BATCH_EVENTS: usize = 10_000;

/// What became of a file's events.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Publication {
    pub accepted: u64,
    pub duplicates: u64,
}

/// The first and last number of each run, counted from 1 in a batch.
#[derive(Deserialize)]
struct Shortfall {
    refused: Vec<[usize; 2]>,
    unknown: Vec<[usize; 2]>,
}

impl Client {
    /// Every record is checked before any is sent. `-` is standard input.
    pub fn publish_file(&self, topic: &TopicName, path: &Path) -> Result<Publication> {
        let records =
            read_events(path).map_err(|cause| failed(format!("{cause}; nothing was published")))?;
        let mut progress = Progress::new("events", Some(records.len() as u64));
        let (mut total, mut next) = (Publication::default(), 0);
        while next < records.len() {
            let (mut body, first) = (String::new(), next);
            while next < records.len().min(first + BATCH_EVENTS) && body.len() < BATCH_BYTES {
                body.extend([records.json(next), "\n"]);
                next += 1;
            }
            let taken = self.publish_batch(topic, body, &records, first..next)?;
            total.accepted += taken.accepted;
            total.duplicates += taken.duplicates;
            progress.add((next - first) as u64);
        }
        progress.finish();
        Ok(total)
    }

    fn publish_batch(
        &self,
        topic: &TopicName,
        body: String,
        records: &Records,
        batch: Range<usize>,
    ) -> Result<Publication> {
        let refused = Shortfall { refused: vec![[1, batch.len()]], unknown: vec![] };
        let unknown = Shortfall { refused: vec![], unknown: vec![[1, batch.len()]] };
        let reply = self.exchange(Method::POST, &format!("/v1/events/{topic}"), body.into());
        let shortfall = match &reply {
            Ok(reply) if reply.status().is_success() => return self.read(reply),
            Ok(reply) if reply.status().is_client_error() => refused,
            Ok(reply) => self.read(reply).unwrap_or(unknown),
            Err(ClientError::Unreachable { .. }) => refused,
            Err(_) => unknown,
        };
        let cause = reply.and_then(|reply| self.successful(reply)).err().map(|it| it.to_string());
        let account = shortfall.account(records, batch);
        Err(failed(format!("{}\n{account}", cause.unwrap_or_default())))
    }

    /// Creates the topic if there is none. Returns the message's id.
    pub fn publish_message(
        &self,
        topic: &TopicName,
        data: &[u8],
        attributes: &Attributes,
        ordering_key: &str,
    ) -> Result<String> {
        let message = json!({ "data": STANDARD.encode(data), "attributes": attributes, "orderingKey": ordering_key });
        let body = Bytes::from(json!({ "messages": [message] }).to_string());
        let path = format!("/v1/projects/roost/topics/{topic}");
        let publish = format!("{path}:publish");
        let mut reply = self.exchange(Method::POST, &publish, body.clone())?;
        if reply.status() == StatusCode::NOT_FOUND {
            self.exchange(Method::PUT, &path, Bytes::new())?;
            reply = self.exchange(Method::POST, &publish, body)?;
        }
        let published: Value = self.read(&self.successful(reply)?)?;
        Ok(super::terminal::line(published["messageIds"][0].as_str().unwrap_or_default()))
    }
}

pub(super) fn read_events(path: &Path) -> Result<Records, String> {
    let path = if path == "-" { Path::new("/dev/stdin") } else { path };
    let records = Records::read(path, MAX_FILE_BYTES).map_err(|error| error.to_string())?;
    // What is published stays, so these are refusals here and not warnings.
    for column in records.columns() {
        let (file, lower) = (path.display().to_string(), column.name.to_lowercase());
        let is_miscased = lower != column.name && ["user", "ts"].contains(&lower.as_str());
        let miscased =
            is_miscased.then(|| format!("{file}: write the column `{}` as `{lower}`", column.name));
        if let Some(doubt) = miscased.or_else(|| column.warning(&file)) {
            return Err(super::terminal::line(&doubt));
        }
    }
    for (index, json) in records.iter().enumerate() {
        let here = |cause| format!("{}, {}: {cause}", path.display(), records.place(index));
        Event::from_json(json, None, 0).map_err(here)?;
    }
    Ok(records)
}

impl Shortfall {
    /// Says what became of each event, by its number in the file, as several may share a line.
    fn account(&self, records: &Records, batch: Range<usize>) -> String {
        let in_file = |runs: &[[usize; 2]]| {
            Vec::from_iter(runs.iter().map(|run| run.map(|it| batch.start + it)))
        };
        let mut unsent = in_file(&self.refused);
        match unsent.last_mut() {
            Some([_, last]) if *last == batch.end => *last = records.len(),
            _ if batch.end < records.len() => unsent.push([batch.end + 1, records.len()]),
            _ => {}
        }
        if unsent == [[1, records.len()]] {
            return "Nothing was published.".into();
        }
        let sentence = |(runs, outcome): (Vec<[usize; 2]>, &str)| {
            let spell = |&[first, last]: &[usize; 2]| match first == last {
                true => first.to_string(),
                false => format!("{first}-{last}"),
            };
            let numbers = Vec::from_iter(runs.iter().map(spell)).join(", ");
            (!runs.is_empty()).then(|| format!("Events {numbers} {outcome}. "))
        };
        let parts =
            [(unsent, "were not published"), (in_file(&self.unknown), "may have been published")];
        String::from_iter(parts.into_iter().filter_map(sentence)) + "Any others were published."
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_accounts_for_every_event_of_the_file() {
        let records = Records::parse("a.jsonl", "{}\n".repeat(30).into(), 1000).unwrap();
        let account = |refused: &[_], unknown: &[_], batch| {
            Shortfall { refused: refused.into(), unknown: unknown.into() }.account(&records, batch)
        };
        assert_eq!(account(&[[1, 10]], &[], 0..10), "Nothing was published.");
        assert_eq!(
            account(&[[2, 2], [9, 10]], &[[4, 5]], 10..20),
            "Events 12, 19-30 were not published. Events 14-15 may have been published. Any others \
             were published."
        );
        assert!(account(&[], &[[1, 10]], 10..20).starts_with("Events 21-30 were not published. "));
    }
}
