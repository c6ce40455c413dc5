//! Roost's side of a Flink job, with the test in Flink's place.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

const TASK: &str = r#"register task Far {
  views = window("views", range 1 minute, every event);
  views -> group by $.user into {$.user, value: count($)} -> tofeature("n");
  views -> group by $.user into {$.user, n: count($)} -> tostream("totals");
  views -> transform {$.user} -> tostream("copies");
}"#;

/// It takes every job and says that it has failed, so that no submission waits for it.
struct FakeFlink {
    rest: App,
    plan: Arc<Mutex<Value>>,
}

impl FakeFlink {
    fn start() -> Self {
        let plan = Arc::<Mutex<Value>>::default();
        let noted = plan.clone();
        let rest = App::start(move |exchange| {
            if let Ok(launch) = serde_json::from_slice::<Value>(&exchange.body()) {
                let plan = launch["programArgsList"][0].text();
                *noted.lock().unwrap() = serde_json::from_str(plan).unwrap();
            }
            exchange.ok(r#"{"state":"FAILED","vertices":[]}"#);
        });
        Self { rest, plan }
    }

    fn submit(&self, up: &Up) -> Message {
        let (url, callback) = (&self.rest.address, up.admin_address());
        let terms = json!({ "url": url, "jar": "j", "callback": callback, "checkpoint_ms": 1000 });
        let submission = json!({ "files": [["far.jsflow", TASK]], "terms": terms });
        up.admin().post("/v1/flink/tasks", submission.to_string())
    }

    fn has_cancelled(&self) -> bool {
        self.rest.requests().iter().any(|request| request.method() == "PATCH")
    }

    /// A result for each of the task's outputs, from an event at `time`.
    fn send_results(&self, up: &Up, user: &str, time: i64) {
        let url = self.plan.lock().unwrap()["tasks"][0]["url"].text().to_owned();
        let result = |(index, kind)| {
            let (moment, record) = (format!("{time:016x}04{user}"), json!({ "user": user }));
            json!({ "kind": kind, "index": index, "time": time, "moment": moment, "latest": time,
                    "record": record, "name": user, "json": "9" })
            .to_string()
        };
        let lines = [(0, "keyed"), (1, "record"), (2, "record")].map(result).join("\n");
        up.admin().post(&format!("{}/results", &url[url.find("/v1/").unwrap()..]), lines).ok();
    }
}

#[test]
fn a_job_gives_nothing_of_an_erased_user_while_it_may_hold_their_events() {
    let (up, flink) = (Up::start(Options::default()), FakeFlink::start());
    let taken = |user: &str, time| {
        flink.send_results(&up, user, time);
        let count = |topic| up.topic(topic).iter().filter(|it| it["user"] == user).count();
        (up.feature(user, "n"), count("totals"), count("copies"))
    };
    up.erase("earlier");
    flink.submit(&up).ok();
    up.erase("ann");
    let soon = now_ms() + 1000;
    assert_eq!(taken("bob", soon), (9.into(), 1, 1));
    assert_eq!(taken("earlier", soon), (9.into(), 1, 1), "the job never read their events");
    assert_eq!(taken("ann", soon), (Value::Null, 0, 1), "a copy rests on the new event alone");
    // An event may be dated an hour ahead, and then stays for the window's minute.
    assert_eq!(taken("ann", soon + 3_660_000), (9.into(), 1, 2));
}

/// Loses the reply to each write of the catalog, and to its reads for as long as `loses_reads` is set.
fn lossy_proxy(redis: SocketAddr, loses_reads: Arc<AtomicBool>) -> SocketAddr {
    relay(move || {
        let (loses_reads, has_written) = (loses_reads.clone(), AtomicBool::new(false));
        let passes = move |sender, piece: &[u8]| {
            let has_catalog = String::from_utf8_lossy(piece).contains("register task Far");
            match sender {
                Sender::Client => {
                    has_written.fetch_or(has_catalog, Ordering::SeqCst);
                    true
                }
                Sender::Server if has_catalog => !loses_reads.load(Ordering::SeqCst),
                // An unknown script has not run, and is sent again.
                Sender::Server => {
                    !has_written.load(Ordering::SeqCst) || piece.starts_with(b"-NOSCRIPT")
                }
            }
        };
        (redis, passes)
    })
}

#[test]
fn a_submission_removes_the_subscription_that_one_in_doubt_has_left() {
    let (up, flink) = (Up::start(Options::default()), FakeFlink::start());
    let left = "/v1/projects/p/subscriptions/flink.Far.1700000000000.views";
    up.publish("views", "{}");
    up.admin().put(left, r#"{"topic":"projects/p/topics/views"}"#).ok();
    flink.submit(&up).ok();
    up.admin().get(left).expect(404);
}

#[test]
fn a_job_that_the_catalog_may_name_is_not_cancelled() {
    for (loses_reads, outcome) in [(false, None), (true, Some("unknown"))] {
        let loses_reads = Arc::new(AtomicBool::new(loses_reads));
        let (redis, flink) = (Redis::start(), FakeFlink::start());
        let proxy = lossy_proxy(redis.address(), loses_reads.clone());
        let up = Up::start(Options::default().set("redis", format!("redis://{proxy}")));
        assert_eq!(flink.submit(&up).header("x-roost-outcome"), outcome);
        loses_reads.store(false, Ordering::SeqCst);
        assert_eq!(up.task("Far")["scope"], "flink");
        assert!(!flink.has_cancelled());
        assert_eq!(up.get_json("/v1/topics")["subscriptions"].items().len(), 1);
    }
}
