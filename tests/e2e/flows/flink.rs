//! Tasks on a real Flink cluster. Each test tells a whole story, as a cluster is slow to start.

use std::collections::BTreeSet;
use std::path::PathBuf;

use roost_flink::LoopbackFlink;
use serde_json::{Value, json};

use crate::support::*;

/// `NAME` becomes `Near` for the local engine, and `Far` for Flink.
const TASK: &str = r#"register task NAME {
  views = window("views", range 1 hour, every event);
  views -> udf("all => all.map(it => ({...it, page: it.page.toUpperCase()}))")
    -> group by $.user, $.page into {$.user, key: $.page, value: [count($), sum($.n)]}
    -> tofeature("NAME_pages");
  views -> filter $.n == 0 -> transform {$.user, $.serial} -> tostream("NAME_zeros");
  views -> group into {value: count($)} -> tokey("NAME_total");
}"#;
const CAMPAIGN: &str = r#"[[campaign]]
id = "regulars"
price = 2.0
adomain = "shop.example"
when = '$.features.Far_pages.HOME[0] >= 2'
[[campaign.creative]]
id = "banner"
kind = "banner"
w = 300
h = 250
landing = "https://shop.example"
markup = '<img src="https://shop.example/a.png">'
"#;
const USERS: usize = 20;

fn flink_home() -> PathBuf {
    std::env::var_os("FLINK_HOME").map_or_else(|| project_file("target/flink"), PathBuf::from)
}

fn flow(arguments: &[&str], flink: &str) -> Output {
    let mut command =
        roost(&[&["flow"], arguments, &["--engine", "flink", "--flink", flink]].concat());
    finish(command.env("FLINK_HOME", flink_home()))
}

struct Story {
    up: Up,
    flink: LoopbackFlink,
    views: usize,
}

impl Story {
    fn submit(&self, text: &str, parallelism: &str) -> Output {
        let file = self.up.dir.write("far.jsflow", text);
        let admin = self.up.admin_address().to_string();
        flow(&["submit", &file, "--admin", &admin, "--parallelism", parallelism], &self.flink.url)
    }

    fn view_pages(&mut self, count: usize) {
        let view = |serial: usize| {
            let page = ["home", "cart", "help"][serial % 3];
            json!({ "user": format!("u{}", serial % USERS), "page": page, "n": serial % 7, "serial": serial })
        };
        self.up.publish("views", Value::from_iter((self.views..self.views + count).map(view)));
        self.views += count;
    }

    /// The features, the key and the stream are as the local engine's.
    fn await_agreement(&self) {
        let total = |name: &str| {
            self.up.export().contains(&format!(r#""key":"{name}_total","value":"{}""#, self.views))
        };
        // Three JVMs share the cores with another test while the job starts.
        wait_within(TIMEOUT * 4, "both engines have every event", || {
            (total("Near") && total("Far")).then_some(())
        });
        for user in (0..USERS).map(|number| format!("u{number}")) {
            wait_until(&format!("both engines agree on {user}"), || {
                let near = self.up.feature(&user, "Near_pages");
                near.is_object() && near == self.up.feature(&user, "Far_pages")
            });
        }
        let zeros = self.up.await_topic("Far_zeros", self.views.div_ceil(7));
        let serials = BTreeSet::from_iter(zeros.iter().map(|it| it["serial"].number() as usize));
        assert_eq!(zeros.len(), self.views.div_ceil(7));
        assert_eq!(serials, (0..self.views).step_by(7).collect());
    }

    fn bid_status(&self, user: &str) -> u16 {
        let request = json!({ "id": "1", "imp": [{ "id": "1", "banner": { "w": 300, "h": 250 } }], "user": { "buyeruid": user } });
        self.up.browser().post("/openrtb2/bid", request.to_string()).status()
    }

    fn explanation(&self) -> String {
        self.up.task("Far")["explanations"][0]["explanation"].text().into()
    }

    fn await_state(&self, state: &str) -> Value {
        wait_for(&format!("Far is {state}"), || {
            Some(self.up.task("Far")).filter(|it| it["state"] == state)
        })
    }

    fn subscriptions(&self) -> Vec<Value> {
        column(self.up.get_json("/v1/topics")["subscriptions"].items(), "name")
    }
}

#[test]
fn a_live_task_feeds_bids_through_a_kill_an_upgrade_and_an_edit() {
    let dir = TempDir::default();
    let options = Options::default().set("campaigns", dir.write("campaigns.toml", CAMPAIGN));
    // The JVMs can starve a function for longer than its default limit.
    let up = Up::start(options.set("flow.udf_time", "30s"));
    let mut story = Story { up, flink: LoopbackFlink::start(&flink_home(), 2).unwrap(), views: 0 };
    let far = TASK.replace("NAME", "Far");
    story.up.submit(&TASK.replace("NAME", "Near"));
    story.view_pages(600);
    assert_eq!(story.bid_status("u0"), 204);
    story.submit(&far, "2").prints("Far   submitted  flink");
    story.await_agreement();
    assert_eq!([story.bid_status("u0"), story.bid_status("stranger")], [200, 204]);
    story.up.try_submit(&far).refused(409, "runs on Flink");
    story.up.try_submit(&far.replace("task Far", "task Rival")).expect(409);

    story.view_pages(600);
    story.flink.kill_task_manager();
    story.view_pages(600);
    story.await_agreement();

    story.await_state("running");
    let (before, subscriptions) = (story.explanation(), story.subscriptions());
    story.submit(&far, "2").success();
    assert_eq!(story.explanation(), before, "nothing has changed");
    story.view_pages(300);
    story.submit(&far, "1").success();
    story.up.process.wait_for_log("moves through a savepoint");
    assert_contains(&story.explanation(), "parallelism 1");
    assert_eq!(story.subscriptions(), subscriptions, "it does not read the log again");
    story.view_pages(300);
    story.await_agreement();

    let doubled = |text: &str| text.replace("sum($.n)", "sum($.n * 2)");
    story.up.submit(&doubled(&TASK.replace("NAME", "Near")));
    story.submit(&doubled(&far), "2").success();
    story.view_pages(300);
    story.await_agreement();
    assert_eq!(story.subscriptions().len(), 1);

    // The job still holds the erased user's views, and counts them with the new one.
    story.up.erase("u1");
    for other in ["new-1", "new-2"] {
        let views = ["u1", other].map(|user| json!({ "user": user, "page": "home", "n": 1 }));
        story.up.publish("views", json!(views));
        wait_until("the job has gone on", || story.up.feature(other, "Far_pages").is_object());
    }
    assert_eq!(story.up.feature("u1", "Far_pages"), Value::Null);

    story.flink.kill_job_manager();
    assert_contains(story.await_state("failing")["error"].text(), "cannot reach Flink at");
    assert_eq!((story.bid_status("u0"), story.up.browser().count()), (200, 1));
    story.up.run(&["flow", "remove", "Far"]).success();
    assert_eq!(story.subscriptions().len(), 0);
    story.up.admin().get("/v1/tasks/Far").expect(404);
}

#[test]
fn windows_of_time_backfill_and_go_on_and_a_run_over_files_prints_the_local_engines_lines() {
    let up = Up::start(Options::default());
    let story = Story { up, flink: LoopbackFlink::start(&flink_home(), 1).unwrap(), views: 0 };
    let far = r#"register task Far {
      window("views", range 1 second, delay 5 seconds) -> group into {n: sum($.n)} -> tostream; }"#;
    let second = |ago: i64| (now_ms() / 1000 - ago) * 1000;
    let old = second(600);
    let events = [(old, json!(1)), (old + 1, json!(2)), (old, json!("x"))];
    let events = events.map(|(ts, n)| json!({ "ts": ts, "n": n }).to_string()).join("\n");

    let task = story.up.dir.write("t.jsflow", far);
    let input = format!("views={}", story.up.dir.write("v.jsonl", &events));
    let arguments = ["run", &task, "--input", &input];
    let near = run(&[&["flow"], &arguments[..]].concat());
    let on_flink = flow(&arguments, &story.flink.url);
    assert_eq!((&on_flink.stdout, &on_flink.stderr), (&near.stdout, &near.stderr));
    on_flink.prints(r#""record":{"n":3}"#);
    let zoned = far.replace("sum($.n)", r#"max(hour($.ts, "EST5EDT,M3.2.0,M11.1.0"))"#);
    story.submit(&zoned, "1").fails_with("`hour` cannot run: on Flink, a time zone");
    assert_eq!(story.subscriptions().len(), 0);

    story.up.publish("views", &events);
    story.submit(far, "2").success();
    assert_eq!(story.up.await_topic("Far", 1), [json!({ "n": 3, "ts": old + 1000 })]);
    let soon = second(-2);
    story.up.publish("views", json!([{ "ts": soon, "n": 5 }, { "ts": old, "n": 9 }]));
    assert!(story.up.await_topic("Far", 2).contains(&json!({ "n": 5, "ts": soon + 1000 })));
    let reasons = json!(column(&story.up.await_topic("set-aside", 2), "reason")).to_string();
    assert_contains_all(&reasons, &["need numbers, not a string", "after its windows had closed"]);

    let gone = format!("/v1/projects/p/subscriptions/{}", story.subscriptions()[0].text());
    story.up.admin().delete(&gone).ok();
    wait_until("the job's own failure shows", || {
        let error = story.up.task("Far")["error"].to_string();
        error.contains("restarts after: Roost answered 404")
            && error.contains("there is no subscription")
    });
    story.submit(far, "2").success();
    story.await_state("running");

    story.submit(&far.replace("tostream", "tostream('Edited')"), "2").success();
    let later = second(-2);
    story.up.publish("views", json!({ "ts": later, "n": 7 }));
    let sums = wait_for("the edited task fires", || {
        let sums = column(&story.up.await_topic("Edited", 1), "n");
        sums.contains(&json!(7)).then_some(sums)
    });
    let are_recent = sums.iter().all(|sum| *sum == 5 || *sum == 7);
    assert!(are_recent, "old firings are not sent again: {sums:?}");
}

#[test]
fn what_cannot_run_or_be_reached_is_refused_with_its_cause() {
    let (up, nowhere) = (Up::start(Options::default()), format!("http://{}", reserved_address()));
    let admin = up.admin_address().to_string();
    let submit = |flow_text: &str, flink: &str| {
        let file = up.dir.write("t.jsflow", format!("register task T {{ {flow_text}; }}"));
        flow(&["submit", &file, "--admin", &admin], flink).failure()
    };
    let fine = "window('t', range 1 minute) -> tostream";
    assert_contains(&submit(fine, &nowhere), &format!("cannot reach Flink at {nowhere}"));
    assert_contains(&submit(fine, &admin), "what answers there is not Flink");
    for (text, cause) in [
        ("window('t', range 1 minute) -> write('a.csv')", "because of the write at line 1"),
        ("window('t', range 1 minute, lateness 1 minute) -> tostream", "does not correct"),
        ("read('a.csv', once) -> tostream", "no access to the nodes' files"),
    ] {
        assert_contains(&submit(text, &nowhere), cause);
    }

    let huge = "register task T { window('t', range 1 hour, every event) hint(rate: 10000000) -> group by $.k into {n: collect($)} -> tostream; }";
    up.try_submit(huge).refused(409, "--engine flink");
}
