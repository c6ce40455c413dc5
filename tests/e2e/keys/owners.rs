//! A plain key behaves as on one memcached, whichever node is asked, and outlives its node.

use std::thread;

use super::key_that;
use crate::support::*;

fn check_one_memcached(site: &(impl Site + Sync), nodes: [&str; 2]) {
    site.store(nodes[0]).set("hits", "0");
    let granted: usize = thread::scope(|scope| {
        let clients = nodes.map(|node| {
            let mut store = site.store(node);
            scope.spawn(move || {
                (0..200).for_each(|_| assert!(store.ask("incr hits 1").parse::<u64>().is_ok()));
                let locks = (0..50).map(|lock| store.ask(&format!("add lock:{lock} 0 0 1\r\nx")));
                locks.filter(|reply| reply == "STORED").count()
            })
        });
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    let [mut one, mut two] = nodes.map(|node| site.store(node));
    assert_eq!((granted, one.get("hits").unwrap()), (50, "400".into()));
    for number in 0..50 {
        let (key, value) = (format!("page:{}", number % 7), number.to_string());
        one.set(&key, &value);
        (0..3).for_each(|_| assert_eq!(two.get(&key).as_ref(), Some(&value)));
        let token = two.ask(&format!("mg {key} c")).replace("HD c", "");
        let cas = format!("cas {key} 0 0 1 {token}\r\nx");
        assert_eq!([one.ask(&cas), two.ask(&cas)], ["STORED", "EXISTS"]);
    }
}

#[test]
fn add_incr_and_cas_are_atomic_across_processes() {
    check_one_memcached(&Cluster::start(&["a", "b"], Options::default()), ["a", "b"]);
}

#[test]
fn the_nodes_of_one_process_forward_nothing() {
    let up = Up::start(Options::default());
    check_one_memcached(&up, ["node-1", "node-2"]);
    for mut store in [up.store("node-1"), up.store("node-2")] {
        assert_eq!(["roost_forwarded", "roost_copy_hits"].map(|name| store.stat(name)), [0, 0]);
    }
}

#[test]
fn keys_and_deletes_outlive_their_owner_and_a_read_waits_for_the_next() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default().set("cluster.lease", "2s"));
    let mut store = cluster.store("a");
    let [kept, deleted] = ["kept:", "deleted:"].map(|name| key_that(&mut store, name, true));
    [&kept, &deleted].iter().for_each(|key| store.set(key, "x"));
    assert_eq!(store.ask(&format!("delete {deleted}")), "DELETED");

    // The read has reached its owner when that dies.
    cluster.node("b").pause();
    let (mut watcher, before) = (cluster.store("a"), store.stat("roost_forwarded"));
    store.wire.send(format!("mg {kept} s\r\n"));
    wait_until("the read is forwarded", || watcher.stat("roost_forwarded") > before);
    cluster.kill_node("b");
    assert_eq!((store.wire.line().unwrap(), store.get(&deleted)), ("HD s1".into(), None));
}

#[test]
fn a_write_that_its_owner_never_answered_runs_once_on_the_next() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default().set("cluster.lease", "2s"));
    let (mut store, mut watcher) = (cluster.store("a"), cluster.store("a"));
    let key = key_that(&mut store, "hits:", true);
    store.set(&key, "1");
    cluster.node("b").pause();
    let before = watcher.stat("roost_forwarded");
    store.wire.send(format!("incr {key} 1\r\n"));
    wait_until("the write is forwarded", || watcher.stat("roost_forwarded") > before);
    assert_eq!(store.wire.line().unwrap(), "2");
    // The old owner wakes with the first attempt in its input.
    cluster.node("b").resume();
    cluster.wait_settled();
    assert_eq!(store.get(&key).unwrap(), "2");
    cluster.stop_node("b");
}

#[test]
fn a_pipelined_delete_follows_the_writes_that_its_lock_guarded() {
    let cluster = Cluster::start(&["a", "b"], Options::default());
    let (mut store, mut watcher) = (cluster.store("a"), cluster.store("a"));
    let (data, lock) = (key_that(&mut store, "data:", true), key_that(&mut store, "lock:", false));
    store.set(&lock, "x");
    cluster.node("b").pause();
    let before = watcher.stat("roost_forwarded");
    store.wire.send(format!("set {data} 0 0 1 noreply\r\nx\r\ndelete {lock}\r\n"));
    wait_until("the write is forwarded", || watcher.stat("roost_forwarded") > before);
    assert!(watcher.get(&lock).is_some());
    cluster.node("b").resume();
    assert_eq!(store.wire.line().unwrap(), "DELETED");
}

/// The app asks for the key in its path, and answers 200 whatever the store says.
fn careless_app(exchange: &mut Exchange) {
    let (mut store, path) = (exchange.store(), exchange.request.target().to_owned());
    match path.split_once("/key/") {
        Some(("/write", key)) => drop(store.try_set(key, "x")),
        Some(("/large", key)) => store.set_noreply(key, &"x".repeat(2 << 20)),
        Some((_, key)) => {
            store.wire.send(format!("get {key}\r\n"));
            // This stands for a client's timeout.
            thread::sleep(std::time::Duration::from_millis(400));
        }
        None => {}
    }
    drop(store);
    exchange.ok("");
}

#[test]
fn a_request_fails_if_its_app_ignores_that_a_keys_owner_is_gone() {
    let app = App::start(careless_app);
    let (mut cluster, mut status_of) = careless_site(
        &app,
        Options::default().set("cluster.lease", "1m").set("timeouts.hold", "3s"),
    );
    let mut store = cluster.store("a");
    let key = key_that(&mut store, "session:", true);
    let mut status = move |verb: &str| status_of(&format!("/{verb}/key/{key}"));
    assert_eq!([status("write"), status("read")], [200, 200]);
    cluster.node("b").pause();
    assert_eq!(status("read"), 503);

    let before = store.stat("roost_forwarded");
    let writing = thread::spawn(move || status("write"));
    wait_until("the write is forwarded", || store.stat("roost_forwarded") > before);
    cluster.kill_node("b");
    assert_eq!(writing.join().unwrap(), 503, "no new owner came in time");
}

/// Returns a cluster in front of the careless app, and what a visitor of node `a` gets for a path.
fn careless_site(app: &App, options: Options) -> (Cluster, impl FnMut(&str) -> u16 + use<>) {
    let options = options.set("app", &app.address).set("identity.header", "x-user");
    let cluster = Cluster::start(&["a", "b"], options);
    let (header, mut browser) = (format!("x-user: {}", cluster.user_on("a")), cluster.browser());
    (cluster, move |path: &str| browser.request("GET", path, &[&header], "").status())
}

#[test]
fn a_request_fails_if_its_app_ignores_that_the_owner_could_not_queue_its_write() {
    let (app, options) = (App::start(careless_app), Options::default());
    let (mut cluster, mut status) = careless_site(&app, options.set("cluster.lease", "1m"));
    cluster.stop_node("b");
    cluster.add_node_with("b", &cluster.options.clone().set("timeouts.gate", "300ms"));
    cluster.wait_settled();
    let key = key_that(&mut cluster.store("a"), "session:", true);
    cluster.redis.process().pause();
    assert_eq!(status(&format!("/write/key/{key}")), 503);
}

#[test]
fn a_request_fails_if_its_app_gives_up_on_its_own_nodes_key() {
    let app = App::start(careless_app);
    let (cluster, mut status) = careless_site(&app, Options::default().set("memory", "16MiB"));
    let mut store = cluster.store("a");
    let keys =
        (0..40).map(|number| key_that(&mut cluster.store("a"), &format!("k{number}:"), false));
    let keys = Vec::from_iter(keys);
    keys.iter().for_each(|key| store.set(key, "x".repeat(1 << 20)));
    cluster.redis.process().pause();
    assert!(keys.iter().any(|key| status(&format!("/read/key/{key}")) == 503));
}

#[test]
fn a_refused_write_to_a_cache_key_fails_no_request() {
    let (app, options) = (App::start(careless_app), Options::default());
    let (_cluster, mut status) =
        careless_site(&app, options.set("cluster.cache_key_prefixes", "page"));
    assert_eq!(["/large/key/page", "/large/key/plain"].map(&mut status), [200, 503]);
}

#[test]
fn a_write_that_waits_for_its_owner_holds_up_no_later_request() {
    let app = App::start(careless_app);
    let (cluster, mut status) = careless_site(&app, Options::default().set("cluster.lease", "1m"));
    let (mut store, mut watcher) = (cluster.store("a"), cluster.store("a"));
    let key = key_that(&mut store, "session:", true);
    cluster.node("b").pause();
    let before = watcher.stat("roost_forwarded");
    store.wire.send(format!("set {key} 0 0 1\r\nx\r\n"));
    wait_until("the write is forwarded", || watcher.stat("roost_forwarded") > before);
    assert_eq!(status("/"), 200);
    cluster.node("b").resume();
    assert_eq!(store.wire.line().unwrap(), "STORED");
}
