//! Appends what publishers and tasks send, and feeds it to the lanes that are current.

use roost_backend::{Append, Appended, BackendError, Result};

use super::TaskHost;

/// One call sends about this many of the tasks' records, so that publishers get their turn.
const RECORDS_PER_CALL: usize = 2000;

impl TaskHost {
    /// It never waits for a replay. A lane that is behind reads these events from the log.
    pub(super) async fn append(&mut self, mut appends: Vec<Append>) -> Result<Vec<Appended>> {
        let results = self.node.append(&*self.backend, &mut appends).await;
        let now_ms = self.node.clock().wall_ms();
        for (index, append) in appends.into_iter().enumerate() {
            let Some(mut slot) = self.slots.open(append.claim) else { continue };
            let (before, result) = (slot.outlook(), results.as_ref().map(|all| &all[index]));
            match result {
                Ok(Appended::Done { head, outcomes }) => {
                    slot.feed(&append, (*head, outcomes), now_ms);
                    self.registry.taps.feed(append, (*head, outcomes), now_ms);
                }
                Ok(Appended::Fenced) => {}
                Ok(Appended::Full) if !append.events.is_empty() => {}
                // An empty append stands for events that the node has appended itself.
                Ok(Appended::Full | Appended::Failed(_)) | Err(_) => slot.doubt(),
            }
            self.slots.pass_on(&slot);
            if slot.outlook() != before {
                self.slots.wake_keeper.notify_one();
            }
        }
        results
    }

    /// Appends what reached `tostream`, which further tasks may read.
    pub(super) async fn send_records(&mut self) {
        self.senders.append(&mut self.slots.take_senders());
        let (mut sent, mut appends, mut records) = (Vec::new(), Vec::new(), 0);
        while records < RECORDS_PER_CALL
            && let Some(claim) = self.senders.pop_first()
        {
            let Some(slot) = self.slots.lock(claim) else { continue };
            if self.node.is_stalled(claim.slot) {
                self.failed_senders.insert(claim);
                continue;
            }
            for (task, append) in slot.records() {
                records += append.events.len();
                sent.push((claim, task, append.topic.clone(), append.events.len()));
                appends.push(append);
            }
        }
        if appends.is_empty() {
            return;
        }
        let (results, now_ms) = (self.append(appends).await, self.node.clock().wall_ms());
        // Its own records have made each of these slots a sender again.
        self.senders.append(&mut self.slots.take_senders());
        let mut outcome = Ok(());
        for (index, (claim, task, topic, count)) in sent.into_iter().enumerate() {
            let cause = match results.as_ref().map(|all| &all[index]) {
                Ok(Appended::Done { .. }) => {
                    if let Some(mut slot) = self.slots.lock(claim) {
                        slot.confirm(&task, &topic, count, now_ms);
                        // A lane that its full outbox has left behind can now be replayed.
                        if slot.lanes.iter().any(|lane| !lane.is_current) {
                            self.slots.wake_keeper.notify_one();
                        }
                    }
                    continue;
                }
                Ok(Appended::Full) => BackendError::Unavailable("the log is full".into()),
                Ok(Appended::Fenced) => {
                    BackendError::Unavailable("a slot's fence has moved".into())
                }
                Ok(Appended::Failed(error)) | Err(error) => error.clone(),
            };
            // The records stay, and their ids make it safe to send them again.
            self.senders.remove(&claim);
            self.failed_senders.insert(claim);
            outcome = Err(cause);
        }
        self.log.note(outcome);
    }
}
