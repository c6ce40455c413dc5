//! SIGHUP.

use rustix::process::Signal;

use super::metric;
use crate::support::*;

const TOKENS: [&str; 2] = ["first-0123456789abcdef", "second-0123456789abcdef"];

struct Reloading {
    up: Up,
    file: String,
}

impl Reloading {
    fn start(settings: &str) -> Self {
        let dir = TempDir::default();
        let file = dir.write("roost.toml", settings);
        let options = Options::default().set("data_dir", dir.path("data")).set("config", &file);
        Self { up: Up::start_in(options, dir), file }
    }

    /// Returns what the process has logged meanwhile.
    fn reload(&self, settings: &str) -> String {
        let (process, earlier) = (&self.up.process, self.up.process.stderr().len());
        std::fs::write(&self.file, settings).unwrap();
        process.signal(Signal::HUP);
        wait_for("the reload ends", || {
            let log = process.stderr().split_off(earlier);
            let has_ended = ["reloaded the", "cannot reload"].iter().any(|it| log.contains(it));
            (has_ended && log.ends_with('\n')).then_some(log)
        })
    }

    fn status_with(&self, token: &str) -> u16 {
        let bearer = format!("Authorization: Bearer {token}");
        self.up.admin().request("GET", "/v1/cluster", &[&bearer], "").status()
    }
}

#[test]
fn a_reload_changes_the_app_and_lets_the_old_one_finish() {
    let release = Latch::default();
    let (old, new) = (App::start(release.holding_replies()), App::start(|it| it.ok("new")));
    let site = Reloading::start(&format!("app = '{}'", old.address));
    let mut slow = Wire::tcp(site.up.router());
    slow.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    wait_until("the app has the request", || old.requests().len() == 1);
    let log = site.reload(&format!("app = ['{}']\napp_health = '/up'", new.address));
    assert_contains(&log, "changed=\"app, app_health\"");
    assert_eq!(site.up.browser().get("/").ok().text(), "new");
    assert_eq!(new.requests()[0].target(), "/up");
    let unanswered = format!("roost_app_worker_requests{{address=\"{}\"}}", old.address);
    assert_eq!(metric(site.up.admin_address(), &unanswered), Some(1.0));
    release.open();
    slow.reply().ok();
    assert_eq!(metric(site.up.admin_address(), &unanswered), None);
    assert_contains(&site.reload(""), "`app` is gone");
}

#[test]
fn a_reload_changes_tokens_and_logging_and_names_what_needs_a_restart() {
    let site = Reloading::start(&format!("admin_token = '{}'", TOKENS[0]));
    assert_eq!(TOKENS.map(|it| site.status_with(it)), [200, 401]);
    let fixed = "app = '127.0.0.1:1'\nmemory = '1GiB'\ncookie.name = 'other'";
    let logging = "log = 'debug'\nlog_format = 'json'\naccess_log = '-'";
    let log = site.reload(&format!("admin_token = '{}'\n{logging}\n{fixed}", TOKENS[1]));
    let warning = json_lines(&log).into_iter().find(|line| line["level"] == "WARN").unwrap();
    assert_eq!(warning["settings"], "app, memory, cookie.name");
    assert!(!log.contains(TOKENS[1]));
    assert_eq!(TOKENS.map(|it| site.status_with(it)), [401, 200]);
    let mut visitor = site.up.browser();
    visitor.get("/nowhere").expect(404);
    assert!(visitor.cookie.is_some());
    site.up.process.wait_for_log("\"path\":\"/nowhere\"");
    site.up.process.wait_for_log("answered a request");
    assert_contains(&site.reload(""), "`admin_token` is gone");
    assert_eq!(site.status_with(TOKENS[0]), 401);
}

#[test]
fn a_reload_grants_and_revokes_the_read_token() {
    let site = Reloading::start("");
    let (admin, read) =
        (format!("admin_token = '{}'", TOKENS[0]), format!("read_token = '{}'", TOKENS[1]));
    assert_contains(&site.reload(&read), "`admin_token` too");
    let log = site.reload(&format!("{admin}\n{read}"));
    assert!(log.contains("read_token") && !log.contains(TOKENS[1]), "{log}");
    assert_eq!([TOKENS[1], "a-guess"].map(|it| site.status_with(it)), [200, 401]);
    site.reload(&admin);
    assert_eq!(TOKENS.map(|it| site.status_with(it)), [200, 401]);
}

#[test]
fn a_reload_changes_limits_and_timeouts() {
    let release = Latch::default();
    let app = App::start(release.holding_replies());
    let site = Reloading::start(&format!("app = '{}'\nnodes = 1", app.address));
    let reload = |more: &str| site.reload(&format!("app = '{}'\nnodes = 1\n{more}", app.address));
    let (mut visitor, mut slow) = (site.up.browser(), Wire::tcp(site.up.router()));
    visitor.get("/_roost/count").expect(404);
    slow.send(format!(
        "GET / HTTP/1.1\r\nHost: a\r\nCookie: {}\r\n\r\n",
        visitor.cookie.as_ref().unwrap()
    ));
    wait_until("the app has the request", || app.requests().len() == 1);

    reload("limits.requests = 1");
    site.up.browser().get("/").refused(503, "overloaded");
    reload("limits.requests_per_user = 1\ntimeouts.app = '100ms'");
    visitor.get("/").refused(503, "too many requests");
    site.up.browser().get("/").failed(504, "unknown");
    reload("limits.body_bytes = 10\nlimits.header_bytes = '8KiB'");
    site.up.browser().post("/openrtb2/bid", [b' '; 11]).expect(413);
    site.up.try_publish("clicks", r#"{"user":"ann"}"#).expect(413);
    site.up.browser().request("GET", "/", &[&format!("A: {}", "a".repeat(20_000))], "").expect(431);
    reload("limits.connections = 1");
    site.up.browser().get("/").refused(503, "too many connections");
    release.open();
    slow.reply().ok();
}

#[test]
fn a_bad_file_changes_nothing() {
    let site = Reloading::start("");
    let cases = [
        ("log = 'loud'", "`log` must be one of"),
        ("app = [", "roost.toml:"),
        ("error_page = 'absent.html'", "`error_page`: cannot read"),
        ("access_log = 'no/such/folder'", "`access_log`: cannot open"),
    ];
    for (fault, cause) in cases {
        let log = site.reload(&format!("admin_token = '{}'\n{fault}", TOKENS[0]));
        assert_contains_all(&log, &["nothing has changed", cause]);
        wait_until("it says so", || {
            metric(site.up.admin_address(), "roost_reload_failed") == Some(1.0)
        });
    }
    site.reload("");
    wait_until("it says so", || {
        metric(site.up.admin_address(), "roost_reloads_total") == Some(5.0)
    });
    assert_eq!(metric(site.up.admin_address(), "roost_reload_failed"), Some(0.0));
}

#[test]
fn a_reload_reopens_a_rotated_access_log_even_if_the_file_is_bad() {
    let site = Reloading::start("access_log = 'access.log'");
    let path = |name: &str| site.up.dir.path(name);
    for (settings, page) in [("access_log = 'access.log'", "/one"), ("nonsense", "/two")] {
        std::fs::rename(path("access.log"), path("rotated.log")).unwrap();
        site.reload(settings);
        wait_until("there is a new file", || std::fs::exists(path("access.log")).unwrap());
        site.up.browser().get(page).expect(404);
        wait_until(page, || std::fs::read_to_string(path("access.log")).unwrap().contains(page));
    }
}

#[test]
fn every_role_outlives_a_hang_up() {
    let cluster = Cluster::start(&["a"], Options::default());
    let mut visitor = cluster.browser();
    for process in [&cluster.router, &cluster.master_sync, cluster.node("a")] {
        process.signal(Signal::HUP);
        process.wait_for_log("reloaded the settings");
    }
    assert_eq!(visitor.count(), 1);
}
