use crate::support::*;

const TOKEN: &str = "a-token-of-some-length";
const READ_TOKEN: &str = "a-token-only-for-reading";

#[test]
fn a_listener_leaves_loopback_only_when_told_how() {
    let dir = TempDir::default();
    let cases = [("admin", "ROOST_ADMIN_TOKEN"), ("memcached", "memcached_beyond_loopback")];
    for (key, needed) in cases {
        for address in ["0.0.0.0:0", "[::]:0"] {
            let options = Options::default().set("data_dir", dir.path("data")).set(key, address);
            Process::spawn(&["up"], &options).finish().fails_with(needed);
        }
        let file = dir.write("roost.toml", format!("{key} = '0.0.0.0:0'"));
        assert_contains(&run(&["config", "check", &file]).stderr, needed);
    }
    assert!(!std::fs::exists(dir.path("data")).unwrap());
    let short = Process::spawn(&["up"], &Options::default().set("admin_token", "hunter2"));
    let refusal = short.finish().failure();
    assert!(refusal.contains("16 or more") && !refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn with_a_token_only_probes_and_the_page_are_open() {
    let up = Up::start(Options::default().set("admin_token", TOKEN));
    let bearer = format!("Authorization: bearer {TOKEN}");
    let basic = format!("Authorization: Basic {TOKEN}");
    let routes = up.admin().request("GET", "/v1", &[&bearer], "").ok().json();
    for route in routes["routes"].items() {
        let (method, path) = route.text().split_once(' ').unwrap();
        let expected = match path {
            "/" | "/healthz" | "/readyz" | "/readyz/router" => 200,
            _ if path.starts_with("/v1/flink/jobs/") => 403,
            _ => 401,
        };
        for shown in [&[][..], &[&bearer[..bearer.len() - 1]], &[&*basic]] {
            let reply = up.admin().request(&method.replace('*', "GET"), path, shown, "");
            assert_eq!(reply.status(), expected, "{route} {shown:?}");
        }
    }
    up.run(&["status"]).fails_with("set ROOST_ADMIN_TOKEN");
    finish(up.command(&["status"]).env("ROOST_ADMIN_TOKEN", TOKEN)).prints("node-2");
}

#[test]
fn the_read_token_allows_only_features_metrics_and_status() {
    let up = Up::start(Options::default().set("admin_token", TOKEN).set("read_token", READ_TOKEN));
    let bearer = format!("Authorization: Bearer {READ_TOKEN}");
    let routes = up.admin().request("GET", "/v1", &[&bearer], "").ok().json();
    let mut allowed = Vec::new();
    for route in routes["routes"].items() {
        let (method, path) = route.text().split_once(' ').unwrap();
        let body = if method == "POST" { r#"{"users":["ann"]}"# } else { "" };
        match up.admin().request(&method.replace('*', "GET"), path, &[&bearer], body).status() {
            200 => allowed.push(route.text().trim_start_matches("GET ")),
            status => assert_eq!(status, 403, "{route}"),
        }
    }
    let expected = "/ /healthz /readyz /readyz/router /metrics /v1/cluster /v1/traffic /v1/nodes \
                    POST /v1/features /v1/features /v1/tasks";
    assert_eq!(allowed.join(" "), expected);
    up.admin().request("GET", "/metrics", &[&bearer[..bearer.len() - 1]], "").expect(401);
    let reading = |args| finish(up.command(args).env("ROOST_READ_TOKEN", READ_TOKEN));
    reading(&["status"]).prints("node-2");
    reading(&["export"]).fails_with("this needs the admin token");
}

#[test]
fn a_read_token_that_would_limit_nobody_is_refused() {
    let dir = TempDir::default();
    let alone = Options::default().set("data_dir", dir.path("data")).set("read_token", READ_TOKEN);
    for (options, cause) in [
        (alone.clone(), "`admin_token` too"),
        (alone.clone().set("admin_token", READ_TOKEN), "must differ from `admin_token`"),
        (alone.set("admin_token", TOKEN).set("read_token", "a-token"), "16 or more"),
    ] {
        let refusal = Process::spawn(&["up"], &options).finish().failure();
        assert!(refusal.contains(cause) && !refusal.contains("a-token"), "{refusal}");
    }
}

#[test]
fn a_foreign_host_is_refused_even_if_the_origin_agrees_with_it() {
    let up = Up::start(Options::default().set("admin_hosts", "Roost.example"));
    let status = |path: &str, host: &str| {
        let head = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nOrigin: http://{host}\r\n\r\n");
        Wire::tcp(up.admin_address()).send(head).reply().status()
    };
    for host in ["localhost:1", "[::1]:8081", "192.0.2.1", "roost.EXAMPLE:8081"] {
        assert_eq!(status("/v1/cluster", host), 200, "{host}");
    }
    for host in ["rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example:1"] {
        assert_eq!(["/v1/cluster", "/", "/healthz"].map(|it| status(it, host)), [403, 403, 200]);
    }
}
