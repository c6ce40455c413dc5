//! What holds while nodes die, pause, join and leave, and while Redis fails.

mod capacity;
mod harness;
mod hosts;
mod moves;
mod node_faults;
mod redis_faults;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use crate::support::*;

/// These options suit tests that wait for a lease to lapse.
pub fn short_lease() -> Options {
    Options::default().set("cluster.lease", "2s")
}

/// A visitor whose user `node` owns, and who has counted to one.
pub fn visitor_on(site: &impl Site, node: &str) -> Client {
    let mut visitors = std::iter::repeat_with(|| site.browser()).take(1000);
    let found = visitors.find_map(|mut visitor| {
        (visitor.post("/_roost/count", "").ok().json()["node"] == node).then_some(visitor)
    });
    found.expect("the node owns no user")
}

fn click(site: &impl Site, user: &str) {
    site.publish("clicks", format!(r#"{{"user":"{user}"}}"#));
}

/// Runs `change` while visitors count, each of whose requests must succeed with the right count.
fn under_load<S: Site>(site: &mut S, change: impl FnOnce(&mut S)) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let (is_over, requests) = (&AtomicBool::new(false), &AtomicU64::new(0));
    thread::scope(|scope| {
        let _stop = StopOnDrop(is_over);
        for _ in 0..4 {
            let mut visitors: Vec<Client> = (0..8).map(|_| site.browser()).collect();
            scope.spawn(move || {
                for expected in (1..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                    visitors.iter_mut().for_each(|visitor| assert_eq!(visitor.count(), expected));
                    requests.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        wait_until("the load runs", || requests.load(Ordering::Relaxed) >= 4);
        change(site);
        let so_far = requests.load(Ordering::Relaxed);
        wait_until("the load goes on", || requests.load(Ordering::Relaxed) >= so_far + 8);
    });
}
