//! The visitors of a shop, some of whom keep shopping while the cluster changes.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::visitor::{Failed, Visitor};
use crate::support::*;

type Step = fn(&mut Visitor) -> Result<(), Failed>;

/// Each busy visitor does this again and again, and repeats a step that fails.
const ROUND: [Step; 8] = [
    Visitor::log_in,
    Visitor::add_item,
    Visitor::add_item,
    Visitor::add_item,
    Visitor::add_item,
    Visitor::look,
    Visitor::log_out,
    Visitor::look,
];
const BUSY_VISITORS: usize = 8;
const IDLE_VISITORS: usize = 16;
/// The longest pause between a visitor's steps. Without one, they would take all the CPU from the
/// moves that the test waits for.
const PACE: Duration = Duration::from_millis(400);

struct Shopper {
    visitor: Visitor,
    steps_done: usize,
}

impl Shopper {
    fn step(&mut self) -> Result<(), Failed> {
        ROUND[self.steps_done % ROUND.len()](&mut self.visitor)?;
        self.steps_done += 1;
        Ok(())
    }
}

pub struct Crowd {
    busy: Vec<Shopper>,
    /// They send nothing during a change. Every other one has logged out.
    idle: Vec<Visitor>,
}

impl Crowd {
    pub fn arrive(router: SocketAddr) -> Self {
        let busy =
            (0..BUSY_VISITORS).map(|_| Shopper { visitor: Visitor::new(router), steps_done: 0 });
        let idle = (0..IDLE_VISITORS).map(|number| {
            let mut visitor = Visitor::new(router);
            visitor.log_in().unwrap();
            visitor.add_item().unwrap();
            if number % 2 == 0 {
                visitor.log_out().unwrap();
            }
            visitor
        });
        Self { busy: busy.collect(), idle: idle.collect() }
    }

    /// Runs `change` while the busy visitors shop, and returns their requests that failed.
    pub fn shop_during(&mut self, change: impl FnOnce()) -> Vec<Failed> {
        struct StopOnDrop<'a>(&'a AtomicBool);
        impl Drop for StopOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        let (is_over, steps) = (&AtomicBool::new(false), &AtomicUsize::new(0));
        thread::scope(|scope| {
            let stop = StopOnDrop(is_over);
            let threads = Vec::from_iter(self.busy.iter_mut().map(|shopper| {
                scope.spawn(move || {
                    let mut failures = Vec::new();
                    while !is_over.load(Relaxed) {
                        failures.extend(shopper.step().err());
                        steps.fetch_add(1, Relaxed);
                        thread::sleep(PACE.mul_f64(fastrand::f64()));
                    }
                    failures
                })
            }));
            wait_until("the visitors shop", || steps.load(Relaxed) >= BUSY_VISITORS);
            change();
            drop(stop);
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Everyone is served at the first try, and finds their login and cart as they left them.
    #[track_caller]
    pub fn check_everyone(&mut self, after: &str) {
        let busy = self.busy.iter_mut().map(|it| it.step().and_then(|()| it.visitor.look()));
        let results = busy.chain(self.idle.iter_mut().map(Visitor::look));
        assert_none_failed(
            &Vec::from_iter(results.filter_map(Result::err)),
            &format!("after {after}"),
        );
    }
}

#[track_caller]
pub fn assert_none_failed(failures: &[Failed], when: &str) {
    let (count, first) = (failures.len(), failures[..failures.len().min(5)].join("\n"));
    assert!(failures.is_empty(), "{count} requests failed {when}:\n{first}");
}
