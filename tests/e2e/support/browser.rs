//! Headless Chromium, driven by WebDriver.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use base64::prelude::*;
use roost_bench::ReservedPort;
use serde_json::{Value, json};

use super::{Client, Json, Process, TempDir, wait_for, wait_until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    address: SocketAddr,
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";

    pub fn start() -> Self {
        // With `--port=0` chromedriver picks a port that is free on IPv6, and ends if it is taken on
        // IPv4.
        let reserved = ReservedPort::new().unwrap();
        let address = SocketAddr::from(([127, 0, 0, 1], reserved.number));
        let driver =
            Process::start(Command::new("chromedriver").arg(format!("--port={}", address.port())));
        wait_until("chromedriver listens", || driver.stdout().contains("started successfully"));
        let profile = TempDir::default();
        let user_data = format!("--user-data-dir={}", profile.path(""));
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            // It may reach nothing but the test's own servers.
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1100",
            &user_data,
        ];
        // Chromium's sandbox does not start as root.
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "ALL" },
            "timeouts": { "implicit": 30_000 },
        });

        let body = json!({ "capabilities": { "alwaysMatch": wanted } }).to_string();
        let reply = Client::new(address).post("/session", body).ok().json();
        let session = format!("/session/{}", reply["value"]["sessionId"].text());
        Self { address, session, _driver: driver, _profile: profile }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let path = format!("{}/{path}", self.session);
        Client::new(self.address).post(&path, body.to_string()).ok().json()["value"].take()
    }

    #[track_caller]
    fn act(&self, selector: &str, verb: &str, body: Value) {
        let found = self.post("element", json!({ "using": "css selector", "value": selector }));
        self.post(&format!("element/{}/{verb}", found[ELEMENT].text()), body);
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({ "url": url }));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// Replaces a field's text, and leaves the focus there.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({}));
        self.act(selector, "value", json!({ "text": text }));
    }

    /// Sends keys to whatever has the focus.
    pub fn press(&self, keys: &[&str]) {
        let strokes = keys
            .iter()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keyboard", "actions": Value::from_iter(strokes) });
        self.post("actions", json!({ "actions": [keyboard] }));
    }

    pub fn confirm(&self) {
        self.post("alert/accept", json!({}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until the page shows `part`. Any run of white space counts as one space.
    #[track_caller]
    pub fn sees(&self, part: &str) {
        let shown = || {
            let text = self.evaluate("document.querySelector('main')?.innerText ?? ''");
            Vec::from_iter(text.text().split_whitespace()).join(" ")
        };
        let started = std::time::Instant::now();
        wait_for(part, || {
            let text = shown();
            assert!(started.elapsed() < super::TIMEOUT / 2, "{part:?} is not in: {text}");
            text.contains(part).then_some(())
        });
    }

    /// Script errors and breaches of the page's policy, since the last call.
    pub fn errors(&self) -> Vec<Value> {
        let mut entries = self.post("se/log", json!({ "type": "browser" })).items().to_vec();
        entries.retain(|it| it["level"] == "SEVERE" && it["source"] != "network");
        entries
    }

    /// Saves a screenshot in `target/tmp/console`, for people to look at.
    pub fn photograph(&self, name: &str) {
        let reply =
            Client::new(self.address).get(&format!("{}/screenshot", self.session)).ok().json();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("console");
        std::fs::create_dir_all(&folder).unwrap();
        let image = BASE64_STANDARD.decode(reply["value"].text()).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), image).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = Client::new(self.address).try_request("DELETE", &self.session, &[], "");
    }
}
