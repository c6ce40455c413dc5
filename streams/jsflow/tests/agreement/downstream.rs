//! What lies behind an engine: topics that take each id once, a store, and files. It checks the
//! promises that concern one output at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use roost_jsflow::{Output, Row};
use serde_json::Value;

use crate::outcome::{Checked, Outcome, Sent, holds, same};
use crate::program::{Program, Sink};

const SCOPE: &str = "T";

#[derive(Default)]
pub struct Downstream {
    pub outcome: Outcome,
    /// All that topics have taken, by id.
    topics: HashMap<String, Sent>,
    late_ids: HashSet<String>,
    /// Each record that was set aside, with its id.
    pub set_aside: Vec<(String, String)>,
    expiries: BTreeMap<(usize, String), i64>,
    unfinished_files: HashMap<usize, Vec<Value>>,
    /// These are the ids that the present engine has sent.
    own_ids: BTreeSet<String>,
    last_sent_at: Option<i64>,
    /// A restored engine does not know what was stored after its snapshot.
    may_repeat: bool,
}

fn json_of(row: &Row) -> Value {
    serde_json::from_str(&row.record().to_string()).unwrap()
}

impl Downstream {
    pub fn take(&mut self, program: &Program, output: Output) -> Checked {
        match output {
            Output::Records { sink, rows, .. } if program.outputs[sink].1 == Sink::Write => {
                self.unfinished_files.entry(sink).or_default().extend(rows.iter().map(json_of));
            }
            Output::Written { sink, .. } => {
                self.outcome.files.remove(&sink);
                let records = self.unfinished_files.remove(&sink).filter(|it| !it.is_empty());
                self.outcome.files.extend(records.map(|records| (sink, records)));
            }
            Output::Records { sink, firing, rows } => {
                let before = self.last_sent_at.replace(firing.sent_at());
                holds(before <= self.last_sent_at, "the time of firings went back")?;
                let (window_end, corrected_at) = (firing.window_end, firing.corrected_at);
                for row in rows {
                    let sent = Sent { sink, window_end, corrected_at, record: json_of(row) };
                    self.append(firing.id_of(SCOPE, sink, row), sent)?;
                }
            }
            Output::Keyed { sink, name, json, expires_at, .. } => {
                let (key, store) = ((sink, name.to_owned()), &mut self.outcome.store);
                let old = (store.remove(&key), self.expiries.remove(&key));
                let new = json.map(|json| serde_json::from_str(json).unwrap());
                let new = (new, expires_at.filter(|_| json.is_some()));
                holds(new != old || self.may_repeat, "a feature or key was sent without a change")?;
                store.extend(new.0.map(|value| (key.clone(), value)));
                self.expiries.extend(new.1.map(|time| (key, time)));
            }
            Output::SetAside(aside) => {
                if aside.is_late {
                    self.late_ids.insert(aside.id(SCOPE));
                    self.outcome.late = self.late_ids.len();
                }
                self.set_aside.push((aside.id(SCOPE), aside.reason.clone()));
            }
        }
        Ok(())
    }

    fn append(&mut self, id: String, sent: Sent) -> Checked {
        holds(self.own_ids.insert(id.clone()), "an engine gave two rows one id")?;
        if let Some(first) = self.topics.get(&id) {
            return same("a row whose id came before", &sent, first);
        }
        self.outcome.sent.push(sent.clone());
        self.topics.insert(id, sent);
        Ok(())
    }

    pub fn nothing_expires_before(&self, time: i64) -> Checked {
        let lapsed = self.expiries.iter().find(|(_, expires_at)| **expires_at < time);
        same("a value that lapses before it is replaced", lapsed, None)
    }

    /// The store starts empty, as on a node that has lost it.
    pub fn change_engine(&mut self) {
        (self.own_ids, self.last_sent_at, self.expiries, self.outcome.store) = Default::default();
    }

    /// The store stays, but for the values that the next engine cannot know of, which would lapse.
    pub fn restore_engine(&mut self, known: impl Fn(&(usize, String)) -> bool) {
        (self.own_ids, self.last_sent_at, self.expiries) = Default::default();
        self.outcome.store.retain(|key, _| known(key));
        self.may_repeat = true;
    }

    /// The old engine's rows from `time` on might have been lost.
    pub fn has_again_all_since(&self, time: i64) -> Checked {
        let wrong = self.topics.iter().find(|(id, sent)| {
            self.own_ids.contains(*id) != (sent.corrected_at.unwrap_or(sent.window_end) >= time)
        });
        same("a row that a replay left out, or sent from too early", wrong, None)
    }
}
