//! HAProxy and nginx in front, set up as the manual says.

use crate::support::*;

/// `start` gets the manual's settings, with this test's addresses, and gives a command.
fn check_behind(language: &str, start: impl Fn(&Up, &str) -> String) {
    let (app, front) = (reserved_address(), reserved_address());
    let options = Options::default().set("app", app).set("counter", true);
    let up = Up::start(options.set("trusted_proxies", "127.0.0.1"));
    let settings = (blocks("docs/proxy.md", "## Behind HAProxy or nginx", language).remove(0))
        .replace("10.0.0.2:80", &front.to_string())
        .replace("10.0.0.11:8080", &up.router().to_string())
        .replace("port 8081", &format!("port {}", up.admin_address().port()));
    let _proxy = start_front_proxy(&start(&up, &settings), front, &up.dir);
    let mut visitor = Client::new(front);
    assert_eq!([visitor.count(), visitor.count()], [1, 2]);

    let mut check = python("tests/e2e/proxy/websocket_check.py");
    let seen = finish(check.args([app.to_string(), front.to_string()])).success_json();
    assert_eq!(seen["x-forwarded-for"], "127.0.0.1, 127.0.0.1");
    assert_eq!(seen["x-forwarded-host"], front.to_string());
    assert!(seen["x-roost-user"].is_string() && seen["forwarded"].is_null(), "{seen}");
}

#[test]
fn behind_haproxy() {
    check_behind("haproxy", |up, settings| {
        format!("haproxy -db -n 100 -f {}", up.dir.write("haproxy.cfg", settings))
    });
}

#[test]
fn behind_nginx() {
    check_behind("nginx", |up, settings| {
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|it| format!("{it}_temp_path {it};")).concat();
        let whole = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}\n\
             http {{ access_log off; {folders}\n{settings} }}"
        );
        format!("nginx -e stderr -p . -c {}", up.dir.write("nginx.conf", whole))
    });
}
