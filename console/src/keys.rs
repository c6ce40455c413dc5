//! Keys in, through their owners, and out, from the backend.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use roost_backend::{PAGE_BYTES, Page};
use roost_failure::{Failure, Kind};
use roost_http::Upload;
use roost_model::wire::Call;
use roost_model::{Address, Area, Entry, Span, StateKey};
use roost_streams_model::StreamsCall;
use roost_streams_model::task_keys::TaskKeys;
use serde::{Deserialize, Serialize};

use crate::key_line::{self, MAX_LINE_BYTES};
use crate::key_reader::{Fault, KeyReader};
use crate::{Answer, Console, Query, ok_json, page};

const ENTRIES_PER_SCAN: usize = 500;
const SCANS_PER_PAGE: usize = 32;

/// Counts of keys.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Imported {
    pub imported: u64,
    /// Tasks write these.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skipped: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Console {
    pub(crate) async fn task_keys(&self) -> Result<TaskKeys, Failure> {
        self.ask_any(&StreamsCall::ReportKeys).await
    }

    pub(crate) async fn import(&self, query: Query<'_>, body: Upload) -> Answer {
        let body = body.read(MAX_LINE_BYTES + PAGE_BYTES).await?;
        let (mut owned, mut replicated) = (Vec::new(), Vec::new());
        let (task_keys, mut skipped) = (self.task_keys().await?, 0);
        let (mut keys, skips) = (KeyReader::new(&body[..]), query.get("skip_task_keys").is_some());
        let refusal = |Fault { line, cause }| {
            Failure::bad_request(format_args!("line {line}: {cause}; nothing was set"))
        };
        while let Some((pair, _)) = keys.next().map_err(refusal)? {
            if let Some(task) = task_keys.writer_of(&pair.key) {
                if !skips {
                    let cause = key_line::overwrites(&pair.key, task, "?skip_task_keys");
                    return Err(Failure {
                        kind: Kind::Conflict,
                        ..refusal(keys.fault_in_last(cause))
                    });
                }
                skipped += 1;
                continue;
            }
            match self.cluster.layout().place_of_key(&pair.key) {
                Some(place) => owned.push((place.slot, pair)),
                None => replicated.push(pair),
            }
        }
        let imported = (owned.len() + replicated.len()) as u64;
        let set = async {
            self.cluster.import(owned, self.timeouts()).await?;
            // Replicated keys go to every node, so that they show before the next flush.
            let (has_none, call) = (replicated.is_empty(), Call::Import { keys: replicated });
            let is_set = has_none || self.cluster.broadcast(&call, self.timeouts()).await?;
            is_set.then_some(()).ok_or_else(|| Failure::unavailable("no node is running"))
        };
        set.await.map_err(Failure::after_an_effect)?;
        ok_json(Imported { imported, skipped })
    }

    pub(crate) async fn export(&self, query: Query<'_>) -> Answer {
        let with_queue = match query.get("source").as_deref() {
            None => true,
            Some("master") => false,
            Some(_) => return Err(Failure::bad_request("`source` can only be `master`")),
        };
        let mut after = query.get("after").map(|cursor| parse_cursor(&cursor)).transpose()?;
        if with_queue && after.is_none() {
            self.cluster.broadcast(&Call::Sync { since: None }, self.timeouts()).await?;
        }
        let first = after.as_ref().map(Address::area);
        let (mut lines, mut scans, now_ms) = (Vec::new(), 0, self.clock.wall_ms());
        for area in self.cluster.layout().all_areas().filter(|&area| Some(area) >= first) {
            loop {
                let within = after.as_ref().filter(|address| address.area() == area);
                let Page { entries, more } = self.scan(area, within, with_queue).await?;
                for (entry, record) in entries.iter().map(|entry| (entry, entry.record())) {
                    let is_state = StateKey::parse(entry.address().key()).is_some();
                    if let Some(value) = record.live_value(now_ms).filter(|_| !is_state) {
                        let key = entry.address().key();
                        key_line::write(key, value, record.flags, record.expires_at, &mut lines);
                    }
                }
                let Some(last) = entries.last() else { break };
                scans += 1;
                if lines.len() >= PAGE_BYTES || scans >= SCANS_PER_PAGE {
                    let cursor = BASE64_URL_SAFE_NO_PAD.encode(last.address().as_bytes());
                    return Ok(page(lines, Some(cursor)));
                }
                after = Some(last.address().clone());
                if !more {
                    break;
                }
            }
        }
        Ok(page(lines, None))
    }

    /// Reads the queue first and the master second, so that no flush hides a key.
    async fn scan(
        &self,
        area: Area,
        after: Option<&Address>,
        with_queue: bool,
    ) -> Result<Page, Failure> {
        let span = Span::Area(area);
        let queued = match with_queue {
            true => self.backend.queue().scan(span, after, ENTRIES_PER_SCAN).await,
            false => Ok(Page::default()),
        };
        let stored = self.backend.master().scan(span, after, ENTRIES_PER_SCAN).await;
        Ok(merge([queued?, stored?]))
    }
}

/// The newest entry of each address, as far as both pages reach.
fn merge(pages: [Page; 2]) -> Page {
    let reach = pages.iter().filter_map(Page::next_after).min().cloned();
    let mut newest: BTreeMap<Address, Entry> = BTreeMap::new();
    for entry in pages.into_iter().flat_map(|page| page.entries) {
        let is_newer = |held: &Entry| entry.version() > held.version();
        if reach.as_ref().is_none_or(|reach| entry.address() <= reach)
            && newest.get(entry.address()).is_none_or(is_newer)
        {
            newest.insert(entry.address().clone(), entry);
        }
    }
    Page { entries: newest.into_values().collect(), more: reach.is_some() }
}

fn parse_cursor(cursor: &str) -> Result<Address, Failure> {
    (BASE64_URL_SAFE_NO_PAD.decode(cursor).ok())
        .and_then(|bytes| Address::from_bytes(bytes).ok())
        .ok_or_else(|| Failure::bad_request("`after` is not a cursor from x-roost-next"))
}
