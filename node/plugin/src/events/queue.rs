//! The queue in which requests' events wait, so that many share one call to the backend.

use std::collections::BTreeSet;
use std::time::Duration;

use roost_backend::{Append, Appended};
use roost_core::Ticket;
use roost_failure::{Failure, Kind};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::coalesce::{Portion, join};

/// So many publications wait in the channel, and as many again have been taken from it.
const MAX_WAITING: usize = 2048;
/// Publications are gathered into one call until it holds this many events.
const EVENTS_PER_CALL: usize = 2000;
/// Fewer events than this are not worth a call of their own.
const EVENTS_PER_PART: usize = 100;

struct Publication {
    /// Those that are still to be made, each with its place among the answers.
    appends: Vec<(usize, Append)>,
    answers: Vec<Option<Appended>>,
    /// They keep the slots here until the subscriber has had the events.
    _tickets: Vec<Ticket>,
    reply: oneshot::Sender<Result<Vec<Appended>, Failure>>,
}

#[derive(Clone)]
pub struct AppendSender(mpsc::Sender<Publication>);

/// A large publication goes in parts, and the small ones get every other turn meanwhile. Each slot's
/// events stay in the order in which they came.
pub struct AppendQueue {
    receiver: mpsc::Receiver<Publication>,
    waiting: Vec<Publication>,
    slots_per_part: usize,
    was_part: bool,
}

/// Says whose events one call to the backend has: the publication, and the place in its answers.
pub struct Turn(Vec<((usize, usize), Portion)>);

impl AppendSender {
    /// Returns an answer for each append.
    pub(super) async fn send(
        &self,
        appends: Vec<Append>,
        tickets: Vec<Ticket>,
        within: Duration,
    ) -> Result<Vec<Appended>, Failure> {
        let (answers, appends) = (vec![None; appends.len()], (0..).zip(appends).collect());
        let publication = |reply| Publication { appends, answers, _tickets: tickets, reply };
        hand_over(&self.0, "events", within, publication).await
    }
}

/// Queues a `job` for whoever calls the backend, and waits for its reply. `what` is a plural noun.
pub async fn hand_over<J, T>(
    queue: &mpsc::Sender<J>,
    what: &str,
    within: Duration,
    job: impl FnOnce(oneshot::Sender<Result<T, Failure>>) -> J,
) -> Result<T, Failure> {
    let (reply, replied) = oneshot::channel();
    let is_full = |_| Failure::unavailable(format!("too many {what} wait for the backend"));
    queue.try_send(job(reply)).map_err(is_full)?;
    timeout(within, replied).await.ok().and_then(Result::ok).unwrap_or_else(|| {
        let late = format!("the backend has not confirmed the {what} in time");
        Err(Failure::unknown(Kind::Unavailable, late))
    })
}

impl Publication {
    /// Returns the appends that go next, unless those are all that it has.
    fn part(&self, least_slots: usize) -> Option<&[(usize, Append)]> {
        let mut events = 0;
        let end = self.appends.iter().enumerate().position(|(slots, (_, append))| {
            let is_enough = slots >= least_slots && events >= EVENTS_PER_PART;
            events += append.events.len();
            is_enough
        });
        Some(&self.appends[..end?])
    }
}

impl AppendQueue {
    /// No part of a publication has fewer slots than `slots_per_part`, except the last.
    pub fn new(slots_per_part: usize) -> (AppendSender, Self) {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        let queue = Self { receiver, waiting: Vec::new(), slots_per_part, was_part: false };
        (AppendSender(sender), queue)
    }

    /// Waits for appends. Nothing is lost if the wait is cancelled. Answer each turn before the next.
    pub async fn next(&mut self) -> (Vec<Append>, Turn) {
        loop {
            if let Some(turn) = self.try_next() {
                return turn;
            }
            if self.receiver.recv_many(&mut self.waiting, MAX_WAITING).await == 0 {
                return std::future::pending().await;
            }
        }
    }

    pub fn try_next(&mut self) -> Option<(Vec<Append>, Turn)> {
        let room = MAX_WAITING - self.waiting.len();
        self.waiting.extend(std::iter::from_fn(|| self.receiver.try_recv().ok()).take(room));
        // A caller who has given up was told that the outcome is unknown; spare the backend.
        self.waiting.retain(|it| !it.reply.is_closed());
        let parts = self.waiting.iter().map(|it| (it, it.part(self.slots_per_part)));
        let mut small = parts.clone().filter(|it| it.1.is_none()).map(|it| it.0).peekable();
        let part = parts.clone().find_map(|it| it.1);
        let part = part.filter(|_| !self.was_part || small.peek().is_none());
        let slot_of = |(_, append): &(usize, Append)| append.claim.slot;
        let slots: BTreeSet<_> = match part {
            Some(part) => part.iter().map(slot_of).collect(),
            None => small.flat_map(|it| &it.appends).map(slot_of).collect(),
        };
        self.was_part = part.is_some();

        let (mut appends, mut places, mut events) = (Vec::new(), Vec::new(), 0);
        for (index, publication) in self.waiting.iter_mut().enumerate() {
            if events >= EVENTS_PER_CALL {
                break;
            }
            let own = publication.appends.extract_if(.., |it| slots.contains(&slot_of(it)));
            for (place, append) in own {
                events += append.events.len();
                places.push((index, place));
                appends.push(append);
            }
        }
        let (appends, portions) = join(appends.into_iter());
        (!appends.is_empty()).then(|| (appends, Turn(places.into_iter().zip(portions).collect())))
    }

    /// Takes the backend's answers to a turn's appends, and replies to those who have all theirs.
    pub fn answer(&mut self, turn: Turn, answers: roost_backend::Result<Vec<Appended>>) {
        for ((index, place), portion) in turn.0 {
            self.waiting[index].answers[place] = Some(match &answers {
                Ok(all) => portion.of(all),
                Err(error) => Appended::Failed(error.clone()),
            });
        }
        for done in self.waiting.extract_if(.., |it| it.appends.is_empty()) {
            let own = Appended::unless_all_failed(done.answers.into_iter().flatten().collect());
            let _ = done.reply.send(own.map_err(|error| Failure::from(error).after_an_effect()));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use roost_model::wire::AppendResult;
    use roost_model::{Claim, Event, Packed, Slot, TopicName};

    use super::*;

    #[tokio::test]
    async fn a_small_publication_passes_a_large_one_except_in_its_own_slot() {
        let (sender, mut queue) = AppendQueue::new(2);
        let send = |slots: std::ops::Range<u16>, events| {
            let appends = slots.map(|slot| {
                let events = Packed::of(&vec![Event::own("{}".into(), None, None, 0); events]);
                let claim = Claim { slot: Slot(slot), epoch: 1 };
                Append::new(TopicName::parse("t").unwrap(), claim, events)
            });
            let mut sent = Box::pin(sender.send(appends.collect(), Vec::new(), Duration::MAX));
            assert!((&mut sent).now_or_never().is_none());
            sent
        };
        let done = |slot: u16, offsets: std::ops::Range<u64>| Appended::Done {
            head: slot.into(),
            outcomes: offsets.map(AppendResult::Appended).collect(),
        };
        let mut take_turn = || {
            let (appends, turn) = queue.try_next().unwrap();
            let answers = appends.iter().map(|it| done(it.claim.slot.0, 0..it.events.len() as u64));
            queue.answer(turn, Ok(answers.collect()));
            Vec::from_iter(appends.iter().map(|it| it.claim.slot.0))
        };
        let large = send(0..7, 50);
        assert_eq!(take_turn(), [0, 1]);
        let small = send(5..6, 1);
        assert_eq!(take_turn(), [5]);
        assert_eq!(small.await.unwrap(), [done(5, 50..51)]);
        assert_eq!([take_turn(), take_turn()], [[2, 3], [4, 6]]);
        assert_eq!(large.await.unwrap(), Vec::from_iter((0..7).map(|slot| done(slot, 0..50))));
    }
}
