//! The queue in which requests' events wait, so that many share one call to the backend.

use std::time::Duration;

use roost_backend::{Append, Appended};
use roost_core::Ticket;
use roost_failure::{Failure, Kind};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::coalesce::{Portion, join};

const MAX_WAITING: usize = 4096;
/// Publications are gathered into one call until it holds this many events.
const EVENTS_PER_CALL: usize = 2000;

struct Publication {
    appends: Vec<Append>,
    waiter: Waiter,
}

struct Waiter {
    /// Each append has one, which keeps its slot here until the subscriber has had it.
    tickets: Vec<Ticket>,
    reply: oneshot::Sender<Result<Vec<Appended>, Failure>>,
}

#[derive(Clone)]
pub struct AppendSender(mpsc::Sender<Publication>);

pub struct AppendQueue(mpsc::Receiver<Publication>);

/// The publishers who wait for one call to the backend.
pub struct Publications {
    waiters: Vec<Waiter>,
    portions: Vec<Portion>,
}

impl AppendSender {
    /// Returns an answer for each append.
    pub(super) async fn send(
        &self,
        appends: Vec<Append>,
        tickets: Vec<Ticket>,
        within: Duration,
    ) -> Result<Vec<Appended>, Failure> {
        let publication = |reply| Publication { appends, waiter: Waiter { tickets, reply } };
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

impl AppendQueue {
    pub fn new() -> (AppendSender, Self) {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        (AppendSender(sender), Self(receiver))
    }

    /// Waits for appends. Nothing is lost if the wait is cancelled.
    pub async fn next(&mut self) -> (Vec<Append>, Publications) {
        let Some(first) = self.0.recv().await else { return std::future::pending().await };
        self.gather(first)
    }

    pub fn try_next(&mut self) -> Option<(Vec<Append>, Publications)> {
        self.0.try_recv().ok().map(|first| self.gather(first))
    }

    fn gather(&mut self, first: Publication) -> (Vec<Append>, Publications) {
        let (mut next, mut appends, mut waiters, mut events) =
            (Some(first), Vec::new(), Vec::new(), 0);
        while let Some(publication) = next {
            // A caller who has given up was told that the outcome is unknown; spare the backend.
            if !publication.waiter.reply.is_closed() {
                events += publication.appends.iter().map(|it| it.events.len()).sum::<usize>();
                appends.extend(publication.appends);
                waiters.push(publication.waiter);
            }
            next = (events < EVENTS_PER_CALL).then(|| self.0.try_recv().ok()).flatten();
        }
        let (appends, portions) = join(appends.into_iter());
        (appends, Publications { waiters, portions })
    }
}

impl Publications {
    /// Takes the backend's answers to the appends that came with these.
    pub fn answer(self, answers: roost_backend::Result<Vec<Appended>>) {
        let mut appended =
            answers.map(|all| self.portions.into_iter().map(move |portion| portion.of(&all)));
        for Waiter { tickets, reply } in self.waiters {
            let own = appended.as_mut().map(|all| all.take(tickets.len()).collect());
            let own = own.map_err(|error| error.clone()).and_then(Appended::unless_all_failed);
            let _ = reply.send(own.map_err(|error| Failure::from(error).after_an_effect()));
        }
    }
}
