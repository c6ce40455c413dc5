//! Real memcached clients and the example apps, unchanged.

use std::path::Path;
use std::process::Command;

use memcache_async::ascii::Protocol;

use crate::support::*;

#[test]
fn memccapable_passes_in_both_protocols() {
    let up = Up::start(Options::default().set("memcached", "127.0.0.1:0"));
    let port = up.process.address("/nodes/0/memcached").port().to_string();
    for protocol in ["-a", "-b"] {
        let mut memccapable = Command::new("memccapable");
        memccapable.args([protocol, "-t", "30", "-h", "127.0.0.1", "-p", &port]);
        let report = finish(&mut memccapable).success();
        assert_eq!(report.matches("[pass]").count(), 27, "{report}");
    }
}

#[test]
fn pymemcache_works() {
    let up = Up::start(Options::default());
    let prefixes = ["node-1", "node-2"].map(|node| up.key_on(node, ""));
    let mut script = python("tests/e2e/pymemcache_check.py");
    script.arg(up.socket("node-1")).args(prefixes).arg("plain:");
    assert_eq!(finish(&mut script).success(), "checked 3 prefixes\n");
}

#[tokio::test]
async fn memcache_async_works() {
    let up = Up::start(Options::default());
    let stream = tokio::net::UnixStream::connect(up.socket("node-1")).await.unwrap();
    let mut client = Protocol::new(stream);
    let keys = [up.key_on("node-1", "k"), up.key_on("node-2", "k"), "plain".into()];
    for key in &keys {
        assert_eq!(client.get(key).await.unwrap_err().kind(), std::io::ErrorKind::NotFound);
        client.add(key, b"1", 0).await.unwrap();
        client.set(key, b"4", 0).await.unwrap();
        client.append(key, b"0").await.unwrap();
        assert_eq!(client.increment(key, 5).await.unwrap(), 45);
        assert_eq!(client.decrement(key, 3).await.unwrap(), 42);
        let (value, token) = client.gets_cas(key).await.unwrap();
        assert_eq!(value, b"42");
        assert!(client.cas(key, key.as_bytes(), token, 0).await.unwrap());
        assert!(!client.cas(key, b"stale", token, 0).await.unwrap());
    }
    let found = client.get_multi(&keys).await.unwrap();
    assert!(keys.iter().all(|key| found[key] == key.as_bytes()));
    client.delete(&keys[1]).await.unwrap();
    client.flush().await.unwrap();
    assert!(client.get_multi(&keys).await.unwrap().is_empty());
    assert_contains(&client.version().await.unwrap(), "1.6");
}

fn check_shop(command: &mut Command) {
    let app = Process::start(command.arg("127.0.0.1:0"));
    let address = wait_for("the app listens", || {
        assert!(!app.has_exited(), "the app has exited");
        Some(app.stdout().strip_prefix("listening on ")?.strip_suffix('\n')?.to_owned())
    });
    let mut up = Up::start(Options::default().set("app", address).with_examples());
    let mut browser = up.browser();
    assert_contains(&browser.get("/").ok().text(), "Visits: 1");
    browser.get("/items/%3Chat%3E").ok();
    let click = format!(r#"{{"user":"{}"}}"#, browser.user());
    up.publish("clicks", click);
    let home = browser.get("/").ok().text();
    assert_contains_all(&home, &["Visits: 2", "<li>&lt;hat&gt;</li>", "10 minutes: 1"]);
    assert_contains(&up.browser().get("/").ok().text(), "<ul></ul>");

    let router = up.router().to_string();
    let load = ["--clients", "10", "--requests", "20", "--path", "/count", "--router", &router];
    run(&[&["bench", "consistency"], &load[..]].concat()).success();

    up.restart();
    assert_contains(&browser.at(up.router()).get("/").ok().text(), "Visits: 3");
}

#[test]
fn the_rust_example_runs_behind_roost() {
    let shop = Path::new(env!("CARGO_BIN_EXE_roost")).with_file_name("examples").join("shop");
    assert!(shop.exists(), "run `cargo build --example shop`, as a plain `cargo test` does");
    check_shop(&mut Command::new(shop));
}

#[test]
fn the_python_example_runs_behind_roost() {
    check_shop(&mut python("examples/python/app.py"));
}

#[test]
fn bench_kv_loads_a_node_without_an_error() {
    let up = Up::start(Options::default());
    let server = format!("unix:{}", up.socket("node-1").display());
    let load = ["--keys", "100", "--connections", "2", "--pipeline", "8", "--duration", "200ms"];
    let command = [&["bench", "kv", "--json", "--server", &server], &load[..]].concat();
    for mode in [["--hit-rate", "0.5"], ["--user-keys", "--meta"]] {
        let report = run(&[&command[..], &mode].concat()).success_json();
        assert_eq!(report["errors"], 0, "{report}");
    }
    let mut store = up.store("node-1");
    assert!(store.stat("get_hits") > 0 && store.stat("get_misses") > 0);
}
