//! How children start, are confined and end.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use roost_sandbox::{Limits, Sandbox};
use rustix::process::{Pid, Signal, getpriority_process, kill_process};

use crate::{CHILD, assert_works, evaluate, patient, sandbox};

/// The live children of a thread, so never another test's.
fn children_of(thread: &str) -> Vec<i32> {
    let children = fs::read_to_string(format!("/proc/{thread}/children")).unwrap();
    children.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn children() -> Vec<i32> {
    children_of("thread-self")
}

/// The fields of `stat` from the third, the state. Empty once the process is gone.
fn status(pid: i32) -> Vec<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    status.split(' ').skip(2).map(String::from).collect()
}

fn has_ended(pid: i32) -> bool {
    status(pid).first().is_none_or(|state| state == "Z")
}

fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20), "the condition never held");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_child_starts_lazily_is_reused_and_ends_with_the_sandbox() {
    let sandbox = sandbox(patient());
    assert!(children().is_empty());
    assert_works(&sandbox);
    let first = children();
    evaluate(&sandbox, "r.a.b", "1").unwrap_err();
    assert_works(&sandbox);
    assert_eq!((children(), first.len()), (first, 1));
    drop(sandbox);
    assert!(children().is_empty());
}

#[test]
fn a_child_is_confined() {
    let sandbox = sandbox(patient());
    assert_works(&sandbox);
    let child = children()[0];
    assert_eq!(fs::read_to_string(format!("/proc/{child}/environ")).unwrap(), "");
    let limits = fs::read_to_string(format!("/proc/{child}/limits")).unwrap();
    let hard_limit = |name: &str| -> u64 {
        let line = limits.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    assert_eq!(
        ["Max core file size", "Max file size", "Max open files"].map(hard_limit),
        [0, 0, 3]
    );
    assert!(hard_limit("Max data size") < 256 << 20);
    let niceness = fs::read_dir(format!("/proc/{child}/task")).unwrap().map(|task| {
        let id = task.unwrap().file_name().to_str().unwrap().parse().unwrap();
        getpriority_process(Pid::from_raw(id)).unwrap()
    });
    assert_eq!(niceness.max(), Some((getpriority_process(None).unwrap() + 8).min(19)));
}

#[test]
fn a_child_that_died_while_idle_costs_no_record() {
    let sandbox = sandbox(patient());
    assert_works(&sandbox);
    signal(children()[0], Signal::KILL);
    assert_works(&sandbox);
}

#[test]
fn a_child_that_does_not_read_is_killed() {
    let sandbox = sandbox(Limits::default());
    assert_works(&sandbox);
    let child = children()[0];
    signal(child, Signal::STOP);
    let failure = evaluate(&sandbox, "1", &format!("\"{}\"", "x".repeat(3 << 20))).unwrap_err();
    assert_eq!(failure.cause, "the function passed its time limit");
    assert!(has_ended(child));
    assert_works(&sandbox);
}

#[test]
fn a_child_outlives_the_thread_that_started_it() {
    let sandbox = sandbox(patient());
    let start = || {
        assert_works(&sandbox);
        children()[0]
    };
    let child = thread::scope(|scope| scope.spawn(start).join().unwrap());
    assert_works(&sandbox);
    assert!(!has_ended(child) && children().is_empty());
}

#[test]
fn a_busy_child_ends_when_its_parent_is_killed() {
    let mut parent = Command::new(CHILD).arg("(() => { for (;;) {} })()").spawn().unwrap();
    let main_thread = format!("{0}/task/{0}", parent.id());
    wait_until(|| !children_of(&main_thread).is_empty());
    let child = children_of(&main_thread)[0];
    let user_ticks = || status(child)[11].parse::<u32>().unwrap();
    wait_until(|| user_ticks() >= 10);
    parent.kill().unwrap();
    parent.wait().unwrap();
    wait_until(|| has_ended(child));
}

#[test]
fn threads_share_a_few_children() {
    let sandbox = sandbox(patient());
    let all_done = std::sync::Barrier::new(12);
    let call = |number: usize| {
        let records = [number.to_string()];
        let answers: Vec<_> = (0..10).map(|_| sandbox.call("all => all", &records).ok()).collect();
        let started = children().len();
        // A thread that ends hands its children to another, which would count them again.
        all_done.wait();
        assert_eq!(answers, vec![Some(vec![Ok(number.to_string())]); 10]);
        started
    };
    let started: usize = thread::scope(|scope| {
        let threads: Vec<_> = (0..12).map(|number| scope.spawn(move || call(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!((1..=4).contains(&started), "{started}");
}

#[test]
fn a_stuck_call_does_not_hold_up_another() {
    let sandbox = sandbox(patient());
    assert_works(&sandbox);
    let stuck = children()[0];
    signal(stuck, Signal::STOP);
    wait_until(|| status(stuck)[0] == "T");
    thread::scope(|scope| {
        let calls = [(); 2].map(|()| scope.spawn(|| assert_works(&sandbox)));
        wait_until(|| calls.iter().any(|call| call.is_finished()));
        assert!(!calls.iter().all(|call| call.is_finished()));
        signal(stuck, Signal::CONT);
    });
}

#[test]
fn a_program_that_does_not_serve_is_the_outer_error() {
    for command in [&[][..], &["/no/such/program"], &["/bin/true"], &["/bin/echo", "hello"]] {
        let sandbox = Sandbox::new(command.iter().map(Into::into).collect(), patient());
        // More often than the pool has places, so a place that was not given back would show.
        for _ in 0..5 {
            let error = sandbox.call("all => all", &["1".into()]).unwrap_err().to_string();
            assert!(error.starts_with("cannot start the JavaScript process: "), "{error}");
        }
        assert!(sandbox.check("all => all").is_err());
    }
}
