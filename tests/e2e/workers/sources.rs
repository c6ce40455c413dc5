//! Files and sockets that a node ingests.

use std::io::{Write, read_to_string};
use std::os::unix::net::UnixStream;

use serde_json::json;

use super::{Workers, append, numbered};
use crate::support::*;

#[test]
fn a_file_is_followed_through_rotation_truncation_and_a_crash() {
    let dir = TempDir::default();
    let file = dir.path("log.jsonl");
    let mut up = Up::start(Options::default().set("sources", format!("log@node-2=file:{file}")));
    append(&file, "\u{feff}{\"n\":0}\r\n\n{\"n\":1,\"user\":\"ann\"}\n{\"n\"");
    assert_eq!(up.numbers("log", 2), [0, 1]);
    append(&file, ":2}\n{\"n\":3}");
    std::fs::rename(&file, dir.path("log.1")).unwrap();
    append(&file, numbered(4..100));
    up.numbers("log", 100);
    // It starts over, with more bytes than before.
    std::fs::write(&file, numbered(100..300)).unwrap();
    up.numbers("log", 300);
    std::fs::rename(dir.write("copy", numbered(100..301)), &file).unwrap();
    up.numbers("log", 301);
    append(&file, numbered(301..20_000));
    up.await_topic("log", 302);
    up.restart();
    append(&file, numbered([20_000]));
    let is_last = |event: &serde_json::Value| event["n"] == 20_000;
    wait_until("the last line is logged", || up.topic("log").iter().any(is_last));
    assert_eq!(up.numbers("log", 0), Vec::from_iter(0..=20_000));
    let nodes = up.get_json("/v1/nodes");
    assert_eq!(nodes["nodes"][1]["streams"][0]["topic"], "log");
}

#[test]
fn a_socket_sets_bad_lines_aside_and_tells_its_writer() {
    let dir = TempDir::default();
    let (path, tasks) = (dir.path("in.sock"), dir.write("s.sql", "CREATE STREAM heat (n integer)"));
    let options = Options::default().set("sources", format!("heat=unix:{path}"));
    let mut up = Up::start(options.set("tasks", tasks));
    up.restart();
    let mut socket = UnixStream::connect(&path).unwrap();
    let long = format!("{{\"n\":\"{}\"}}\n", "x".repeat(100_000));
    let lines = [b"{\"n\":1}\nnot json\n\xff\n{\"n\":\"x\"}\n", long.as_bytes(), b"{\"n\":2}"];
    socket.write_all(&lines.concat()).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(read_to_string(socket).unwrap(), "{\"accepted\":2,\"set_aside\":4}\n");
    assert_eq!(up.numbers("heat", 0), [1, 2]);
    let aside = up.topic("set-aside");
    let causes = ["invalid JSON", "not UTF-8", "has the type integer", "larger than"];
    for (event, cause) in aside.iter().zip(causes) {
        assert_contains(event["reason"].text(), cause);
    }
    assert_has(&aside[0], json!({"record": "not json", "detail": "at byte 8"}));
}

#[test]
fn a_source_that_cannot_work_stops_the_start() {
    let dir = TempDir::default();
    run(&["up", "--source", "heat=tcp:1"]).fails_with("TOPIC=file:PATH");
    let taken = dir.write("taken", "mine");
    let cases = [
        (format!("heat@node-9=file:{taken}"), "node-1 to node-2"),
        (format!("heat=file:{}", dir.path("")), "not a plain file"),
        (format!("heat=unix:{taken}"), "in use"),
    ];
    for (source, cause) in cases {
        let options = Options::default().set("sources", source).set("data_dir", dir.path("data"));
        Process::spawn(&["up"], &options).finish().fails_with(cause);
    }
    assert_eq!(std::fs::read_to_string(taken).unwrap(), "mine");
}
