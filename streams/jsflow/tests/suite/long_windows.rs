//! `precision`, `range forever` and the statistics, over more events than one segment holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use roost_jsflow::{Engine, Entry, Host, Mode, Output, Services, Task};
use serde_json::{Value, json};

use crate::runs::run_task;
use crate::{first_task, parse, table, task, topic};

const HALF_LIFE: i64 = 3200;
const INVERTIBLE: &str = "count: count($), sum: sum($.n), stddev: stddev($.n), \
    median: approx_quantile($.n, 0.5), decayed: decayed_sum($.n, 3200 ms), since: $.id";
const OTHERS: &str = ", most: max($.n), last: last($.id), all: count(collect($.id)), \
    exact: count(distinct $.n), about: approx_distinct($.n)";

/// An engine whose keys are kept, and which is restored from its bytes now and then.
struct Keys {
    engine: Engine,
    values: BTreeMap<String, Value>,
    events: u64,
}

impl Keys {
    fn of(task: &Arc<Task>) -> Self {
        let engine = Engine::new(Arc::clone(task), Mode::Stream);
        Self { engine, values: BTreeMap::new(), events: 0 }
    }

    fn step(&mut self, now: i64, event: Option<(u64, &Value)>) {
        let deliver = &mut |output: Output| match output {
            Output::Keyed { name, json: Some(json), .. } => {
                self.values.insert(name.into(), serde_json::from_str(json).unwrap());
            }
            Output::Keyed { name, .. } => drop(self.values.remove(name)),
            other => panic!("{other:?}"),
        };
        let host = &mut Host { services: Services::none(), deliver };
        if let Some((user, event)) = event {
            self.events += 1;
            let (time_ms, json) = (event["ts"].as_i64().unwrap(), &event.to_string());
            let offset = self.events;
            let entry = Entry {
                partition: 0,
                offset,
                time_ms,
                received_ms: now,
                json,
                user,
                decoded: None,
            };
            self.engine.push(&topic("in"), entry, now, host).unwrap();
        }
        self.engine.refresh(now, host).unwrap();
    }

    fn restore_as(&mut self, task: &Arc<Task>, erased: roost_jsflow::Erased) {
        let bytes = self.engine.snapshot(Vec::new());
        self.engine = Engine::new(Arc::clone(task), Mode::Stream);
        self.engine.restore(&bytes, erased).unwrap();
    }
}

fn keyed(window: &str, values: &str) -> Arc<Task> {
    let group = format!("group by $.k into {{key: $.k, value: {{{values}}}}} -> tokey(\"v\")");
    first_task(&task(window, &group))
}

/// `held` are in the order of their times and arrival.
fn check(found: &Value, held: &[&Value], now: i64) {
    let field = |name| Vec::from_iter(held.iter().map(|it| it[name].as_i64().unwrap()));
    let (mut numbers, times, ids) = (field("n"), field("ts"), field("id"));
    let near = |name: &str, exact: f64, share: f64| {
        let own = found[name].as_f64().unwrap_or(f64::NAN);
        assert!((own - exact).abs() <= exact.abs() * share, "{name} is {own}, not {exact}");
    };
    let (count, sum) = (held.len() as f64, numbers.iter().sum::<i64>() as f64);
    near("count", count, 0.0);
    near("sum", sum, 0.0);
    near("since", ids[0] as f64, 0.0);
    let squares: f64 = numbers.iter().map(|n| (*n as f64 - sum / count).powi(2)).sum();
    match held.len() {
        1 => assert!(found["stddev"].is_null()),
        _ => near("stddev", (squares / (count - 1.0)).sqrt(), 1e-9),
    }
    let as_of = times[held.len() - 1].max(now - now % (HALF_LIFE / 32));
    let weight = |time: &i64| ((time - as_of) as f64 / HALF_LIFE as f64).exp2();
    let decayed = numbers.iter().zip(&times).map(|(n, time)| *n as f64 * weight(time)).sum();
    near(
        "decayed",
        if weight(&times[held.len() - 1]) > 0.5_f64.powi(30) { decayed } else { 0.0 },
        1e-9,
    );
    numbers.sort_unstable();
    near("median", numbers[(held.len() - 1) / 2] as f64, 0.008);
    if found.get("most").is_some() {
        let distinct = BTreeSet::from_iter(&numbers).len() as f64;
        near("most", numbers[held.len() - 1] as f64, 0.0);
        near("last", ids[held.len() - 1] as f64, 0.0);
        near("all", count, 0.0);
        near("exact", distinct, 0.0);
        near("about", distinct, 0.03 + 2.0 / distinct);
    }
}

#[test]
fn each_aggregate_matches_a_plain_count_through_late_events_and_restores() {
    type Leaves = fn(i64) -> i64;
    let windows: [(&str, Leaves); 3] = [
        ("20 s, every event", |time| time + 20_000),
        ("20 s, every event, precision 7 s", |time| time / 7000 * 7000 + 27_000),
        ("forever, every event", |_| i64::MAX),
    ];
    let cases = windows.into_iter().flat_map(|window| [(window, ""), (window, OTHERS)]);
    for (seed, ((window, leaves), others)) in (0..).zip(cases) {
        let (random, task) =
            (&mut Rng::with_seed(seed), keyed(window, &[INVERTIBLE, others].concat()));
        let (mut keys, mut events, mut now) = (Keys::of(&task), Vec::new(), 1_700_000_000_000);
        for id in 0..1500 {
            now +=
                if id < 1450 { random.i64(0..40) } else { 2500 + 300_000 * i64::from(id == 1498) };
            let late = if random.u8(..5) == 0 { random.i64(0..15_000) } else { 0 };
            let (k, n) = (u8::from(random.u8(..20) == 0), random.i64(1..3000));
            let event = (id < 1450 || id == 1499)
                .then(|| json!({"id": id, "ts": now - late, "k": k, "n": n}));
            keys.step(now, event.as_ref().map(|event| (0, event)));
            events.extend(event);
            if random.u8(..100) == 0 {
                keys.restore_as(&task, None);
            } else if random.u8(..25) == 0 || id >= 1450 {
                events.sort_by_key(|event| event["ts"].as_i64());
                for k in 0..2 {
                    let is_held =
                        |it: &&Value| it["k"] == k && now < leaves(it["ts"].as_i64().unwrap());
                    let held = Vec::from_iter(events.iter().filter(is_held));
                    let found = keys.values.get(&format!("v:{k}"));
                    assert_eq!(found.is_none(), held.is_empty(), "{window} at {id}");
                    found.inspect(|found| check(found, &held, now));
                }
            }
        }
    }
}

#[test]
fn an_exact_count_takes_a_few_bytes_an_event_and_a_tiled_one_no_more_with_more() {
    let bytes = |window, events: i64| {
        let mut keys = Keys::of(&keyed(window, "n: count($)"));
        for time in (0..events).map(|at| 1_700_000_000_000 + at * 86_400_000 / events) {
            keys.step(time, Some((7, &json!({"ts": time, "k": "ann"}))));
        }
        keys.engine.snapshot(Vec::new()).len()
    };
    assert!(bytes("30 days, every event", 2000) < 2000 * 9);
    for window in ["30 days, every event, precision 1 hour", "forever, every event"] {
        assert!(bytes(window, 2000) * 10 <= bytes(window, 200) * 12, "{window}");
    }
}

#[test]
fn an_erased_user_leaves_only_their_share_of_totals_that_several_have_made() {
    let values = "n: count($), who: collect($.user), users: count(distinct $.user), first: $.user";
    let cases = [
        ("1 day, every event", r#"{"n":1,"who":["bob"],"users":1,"first":"bob"}"#),
        ("forever, every event", r#"{"n":2,"who":["bob"],"users":1,"first":null}"#),
    ];
    let hash = |user: &str| roost_model::UserHash::of(user.as_bytes()).0;
    for (window, expected) in cases {
        let task = keyed(window, values);
        let mut keys = Keys::of(&task);
        for (user, k) in [("ann", "both"), ("bob", "both"), ("ann", "alone")] {
            keys.step(5, Some((hash(user), &json!({"ts": 5, "user": user, "k": k}))));
        }
        keys.restore_as(&task, Some(&|user| user == hash("ann")));
        keys.step(6, None);
        assert_eq!(json!(keys.values).to_string(), format!(r#"{{"v:both":{expected}}}"#));
        assert!(!keys.engine.snapshot(Vec::new()).windows(3).any(|it| it == b"ann"));
    }
}

#[test]
fn an_edit_keeps_the_state_unless_it_needs_what_was_not_kept() {
    let old = keyed("10 s, every event", "n: sum($.n)");
    let cases = "
        10 s, every event | twice: 2 * sum($.n) | {\"twice\":6}
        5 s, every event | n: sum($.n) | {\"n\":2}
        20 s, every event | n: sum($.n) |
        10 s, every event | n: sum($.m) |
        10 s, every event | n: max($.n) |
        10 s, every event, precision 1 s | n: sum($.n) |
    ";
    for [window, values, expected] in table(cases) {
        let (new, mut keys) = (keyed(window, values), Keys::of(&old));
        assert_eq!(new.keeps_state_of(&old), !expected.is_empty(), "{window} {values}");
        for (ts, n) in [(1000, 1), (7000, 2)] {
            keys.step(ts, Some((0, &json!({"ts": ts, "k": 1, "n": n}))));
        }
        if !expected.is_empty() {
            keys.restore_as(&new, None);
            keys.step(8000, None);
            assert_eq!(keys.values["v:1"].to_string(), expected);
        }
    }
}

#[test]
fn damaged_state_is_an_error_or_harmless() {
    let task = keyed("1 day, every event", &[INVERTIBLE, OTHERS].concat());
    let mut keys = Keys::of(&task);
    (1..12).for_each(|n| keys.step(n, Some((1, &json!({"id": n, "ts": n, "k": 1, "n": n})))));
    let bytes = keys.engine.snapshot(Vec::new());
    let restore = |bytes: &[u8]| Engine::new(Arc::clone(&task), Mode::Stream).restore(bytes, None);
    assert!((0..bytes.len()).all(|end| restore(&bytes[..end]).is_err()));
    assert!(restore(&[2]).unwrap_err().to_string().contains("newer Roost"));
}

#[test]
fn the_standard_deviation_loses_nothing_to_a_large_mean() {
    let cases = "
        1 n=1000000000.1; 2 n=1000000000.1; 3 n=1000000000.1 | 10: 0.0
        1 n=1e15; 2 n=1000000000000001; 3 n=1000000000000002 | 10: 1.0
        1 n=5; 2 | 10: null
    ";
    for [events, expected] in table(cases) {
        let outcome = run_task("10 ms", "group into {v: stddev($.n)} -> tostream", events);
        assert_eq!(outcome.firings().replace("{'v':", "").replace('}', ""), expected);
    }
}

#[test]
fn what_could_not_be_kept_or_run_on_flink_is_refused_by_name() {
    let cases = "
        forever | group into count($) | needs `every event`
        forever, every event | transform $.n -> top 1 | would keep every event
        1 day, every event, precision 1 hour | top 1 | needs aggregates to keep
        1 day, 1 hour, precision 1 hour | group into count($) | `precision` needs a range of time
        1 hour, every event, precision 1 day | group into count($) | longer than the range
        1 day | group into decayed_sum($.n, 1 day) | needs the events of an `every event` window
        1 day, every event | transform decayed_sum($.ns, 1 day) | needs the records of a group
        1 day | group into approx_quantile($.n, 90) | a constant from 0 to 1
        forever, every event | group into count($) | `range forever` in the window
        forever, every event, last 1 by $.k | filter true | `range forever` in the window
        1 day, every event, precision 1 hour | group into count($) | `precision` in the window
        1 day | group into stddev($.n) | `stddev` in the group
        1 day | transform approx_distinct($.ns) | `approx_distinct` in the transform
    ";
    for [window, operators, expected] in table(cases) {
        let message = match parse(&task(window, &format!("{operators} -> tostream"))) {
            Ok(set) => set.tasks()[0].check_for_flink().unwrap_err().to_string(),
            Err(mistake) => mistake.to_string(),
        };
        assert!(message.contains(expected), "{message}");
    }
}
