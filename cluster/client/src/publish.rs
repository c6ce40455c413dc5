//! Takes events to the owners of their slots, and accounts for each.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::Response;
use roost_failure::{Failure, Kind, Outcome};
use roost_http::{Body, error_response_with, json_response};
use roost_model::wire::{AppendResult, Call, Published};
use roost_model::{BatchError, Event, Packed, Slot, Stored, TopicName};
use serde_json::json;

use crate::{CallTimeouts, ClusterClient};

/// Redis runs one script at a time, so a long append would hold up every lease and gate.
const EVENTS_PER_ROUND: usize = 2000;
const BYTES_PER_ROUND: usize = 1 << 20;

/// What a parsed event takes beside its text.
const EVENT_BYTES: usize = 160;

/// The most that a batch's events take once it is parsed, as three bytes can make an event.
pub fn parsed_bytes(batch: &[u8]) -> usize {
    batch.iter().filter(|&&byte| byte == b'{').count() * EVENT_BYTES
}

/// Says whether `topics.max_bytes` applies. What Roost derives from events it has taken is exempt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Outside,
    Roost,
}

pub struct PublishReceipt {
    /// Each event has a outcome, in their order.
    pub outcomes: Vec<(Slot, AppendResult)>,
    /// There is a failure if any event is neither appended nor a repeat.
    pub failure: Option<Failure>,
}

impl ClusterClient {
    /// Takes each event to its user's owner. One without a user goes by its id, else anywhere.
    pub async fn publish(
        &self,
        topic: &TopicName,
        events: Vec<Event>,
        timeouts: CallTimeouts,
    ) -> PublishReceipt {
        let layout = self.layout();
        let anywhere = Slot(fastrand::u16(..layout.slots));
        let events =
            events.into_iter().map(|event| (event.slot_in(layout).unwrap_or(anywhere), event));
        self.publish_to_slots(topic, events.collect(), Source::Outside, timeouts).await
    }

    /// An event with a user must come with that user's slot. Nothing is sent after a failure, so
    /// no event of a slot overtakes an earlier one.
    pub fn publish_to_slots<'a>(
        &'a self,
        topic: &'a TopicName,
        events: Vec<(Slot, Event)>,
        source: Source,
        timeouts: CallTimeouts,
    ) -> BoxFuture<'a, PublishReceipt> {
        Box::pin(async move {
            let mut outcomes =
                Vec::from_iter(events.iter().map(|(slot, _)| (*slot, AppendResult::Refused)));
            let pack = |own: &[(Slot, usize)]| {
                (own[0].0, Packed::of(own.iter().map(|it| &events[it.1].1)))
            };
            let call = |some: &[(Slot, usize)]| Call::Publish {
                topic: topic.clone(),
                events: some.chunk_by(|a, b| a.0 == b.0).map(pack).collect(),
                is_capped: source == Source::Outside,
            };
            let mut next = 0;
            while next < events.len() {
                let mut bytes = 0;
                let fits = |&index: &usize| {
                    let has_room = bytes < BYTES_PER_ROUND;
                    bytes += events[index].1.weight();
                    has_room
                };
                let some = (next..events.len()).take(EVENTS_PER_ROUND).take_while(fits);
                let mut some = Vec::from_iter(some.map(|index| (events[index].0, index)));
                some.sort_unstable();
                next += some.len();
                let taken = |sent, reply| note_outcomes(&mut outcomes, sent, reply);
                if let Err(mut failure) = self.scatter(some, timeouts, call, taken).await {
                    let had_an_effect = outcomes.iter().any(|(_, outcome)| {
                        matches!(outcome, AppendResult::Appended(_) | AppendResult::Unknown)
                    });
                    failure.outcome =
                        if had_an_effect { Outcome::Unknown } else { Outcome::Refused };
                    return PublishReceipt { outcomes, failure: Some(failure) };
                }
            }
            PublishReceipt { outcomes, failure: None }
        })
    }
}

/// Returns the events to send again.
fn note_outcomes(
    outcomes: &mut [(Slot, AppendResult)],
    mut sent: Vec<(Slot, usize)>,
    reply: Result<Bytes, Failure>,
) -> Result<Vec<(Slot, usize)>, Failure> {
    let read = |reply: Bytes| {
        let published = Published::decode(&reply).ok().filter(|it| it.outcomes.len() == sent.len());
        published.ok_or_else(|| Failure::unknown(Kind::BadGateway, "cannot read a node's reply"))
    };
    let published = reply.and_then(read).inspect_err(|failure| {
        if failure.outcome == Outcome::Unknown {
            sent.iter().for_each(|&(_, index)| outcomes[index].1 = AppendResult::Unknown);
        }
    })?;
    sent.iter()
        .zip(&published.outcomes)
        .for_each(|(&(_, index), outcome)| outcomes[index].1 = *outcome);
    if published.outcomes.contains(&AppendResult::Full) {
        return Err(log_is_full());
    }
    sent.retain(|&(_, index)| outcomes[index].1 == AppendResult::Refused);
    Ok(sent)
}

pub fn log_is_full() -> Failure {
    let message = "the log is full: it has reached `topics.max_bytes`, or Redis its \
                       `maxmemory`. Raise that, or let a topic retain less";
    Failure::refused(Kind::StorageFull, message)
}

impl PublishReceipt {
    pub fn count(&self, is_counted: impl Fn(AppendResult) -> bool) -> usize {
        self.outcomes.iter().filter(|(_, outcome)| is_counted(*outcome)).count()
    }

    /// The first and last number of each run of such events. The first event is number 1.
    pub fn runs(&self, is_listed: impl Fn(AppendResult) -> bool) -> Vec<[usize; 2]> {
        let mut runs: Vec<[usize; 2]> = Vec::new();
        for (number, _) in (1..).zip(&self.outcomes).filter(|(_, (_, outcome))| is_listed(*outcome))
        {
            match runs.last_mut() {
                Some([_, last]) if *last + 1 == number => *last = number,
                _ => runs.push([number; 2]),
            }
        }
        runs
    }

    pub fn into_result(self) -> Result<(), Failure> {
        self.failure.map_or(Ok(()), Err)
    }

    pub fn into_response(self) -> Response<Body> {
        let accepted = self.count(|outcome| matches!(outcome, AppendResult::Appended(_)));
        let duplicates = self.count(|outcome| matches!(outcome, AppendResult::Repeat(_)));
        let Some(failure) = &self.failure else {
            return json_response(&json!({ "accepted": accepted, "duplicates": duplicates }));
        };
        let body = json!({
            "error": failure.message,
            "accepted": accepted,
            "duplicates": duplicates,
            "refused": self.runs(|outcome| matches!(outcome, AppendResult::Refused | AppendResult::Full)),
            "unknown": self.runs(|outcome| outcome == AppendResult::Unknown),
        });
        error_response_with(failure, &body)
    }
}

/// The reply to a body that holds a bad event.
pub fn refuse_batch(error: &BatchError) -> Response<Body> {
    let failure = Failure::bad_request(error);
    let BatchError { line, event, .. } = error;
    let body = json!({ "error": failure.message, "line": line, "event": event, "accepted": 0 });
    error_response_with(&failure, &body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_settles_the_events_that_were_sent() {
        let mut outcomes = vec![(Slot(0), AppendResult::Refused); 7];
        let sent =
            |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|&index| (Slot(0), index)));
        let reply = |outcomes: &[AppendResult]| {
            Ok(Published { outcomes: outcomes.to_vec() }.encode().into())
        };

        let moved =
            reply(&[AppendResult::Appended(4), AppendResult::Refused, AppendResult::Repeat(1)]);
        assert_eq!(note_outcomes(&mut outcomes, sent(&[0, 1, 2]), moved), Ok(sent(&[1])));
        let broke = Failure::unknown(Kind::BadGateway, "it broke");
        assert_eq!(note_outcomes(&mut outcomes, sent(&[3, 4]), Err(broke.clone())), Err(broke));
        let full = note_outcomes(&mut outcomes, sent(&[5]), reply(&[AppendResult::Full]));
        assert_eq!(full, Err(log_is_full()));

        let receipt = PublishReceipt { outcomes, failure: None };
        assert_eq!(receipt.runs(|outcome| outcome == AppendResult::Unknown), [[4, 5]]);
        let refused =
            receipt.runs(|outcome| matches!(outcome, AppendResult::Refused | AppendResult::Full));
        assert_eq!(refused, [[2, 2], [6, 7]]);
    }
}
