//! Pushes messages to an endpoint, as fast as it shows that it can take them.

mod endpoint;
mod window;

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use roost_failure::LogLimiter;
use roost_model::cursor::Verdict;
use roost_model::directory::Push;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep_until};

use self::endpoint::Endpoint;
use self::window::{MAX_WINDOW, Window};
use super::Shutdown;
use crate::broker::Broker;
use crate::consumer::{Amount, Consumer, Delivered};

/// A lease outlasts its request by this much, to record the reply.
const LEASE_MARGIN_MS: u64 = 2000;
const MAX_LEASED_BYTES: usize = 4 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_secs(1);

struct Pusher<'p> {
    consumer: &'p Consumer,
    endpoint: Endpoint,
    window: Mutex<Window>,
    has_room: Notify,
}

pub async fn run(broker: &Broker, consumer: &Consumer, push: &Push, stop: &Shutdown) {
    let endpoint = Endpoint::new(consumer, push).await;
    let pusher = Pusher { consumer, endpoint, window: Mutex::default(), has_room: Notify::new() };
    let (leased, to_send) = mpsc::channel(MAX_WINDOW);
    tokio::join!(pusher.lease(broker, leased, stop), pusher.send_all(to_send), pusher.report(stop));
}

impl Pusher<'_> {
    async fn lease(&self, broker: &Broker, leased: mpsc::Sender<Delivered>, stop: &Shutdown) {
        let mut log = LogLimiter::new(format!("read messages for {}", self.consumer.name));
        let for_ms = self.consumer.subscription.ack_deadline_ms + LEASE_MARGIN_MS;
        loop {
            let messages = tokio::select! {
                biased;
                () = stop.asked() => return,
                room = self.room() => room,
            };
            let watch = broker.watcher.watch(self.consumer);
            let amount = Amount { messages, bytes: MAX_LEASED_BYTES };
            let Some(batch) = log.note(self.consumer.lease(amount, for_ms).await) else {
                stop.sleep(RETRY_AFTER).await;
                continue;
            };
            self.window.lock().send(batch.messages.len());
            for message in batch.messages {
                let _ = leased.send(message).await;
            }
            if !batch.has_more {
                tokio::select! {
                    () = stop.asked() => {}
                    () = watch.changed(batch.has_pending) => {}
                }
            }
        }
    }

    async fn room(&self) -> usize {
        loop {
            let (room, paused_until) = self.window.lock().room(Instant::now());
            match paused_until {
                Some(end) => tokio::select! {
                    () = sleep_until(end) => {}
                    () = self.has_room.notified() => {}
                },
                None if room > 0 => return room,
                None => self.has_room.notified().await,
            }
        }
    }

    async fn send_all(&self, mut to_send: mpsc::Receiver<Delivered>) {
        let mut sending = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(delivered) = to_send.recv() => sending.push(self.send(delivered)),
                Some(()) = sending.next() => {}
                else => return,
            }
        }
    }

    async fn send(&self, delivered: Delivered) {
        let outcome = self.endpoint.post(&delivered).await;
        let verdict = if outcome.is_ok() { Verdict::Ack } else { Verdict::Nack };
        // If this fails, the lease runs out and the message goes again.
        let _ = self.consumer.settle(vec![delivered.ack_id], verdict).await;
        self.window.lock().answered(outcome, Instant::now());
        self.has_room.notify_one();
    }

    /// Reports at its own pace, so that a flapping endpoint floods neither log nor backend.
    async fn report(&self, stop: &Shutdown) {
        let mut log = LogLimiter::new(format!("push the messages of {}", self.consumer.name));
        let mut stored = None;
        while stop.sleep(REPORT_EVERY).await {
            let Some(outcome) = self.window.lock().last_outcome() else { continue };
            log.note(outcome.clone());
            if stored.as_ref() != Some(&outcome)
                && self.consumer.store.set_error(outcome.clone().err()).await.is_ok()
            {
                stored = Some(outcome);
            }
        }
    }
}
