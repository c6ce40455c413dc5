//! Roost's side of a Flink job, with the test in Flink's place.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::{Flows, now_ms};
use crate::support::{App, Message, Options, Redis, Site, Up};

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
                let plan = launch["programArgsList"][0].as_str().unwrap();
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
        let url = self.plan.lock().unwrap()["tasks"][0]["url"].as_str().unwrap().to_owned();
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
    let erase = |user| up.admin().request("DELETE", &format!("/v1/users/{user}"), &[], "").ok();
    let taken = |user: &str, time| {
        flink.send_results(&up, user, time);
        let count = |topic| up.topic(topic).iter().filter(|it| it["user"] == user).count();
        (up.feature(user, "n"), count("totals"), count("copies"))
    };
    erase("earlier");
    flink.submit(&up).ok();
    erase("ann");
    let soon = now_ms() + 1000;
    assert_eq!(taken("bob", soon), (9.into(), 1, 1));
    assert_eq!(taken("earlier", soon), (9.into(), 1, 1), "the job never read their events");
    assert_eq!(taken("ann", soon), (Value::Null, 0, 1), "a copy rests on the new event alone");
    // An event may be dated an hour ahead, and then stays for the window's minute.
    assert_eq!(taken("ann", soon + 3_660_000), (9.into(), 1, 2));
}

/// Passes everything on, but loses the replies to the first `losses` writes of the task's text.
fn lossy_proxy(redis: SocketAddr, losses: usize) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, left) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(losses)));
    let pump = |mut from: &TcpStream, mut to: &TcpStream, passes: &dyn Fn(&[u8]) -> bool| {
        let mut piece = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut piece)
            && passes(&piece[..count])
            && to.write_all(&piece[..count]).is_ok()
        {}
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(redis) else { return };
            let (left, loses) = (left.clone(), AtomicBool::new(false));
            thread::spawn(move || {
                let watch = |request: &[u8]| {
                    let take = |left: usize| left.checked_sub(1);
                    if String::from_utf8_lossy(request).contains("register task Far")
                        && left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).is_ok()
                    {
                        loses.store(true, Ordering::SeqCst);
                    }
                    true
                };
                // An unknown script has not run, and is sent again.
                let passes =
                    |reply: &[u8]| !loses.load(Ordering::SeqCst) || reply.starts_with(b"-NOSCRIPT");
                thread::scope(|scope| {
                    scope.spawn(|| pump(&client, &server, &watch));
                    pump(&server, &client, &passes);
                });
            });
        }
    });
    address
}

#[test]
fn a_submission_removes_the_subscription_that_one_in_doubt_has_left() {
    let (up, flink) = (Up::start(Options::default()), FakeFlink::start());
    let left = "/v1/projects/p/subscriptions/flink.Far.1700000000000.views";
    up.publish("views", "{}");
    up.admin().request("PUT", left, &[], r#"{"topic":"projects/p/topics/views"}"#).ok();
    flink.submit(&up).ok();
    up.admin().get(left).expect(404);
}

#[test]
fn a_job_that_the_catalog_may_name_is_not_cancelled() {
    for (losses, outcome) in [(1, None), (usize::MAX, Some("unknown"))] {
        let (redis, flink) = (Redis::start(), FakeFlink::start());
        let proxy = lossy_proxy(redis.address(), losses);
        let up = Up::start(Options::default().set("redis", format!("redis://{proxy}")));
        assert_eq!(flink.submit(&up).header("x-roost-outcome"), outcome);
        assert_eq!(up.task("Far")["scope"], "flink");
        assert!(!flink.has_cancelled());
        let topics = up.admin().get("/v1/topics").ok().json();
        assert_eq!(topics["subscriptions"].as_array().unwrap().len(), 1);
    }
}
