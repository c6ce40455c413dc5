//! Shares a source's partitions among the nodes that have it.
//!
//! Each node works its share out alone. While two disagree, the bookmarks' ranks keep them right.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_client::{CallTimeouts, Target};
use roost_model::Session;
use roost_model::source::SourceId;
use roost_streams_model::StreamsCall;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::bookmarks::Share;
use super::{Ingest, Stop, stopped};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const ASKING: CallTimeouts = CallTimeouts { hold: Duration::ZERO, reply: Duration::from_secs(1) };
/// A reader gets this long to finish its batch.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

struct Job {
    share: Share,
    stop: watch::Sender<bool>,
    running: JoinHandle<()>,
}

impl Job {
    async fn end(mut self) {
        self.stop.send_replace(true);
        if timeout(TIME_TO_STOP, &mut self.running).await.is_err() {
            self.running.abort();
        }
    }
}

impl Ingest {
    /// Keeps a reader running for this node's partitions.
    pub(super) async fn read_share(
        self: &Arc<Self>,
        starts: &watch::Receiver<Vec<i64>>,
        stop: &mut Stop,
    ) {
        let (mut job, mut has_source) = (None::<Job>, BTreeMap::new());
        while timeout(LOOK_EVERY, stopped(stop)).await.is_err() {
            let readers = self.readers(&mut has_source).await;
            let share =
                share_of(&starts.borrow(), &readers, self.context.node.session(), self.seed());
            join_all(job.take_if(|job| job.share != share).map(Job::end)).await;
            if job.is_none() {
                self.status.keep(share.keys().copied());
                let (stop, asked) = watch::channel(false);
                job = Some(Job {
                    running: tokio::spawn(self.clone().read(share.clone(), asked)),
                    share,
                    stop,
                });
            }
        }
        join_all(job.map(Job::end)).await;
    }

    /// The nodes that have this source, in order. Drained ones count only if there are no others.
    async fn readers(&self, has_source: &mut BTreeMap<Session, bool>) -> Vec<Session> {
        let (cluster, table) = (&self.context.cluster, self.context.cluster.table());
        has_source.retain(|session, _| table.member(*session).is_some());
        // A node's sources never change, so each is asked until it has answered once.
        let unknown = table.members.iter().filter(|it| !has_source.contains_key(&it.session));
        let answers = join_all(unknown.map(async |member| {
            let asking =
                cluster.call(Target::Node(member.session), &StreamsCall::ReportSources, ASKING);
            let ids: Vec<SourceId> = serde_json::from_slice(asking.await.ok()?.body()).ok()?;
            Some((member.session, ids.contains(&self.id)))
        }));
        has_source.extend(answers.await.into_iter().flatten());
        let all = has_source.iter().filter(|(_, has)| **has).map(|(session, _)| *session);
        let (serving, drained): (Vec<_>, _) = all.partition(|it| table.slots_owned_by(*it) > 0);
        if serving.is_empty() { drained } else { serving }
    }
}

/// `seed` spreads the sources that have few partitions.
fn share_of(starts: &[i64], readers: &[Session], own: Session, seed: u64) -> Share {
    let Some(place) = readers.iter().position(|reader| *reader == own) else { return Share::new() };
    let first = (place + usize::from(seed as u16)) % readers.len();
    (0..).zip(starts.iter().copied()).skip(first).step_by(readers.len()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_one_reader() {
        let share = |own| share_of(&[0; 7], &[4, 5, 6].map(Session), Session(own), 1);
        let shares = [4, 5, 6, 7].map(|own| Vec::from_iter(share(own).into_keys()));
        assert_eq!(shares, [vec![1, 4], vec![2, 5], vec![0, 3, 6], vec![]]);
    }
}
