//! The memcached protocol on a node's sockets, with keys that live here and elsewhere.

use std::os::unix::fs::PermissionsExt;
use std::thread;

use crate::support::*;

/// Every kind of command on one key, with its reply. `@` stands for the key.
const DIALOGUE: [(&str, &str); 30] = [
    ("get @", "END"),
    ("replace @ 0 0 1\r\nx", "NOT_STORED"),
    ("incr @ 1", "NOT_FOUND"),
    ("add @ 7 0 1\r\n2", "STORED"),
    ("add @ 0 0 1\r\nx", "NOT_STORED"),
    ("append @ 0 0 1\r\n3", "STORED"),
    ("prepend @ 0 0 1\r\n1", "STORED"),
    ("incr @ 10", "133"),
    ("decr @ 3", "130"),
    ("incr @ 1 noreply\r\nget @", "VALUE @ 7 3\r\n131\r\nEND"),
    ("touch @ 1000", "TOUCHED"),
    ("gat 0 @", "VALUE @ 7 3\r\n131\r\nEND"),
    ("replace @ 1 0 5\r\nEND\r\n", "STORED"),
    ("get @ @", "VALUE @ 1 5\r\nEND\r\n\r\nVALUE @ 1 5\r\nEND\r\n\r\nEND"),
    ("incr @ 1", "CLIENT_ERROR cannot increment or decrement non-numeric value"),
    ("cas @ 0 0 1 1\r\nx", "EXISTS"),
    ("delete @", "DELETED"),
    ("delete @", "NOT_FOUND"),
    ("set @ 0 0 1 noreply\r\nx\r\ndelete @ noreply\r\nget @", "END"),
    ("mg @ v", "EN"),
    ("mg @ v q\r\nverbosity 1", "OK"),
    ("ms @ 1 F9 T0\r\n5", "HD"),
    ("mg @ s v f t k Oab", "VA 1 s1 f9 t-1 k@ Oab\r\n5"),
    ("ma @ D4 v", "VA 1\r\n9"),
    ("ms @ 1 MA q\r\n0\r\nmg @ v", "VA 2\r\n90"),
    ("md @", "HD"),
    ("md @", "NF"),
    ("set @ 0 -1 1\r\nx\r\nget @", "STORED\r\nEND"),
    ("bogus @", "ERROR"),
    ("sync", "OK"),
];

/// A user key of `node-1`, one of `node-2`, and a plain key.
fn three_keys(up: &Up) -> [String; 3] {
    [up.key_on("node-1", "k"), up.key_on("node-2", "k"), "plain".into()]
}

#[test]
fn every_command_answers_alike_wherever_its_key_lives() {
    let up = Up::start(Options::default().set("memcached", "127.0.0.1:0"));
    let tcp = Memcached::tcp(up.process.address("/nodes/0/memcached"));
    for mut store in [up.store("node-1"), tcp] {
        for key in three_keys(&up) {
            let lines = |text: &str| format!("{}\r\n", text.replace('@', &key));
            for (command, reply) in DIALOGUE {
                assert_eq!(store.script(&lines(command)), lines(reply), "{command} on {key}");
            }
            let (commands, replies): (Vec<_>, Vec<_>) = DIALOGUE.into_iter().unzip();
            assert_eq!(store.script(&lines(&commands.join("\r\n"))), lines(&replies.join("\r\n")));
        }
        assert_eq!(store.wire.send("quit\r\n").rest(), b"");
    }
}

#[test]
fn a_cas_token_from_one_node_works_on_the_other() {
    let up = Up::start(Options::default());
    let ([_, key, _], mut one) = (three_keys(&up), up.store("node-1"));
    for (read, mut store) in [("gets", up.store("node-2")), ("gats 0", up.store("node-1"))] {
        one.set(&key, "a");
        let found = one.script(&format!("{read} {key}\r\n"));
        let cas = format!("cas {key} 0 0 1 {}\r\nb", found.split_whitespace().nth(4).unwrap());
        assert_eq!([store.ask(&cas), store.ask(&cas)], ["STORED", "EXISTS"]);
    }
}

#[test]
fn a_multi_get_keeps_its_order_across_nodes() {
    let up = Up::start(Options::default());
    let (mut command, mut expected) = (String::from("get"), String::new());
    let mut store = up.store("node-1");
    for number in 100..300 {
        let key = if number % 5 == 0 { format!("s{number}") } else { format!("{{{number}}}:k") };
        command += &format!(" {key}");
        if number % 7 != 0 {
            store.set(&key, number.to_string());
            expected += &format!("VALUE {key} 0 3\r\n{number}\r\n");
        }
    }
    assert_eq!(store.script(&format!("{command}\r\n")), expected + "END\r\n");
}

#[test]
fn a_long_pipeline_keeps_each_users_order_across_nodes() {
    let up = Up::start(Options::default());
    let (mut commands, mut expected) = (String::new(), String::new());
    for number in 1000..1500 {
        let key = format!("{{{}}}:k", number % 37);
        commands +=
            &format!("set {key} 0 0 4 noreply\r\n{number}\r\nincr {key} 1\r\nget {key}\r\n");
        expected += &format!("{0}\r\nVALUE {key} 0 4\r\n{0}\r\nEND\r\n", number + 1);
    }
    assert_eq!(up.store("node-1").script(&commands), expected);
}

#[test]
fn more_forwarded_values_than_one_reply_holds_all_arrive() {
    let up = Up::start(Options::default());
    let (user, value) = (up.user_on("node-2"), "v".repeat(1 << 20));
    let keys: Vec<String> = (0..6).map(|number| format!("{{{user}}}:{number}")).collect();
    let mut store = up.store("node-1");
    keys.iter().for_each(|key| store.set(key, &value));
    let blocks = keys.iter().map(|key| format!("VALUE {key} 0 {}\r\n{value}\r\n", value.len()));
    let expected = blocks.collect::<String>() + "END\r\n";
    assert!(store.script(&format!("get {}\r\n", keys.join(" "))) == expected);
}

#[test]
fn increments_through_both_nodes_are_atomic() {
    let up = Up::start(Options::default());
    up.store("node-1").set("{ann}:n", "0");
    thread::scope(|scope| {
        for node in ["node-1", "node-2", "node-1", "node-2"] {
            let mut store = up.store(node);
            scope.spawn(move || store.script(&"incr {ann}:n 1\r\n".repeat(100)));
        }
    });
    assert_eq!(up.store("node-2").get("{ann}:n").unwrap(), "400");
}

#[test]
fn a_prefix_makes_a_user_key() {
    let up = Up::start(Options::default().set("cluster.user_key_prefixes", "profile:,cart:"));
    let user = up.user_on("node-2");
    for key in [format!("profile:{user}"), format!("cart:{user}:items")] {
        up.store("node-1").set(&key, "x");
        assert_eq!(up.store("node-2").get(&key).unwrap(), "x");
        assert_eq!(up.user(&user)["keys"][&key], "x");
    }
    assert_eq!(up.store("node-1").stat("curr_items"), 0);
}

#[test]
fn a_key_expires_and_stays_expired_after_a_restart() {
    let mut up = Up::start(Options::default());
    let (keys, mut store) = (three_keys(&up), up.store("node-1"));
    for key in &keys {
        let commands = format!("set {key} 0 0 1\r\na\r\nsync\r\nset {key} 0 1 1\r\nb\r\nsync\r\n");
        assert_eq!(store.script(&commands), "STORED\r\nOK\r\n".repeat(2));
    }
    assert_eq!(store.script("set {ann}:long 0 1000 1\r\nc\r\nsync\r\n"), "STORED\r\nOK\r\n");
    wait_until("the keys expire", || keys.iter().all(|key| store.get(key).is_none()));
    up.restart();
    let mut store = up.store("node-1");
    assert!(keys.iter().all(|key| store.get(key).is_none()));
    let seconds: u32 = store.ask("mg {ann}:long t").strip_prefix("HD t").unwrap().parse().unwrap();
    assert!((800..1000).contains(&seconds), "{seconds}");
}

#[test]
fn flush_all_deletes_every_nodes_keys_for_good() {
    let mut up = Up::start(Options::default().set("cluster.replicated_key_prefixes", "only-"));
    let ([own, other, plain], mut store) = (three_keys(&up), up.store("node-1"));
    for key in [&own, &other, &plain] {
        store.set(key, "x");
    }
    up.store("node-2").set("only-there", "x");
    assert_eq!(store.script("sync\r\nflush_all\r\nsync\r\n"), "OK\r\n".repeat(3));
    assert_eq!(up.store("node-2").get("only-there"), None);
    assert_eq!(up.export(), "");

    store.set(&other, "x");
    assert_eq!(store.ask("flush_all 1"), "OK");
    wait_until("the delayed flush_all runs", || store.get(&other).is_none());
    up.process.terminate();
    up.restart();
    assert_eq!(up.export(), "");
}

#[test]
fn a_later_flush_all_replaces_one_that_waits_on_another_node() {
    let up = Up::start(Options::default());
    let mut store = up.store("node-2");
    assert_eq!(up.store("node-1").ask("flush_all 2"), "OK");
    store.script("flush_all\r\nset kept 0 0 1\r\nx\r\nset clock 0 4 1\r\nx\r\n");
    wait_until("the first one's time has passed", || store.get("clock").is_none());
    assert_eq!(store.get("kept").unwrap(), "x");
}

#[test]
fn flush_all_on_redis_needs_its_setting() {
    let (_redis, mut up) = Up::on_redis(Options::default());
    up.store("node-1").set("k", "x");
    assert_eq!(up.store("node-1").ask("flush_all"), "CLIENT_ERROR flush_all not allowed");
    assert_contains(&up.store("node-1").ask("flush_all noreply\r\nsync"), "was refused");
    assert_eq!(up.store("node-1").get("k").unwrap(), "x");
    up.process.terminate();
    up.restart_with("store.flush_all", true);
    assert_eq!(up.store("node-1").script("flush_all\r\nget k\r\n"), "OK\r\nEND\r\n");
}

#[test]
fn flush_all_on_a_cluster_reaches_other_processes_or_fails() {
    let options = Options::default().set("store.flush_all", true).set("timeouts.hold", "1s");
    let options = options.set("cluster.replicated_key_prefixes", "all");
    let mut cluster = Cluster::start(&["a", "b"], options.set("cluster.lease", "1m"));
    let (key, mut store) = (cluster.key_on("b", "k"), cluster.store("a"));
    store.set(&key, "x");
    assert_eq!(store.script(&format!("flush_all\r\nget {key}\r\n")), "OK\r\nEND\r\n");
    cluster.store("b").script("set all 0 0 1\r\nx\r\nsync\r\n");
    cluster.stop_node("b");
    assert_eq!(store.ask("flush_all"), "OK");
    assert_eq!(cluster.export(), "", "only the queue had the replicated key");

    cluster.add_node("b");
    cluster.wait_settled();
    cluster.kill_node("b");
    assert_contains(&store.ask("flush_all"), "SERVER_ERROR unknown");
}

#[test]
fn the_largest_value_of_any_bytes_travels_and_lasts() {
    let mut up = Up::start(Options::default());
    let value: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let (keys, mut store) = (three_keys(&up), up.store("node-1"));
    keys.iter().for_each(|key| store.set(key, &value));
    store.sync();
    up.restart();
    let mut store = up.store("node-1");
    assert!(keys.iter().all(|key| store.try_get(key).unwrap().unwrap() == value));
}

#[test]
fn a_command_may_arrive_a_byte_at_a_time() {
    let up = Up::start(Options::default());
    let mut store = up.store("node-1");
    for byte in "set {ann}:k 0 0 2\r\nhi\r\nget {ann}:k\r\n".bytes() {
        store.wire.send([byte]);
        // A round trip on another connection gives the node time to read.
        up.store("node-1").ask("version");
    }
    assert_eq!(store.script(""), "STORED\r\nVALUE {ann}:k 0 2\r\nhi\r\nEND\r\n");
}

#[test]
fn the_socket_is_for_owner_and_group_and_describes_itself() {
    let up = Up::start(Options::default());
    assert_eq!(up.socket("node-1").metadata().unwrap().permissions().mode() & 0o777, 0o660);
    assert_eq!(up.process.ready()["nodes"][0].get("memcached"), None);
    let mut store = up.store("node-1");
    let version = store.ask("version");
    let numbers = version.strip_prefix("VERSION ").unwrap().split('.');
    assert_eq!(numbers.map(|part| part.parse::<u32>().is_ok()).collect::<Vec<_>>(), [true; 3]);

    let key = up.key_on("node-1", "k");
    store.set(&key, "x");
    store.script(&format!("get {key} {key} absent\r\n"));
    let counted = ["cmd_set", "get_hits", "get_misses", "curr_items", "curr_connections"];
    assert_eq!(counted.map(|name| store.stat(name)), [1, 2, 1, 1, 1]);
    assert_contains(&store.script("stats settings\r\n"), "STAT maxconns 50000\r\n");
    assert_contains(&store.script("stats items\r\n"), "STAT items:1:number 1\r\n");
    assert_contains(&store.script("stats slabs\r\n"), "STAT active_slabs 1\r\n");
}
