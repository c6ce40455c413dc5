//! The console, in a real browser.

use serde_json::json;

use crate::support::*;

const MARKUP: &str = "<script>document.title='ran'</script><b>";
const TASK: &str = r#"register task Notes {
window("notes", range 10 minutes, every event)
-> group by u = $.user into {user: u, value: max($.text)}
-> tofeature("note");
}"#;

fn open(browser: &Browser, up: &Up, page: &str) {
    browser.open(&format!("http://{}/#{page}", up.admin_address()));
}

fn has_foreign_markup(browser: &Browser) -> bool {
    browser.evaluate("document.querySelector('main script, main b') !== null") == true
}

#[test]
fn a_task_is_submitted_its_feature_shows_on_a_user_and_a_node_drains() {
    let (up, browser) = (Up::start(Options::default()), Browser::start());
    open(&browser, &up, "tasks");
    browser.fill("#text", &TASK.replace("max(", "maks("));
    let check = [Browser::TAB, Browser::TAB, Browser::ENTER];
    let submit = [Browser::TAB, Browser::ENTER];
    browser.press(&check);
    browser.sees("maks");
    browser.photograph("task-refused");
    browser.fill("#text", TASK);
    browser.press(&check);
    browser.sees("Valid: Notes");
    browser.sees("Warning: task Notes reads the topic `notes`, which has had no event yet");
    up.admin().get("/v1/tasks/Notes").expect(404);
    browser.press(&submit);
    browser.sees("Notes is running");
    browser.sees("Notes running stream node-1, node-2");

    up.publish("notes", json!({ "user": "ann", "text": MARKUP }));
    up.store("node-1").set(&format!("{{ann}}:{MARKUP}"), MARKUP);
    browser.click("nav a[href='#users']");
    browser.fill("#user", "ann");
    browser.press(&[Browser::ENTER]);
    browser.sees(&format!("note {MARKUP}"));
    browser.sees(&format!("{{ann}}:{MARKUP} {MARKUP}"));
    assert!(!has_foreign_markup(&browser));
    browser.photograph("user-with-markup");
    // No task can have such a name, so it shows in the heading and in the refusal.
    for page in ["topics/notes".into(), format!("tasks/{MARKUP}"), format!("workers/{MARKUP}")] {
        open(&browser, &up, &page);
        browser.sees(&if page.contains('<') { format!("named \"{MARKUP}") } else { MARKUP.into() });
        assert!(!has_foreign_markup(&browser));
    }
    browser.evaluate("document.querySelector('main').append(document.createElement('b'))");
    assert!(has_foreign_markup(&browser), "planted markup is noticed");

    browser.click("nav a[href='#cluster']");
    browser.sees("No requests in the last five minutes");
    browser.press(&[Browser::TAB, Browser::ENTER]);
    browser.confirm();
    browser.sees("node-1 drained");
    up.wait_settled_on(&["node-2"]);
    browser.click("#drain-node-2");
    browser.confirm();
    browser.sees("no other node can take its users");
    browser.photograph("drained");
    assert_eq!(browser.errors(), [json!(null); 0]);
}

#[test]
fn the_demo_fills_every_page() {
    let (up, browser) = (Up::start(Options::default().set("demo", true)), Browser::start());
    let user = wait_for("the demo has billed an impression", || {
        let events = up.admin().post("/v1/topics/impressions/tail", r#"{"last":1}"#).ok().text();
        Some(events[events.find("00000000-")?..][..36].to_owned())
    });
    let of_cluster = ["16 of 16", "node-2 serving", "Latency of bid requests", "10 s, renewed"];
    for (page, parts) in [
        ("cluster", &of_cluster[..]),
        ("topics", &["views", "seconds: ", "There are no subscriptions"]),
        ("topics/views", &["\"page\""]),
        ("tasks", &["PopularPages running", "Views running"]),
        ("tasks/PopularPages", &["forwards events", "cross the network", "tostream popular"]),
        ("workers", &["readers running"]),
        ("workers/readers", &["onResult", "emit readers", "MiB"]),
        ("campaigns", &["shoes active 2.00 USD", "Why there was no bid Reason"]),
        (&format!("users/{user}"), &["impressions_24h", ":count"]),
        ("explain", &["An OpenRTB bid request"]),
    ] {
        open(&browser, &up, page);
        parts.iter().for_each(|part| browser.sees(part));
        browser.photograph(&page.replace('/', "-").replace(&user, "one"));
    }
    browser.click("form button");
    browser.sees("shoes won");
    browser.photograph("explain");
    assert_eq!(browser.errors(), [json!(null); 0]);
}

#[test]
fn it_asks_for_the_token_and_says_when_roost_is_gone() {
    let token = "a-token-of-some-length";
    let mut up = Up::start(Options::default().set("admin_token", token));
    let browser = Browser::start();
    open(&browser, &up, "workers");
    for (typed, shown) in [("a-guess", "That token is wrong"), (token, "There are no workers")] {
        browser.fill("#token", typed);
        browser.photograph("sign-in");
        browser.press(&[Browser::ENTER]);
        browser.sees(shown);
    }
    up.process.kill();
    browser.sees("Roost does not answer. What follows is from");
    browser.photograph("gone");
}
