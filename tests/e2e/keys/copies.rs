//! Reads of another process's key stay local, and are never stale.

use super::{key_that, read_from_copy};
use crate::support::*;

fn options() -> Options {
    Options::default().set("cluster.cache_key_prefixes", "page:").set("store.flush_all", true)
}

#[test]
fn each_way_to_change_a_key_recalls_its_copy() {
    let cluster = Cluster::start(&["a", "b"], options());
    let (mut holder, mut owner) = (cluster.store("a"), cluster.store("b"));
    for key in ["theme:", "page:"].map(|prefix| key_that(&mut holder, prefix, true)) {
        let steps = [
            (format!("add {key} 0 0 1\r\n1"), Some("1")),
            (format!("incr {key} 1"), Some("2")),
            (format!("append {key} 0 0 1\r\n3"), Some("23")),
            (format!("touch {key} -1"), None),
            (format!("ms {key} 1\r\n4"), Some("4")),
            (format!("delete {key}"), None),
            (format!("set {key} 0 0 1\r\n5"), Some("5")),
            ("flush_all".into(), None),
        ];
        for (command, value) in steps {
            read_from_copy(&mut holder, &key);
            owner.ask(&command);
            assert_eq!(holder.get(&key).as_deref(), value, "{command}");
        }
        read_from_copy(&mut holder, &key);
        let file = cluster.dir.write("keys.jsonl", format!(r#"{{"key":"{key}","value":"6"}}"#));
        cluster.run(&["import", &file]).success();
        assert_eq!(holder.get(&key).unwrap(), "6");
    }
    assert!(owner.stat("roost_recalls") >= 18);
}

#[test]
fn the_largest_value_is_copied_too() {
    let cluster = Cluster::start(&["a", "b"], options());
    let (mut holder, value) = (cluster.store("a"), "x".repeat(1 << 20));
    let key = key_that(&mut holder, "theme:", true);
    holder.set(&key, &value);
    assert!(read_from_copy(&mut holder, &key) == Some(value));
}

#[test]
fn a_holder_that_was_paused_through_a_write_does_not_show_the_old_value() {
    let cluster = Cluster::start(&["a", "b"], options().set("cluster.lease", "4s"));
    let (mut holder, mut owner) = (cluster.store("a"), cluster.store("b"));
    let key = key_that(&mut holder, "theme:", true);
    owner.set(&key, "old");
    read_from_copy(&mut holder, &key);
    cluster.node("a").pause();
    owner.set(&key, "new");
    holder.wire.send(format!("mg {key} v\r\n"));
    cluster.node("a").resume();
    assert_eq!([holder.wire.line().unwrap(), holder.wire.line().unwrap()], ["VA 3", "new"]);
}

#[test]
fn no_copy_outlives_its_owners_drain_or_death() {
    let mut cluster = Cluster::start(&["a", "b", "c"], options().set("cluster.lease", "2s"));
    let (mut holder, keys) =
        (cluster.store("a"), Vec::from_iter((0..24).map(|it| format!("k{it}"))));
    for (value, leaver) in [("drained", "b"), ("killed", "c")] {
        let before = holder.stat("roost_copy_hits");
        wait_until("copies answer", || {
            keys.iter().for_each(|key| drop(holder.get(key)));
            holder.stat("roost_copy_hits") > before + 40
        });
        match value {
            "drained" => cluster.stop_node(leaver),
            _ => cluster.kill_node(leaver),
        }
        cluster.add_node(&format!("new-{leaver}"));
        cluster.wait_settled();
        let mut writer = cluster.store(&format!("new-{leaver}"));
        keys.iter().for_each(|key| writer.set(key, value));
        assert!(keys.iter().all(|key| holder.get(key).unwrap() == value));
    }
}
