//! Watches `/v1/cluster` for the windows in which slots change owner, as caps may lag in them.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::launch::{Admin, POLL, STEP_TIMEOUT, Status, until};
use crate::stats::seconds_between;

pub struct Failovers {
    pub windows: Vec<Range<Instant>>,
    pub is_run_over: bool,
    open_since: Option<Instant>,
    /// The address of the node that we killed, until its window closes.
    killed: Option<String>,
    killed_at: Option<Instant>,
    /// When the last status was asked for, and how many slots each address then held.
    last_poll: (Instant, Vec<(String, u64)>),
}

#[derive(Debug, Serialize)]
pub struct Window {
    cause: &'static str,
    from_second: f64,
    seconds: f64,
}

fn slots_by_node(status: &Status) -> Vec<(String, u64)> {
    status.owners().map(|node| (node.address.clone(), node.slots)).collect()
}

impl Failovers {
    pub async fn once_stable(admin: &mut Admin) -> Result<Self> {
        let poll = async || Ok(Some(admin.status().await?).filter(Status::is_stable));
        Ok(Self::new(&until("every slot to be served and warm", POLL, poll).await?, Instant::now()))
    }

    fn new(status: &Status, now: Instant) -> Self {
        let (windows, is_run_over, open_since, killed, killed_at) = Default::default();
        let last_poll = (now, slots_by_node(status));
        Self { windows, is_run_over, open_since, killed, killed_at, last_poll }
    }

    pub fn begin_with_kill(&mut self, now: Instant, address: String) {
        self.open_since.get_or_insert(now);
        (self.killed, self.killed_at) = (Some(address), Some(now));
    }

    pub fn is_kill_pending(&self) -> bool {
        self.killed.is_some()
    }

    /// Takes in a status, which describes some moment within `call`.
    fn observe(&mut self, status: &Status, call: Range<Instant>) {
        let (last_asked, held) =
            std::mem::replace(&mut self.last_poll, (call.start, slots_by_node(status)));
        // A failover can begin and end between two polls.
        if !status.is_stable() || held != self.last_poll.1 {
            self.open_since.get_or_insert(last_asked);
        }
        let lists_killed_node =
            status.owners().any(|node| Some(&node.address) == self.killed.as_ref());
        if status.is_stable() && !lists_killed_node {
            self.windows.extend(self.open_since.take().map(|since| since..call.end));
            self.killed = None;
        }
    }

    pub fn report(&self, started: Instant) -> Vec<Window> {
        let window = |window: &Range<Instant>| Window {
            cause: match self.killed_at.is_some_and(|at| window.contains(&at)) {
                true => "kill -9",
                false => "unknown",
            },
            from_second: seconds_between(started, window.start),
            seconds: seconds_between(window.start, window.end),
        };
        self.windows.iter().map(window).collect()
    }
}

/// Polls the status until the run is over and no window is open.
pub async fn watch(failovers: &RefCell<Failovers>, admin: &mut Admin) -> Result<()> {
    loop {
        let (asked, was_over) = (Instant::now(), failovers.borrow().is_run_over);
        // A status that cannot be read opens no window, so it excuses nothing.
        if let Ok(status) = admin.status().await {
            failovers.borrow_mut().observe(&status, asked..Instant::now());
        }
        let open_since = failovers.borrow().open_since;
        if was_over && open_since.is_none() {
            return Ok(());
        }
        let open_for = open_since.map(|since| since.elapsed()).unwrap_or_default();
        ensure!(open_for < STEP_TIMEOUT, "a failover took over {STEP_TIMEOUT:?}");
        tokio::time::sleep(POLL).await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    /// Builds a status from the slots of the nodes `a` and `b`, and how many of `b`'s are warming.
    fn status((a, b, warming): (u64, u64, u64)) -> Status {
        let node = |name, slots, warming| json!({"name": name, "address": name, "state": "serving", "slots": slots, "warming": warming});
        let nodes = [node("a", a, 0), node("b", b, warming)];
        let status =
            json!({"slots": 4, "served": a + b, "moving": 0, "queue_depth": 0, "nodes": nodes});
        serde_json::from_value(status).unwrap()
    }

    /// Polls once a second from second 1. The kill, if any, comes at second 0.
    fn windows(kills: bool, polls: &[(u64, u64, u64)]) -> Vec<(u64, u64)> {
        let start = Instant::now();
        let mut failovers = Failovers::new(&status((2, 2, 0)), start);
        if kills {
            failovers.begin_with_kill(start, "a".into());
        }
        for (second, poll) in (1..).zip(polls) {
            let now = start + Duration::from_secs(second);
            failovers.observe(&status(*poll), now..now);
        }
        let second = |at: Instant| (at - start).as_secs();
        failovers.windows.iter().map(|it| (second(it.start), second(it.end))).collect()
    }

    #[test]
    fn a_window_lasts_until_the_survivors_hold_every_slot_warm() {
        let polls = [(2, 2, 0), (0, 2, 0), (0, 4, 1), (0, 4, 0), (0, 4, 0)];
        assert_eq!(windows(true, &polls), [(0, 4)]);
        assert_eq!(windows(false, &polls), [(1, 4)]);
    }

    #[test]
    fn a_change_between_two_looks_is_a_window_and_calm_is_none() {
        assert_eq!(windows(false, &[(2, 2, 0), (0, 4, 0), (0, 4, 0)]), [(1, 2)]);
        assert_eq!(windows(false, &[(2, 2, 0), (2, 2, 0)]), []);
    }
}
