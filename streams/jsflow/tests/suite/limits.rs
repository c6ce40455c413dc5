//! Texts at and past the limits, on the stack that any thread gets.

use std::collections::BTreeSet;

use roost_jsflow::{Estimate, Expression, Measures, TaskSet, Value};
use roost_model::limits::MAX_TASK_TEXT_BYTES;
use serde_json::json;

use crate::live::{Live, show};
use crate::{parse, task};

/// Plans the text and gives its first task one event. Returns what came of that, or the mistake.
fn outcome(text: String) -> String {
    assert!(text.len() <= MAX_TASK_TEXT_BYTES, "{}", text.len());
    let work = move || {
        let tasks = match parse(&text) {
            Ok(tasks) => tasks,
            Err(diagnostic) => return diagnostic.message().to_owned(),
        };
        for task in tasks.tasks() {
            assert!(Estimate::of(task, &Measures::default(), 1).batch.seconds >= 0.0);
            assert_ne!(task.needs_one_node(), Some(""));
        }
        let event = json!({"n": 1, "a": vec![0; 2000], "t": "x".repeat(50_000)}).to_string();
        let mut live = Live::of(&tasks.tasks()[0]);
        let [pushed, _] = live.push_showing(0, &event, show);
        let [fired, _] = live.drive(show, |engine, _, host| engine.advance(5000, host));
        pushed + &fired
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap()
}

#[track_caller]
fn check(definitions: &str, operators: &str, expected: &str) {
    let actual =
        outcome(format!("{definitions}{}", task("1 s", &format!("{operators} -> tostream"))));
    assert!(actual.contains(expected), "{actual:.200} for {definitions:.80} {operators:.80}");
}

fn each(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn nest(opening: &str, inner: &str, closing: &str, levels: usize) -> String {
    format!("{}{inner}{}", opening.repeat(levels), closing.repeat(levels))
}

#[test]
fn nesting_is_bounded() {
    let openings =
        ["(", "[", "{a:", "not ", "-", "isnull ", "$[", "sum(", "abs(", "if (true) 1 else "];
    for opening in openings {
        let diagnostic = Expression::parse("when", &opening.repeat(2000)).unwrap_err();
        assert!(diagnostic.message().contains("nests deeper than 64"), "{opening}");
    }
    let deepest = nest("(false or true and ", "true", ")", 63);
    let deepest = Expression::parse("when", &deepest).unwrap();
    assert_eq!(deepest.value(&Value::Null), Ok(Value::Bool(true)));
    for opening in ["(", "join a in ("] {
        let flow = nest(opening, "read('a')", ")", 2000);
        check(&format!("t = {flow};"), "top 1", "nests deeper than 64");
    }
    check("", &format!("transform {}", nest("{a: ", "1", "}.a", 63)), "1 at 1000");
    check("", &format!("transform {}", nest("1 + 1 * [", "1", "][0]", 63)), "nests too deeply");
}

#[test]
fn the_deepest_expression_runs_in_the_longest_flow() {
    let deep = format!("fn f(x) = {};", nest("{a: ", "x", "}.a", 33));
    let last = "f(f(f($)))";
    for operator in ["top 1", "expand [$]", "group into $", "sort by 1"] {
        let middle = format!("{operator} -> ").repeat(195);
        let flow = format!("transform $.n -> transform {last} -> {middle}transform {last}");
        check(&deep, &flow, "1 at 1000");
    }
    let flows = each(98, |at| format!("t{} = join a in t0, b in t{at} where true into 1;", at + 1));
    let flows = format!("t0 = window('in', range 1 s); {deep}{flows}");
    check(&flows, "join t98 where true into 1 -> top 1", "over 200 operators");
    check(&flows, "join t98 where true into f(f(f(t98)))", "1 at 1000");
    check(&deep, "transform f(f(f(f($))))", "nests too deeply");
    check(&deep, "group by k = f(f($.n)) into sum(f(f(k)))", "nests too deeply");
    check("", &format!("{}top 1", "top 1 -> ".repeat(198)), "over 200 operators");
}

#[test]
fn definitions_cannot_multiply_without_bound() {
    let long = "x".repeat(20_000);
    let doublings = each(12, |at| format!("fn f{}(x) = [f{at}(x), f{at}(x)];", at + 1));
    let doubled = |first: &str| format!("fn f0(x) = {first};{doublings}");
    let joins = each(60, |at| format!("t{} = t{at} -> join t{at} where true into 1;", at + 1));
    let (keys, summed) = ("$,".repeat(1000), "k,".repeat(1000));
    let texts = [
        format!("x0 = 1;{}", each(60, |at| format!("x{} = [x{at}, x{at}];", at + 1))),
        format!("fn f(x) = x + x; y = {};", nest("f(", "1", ")", 60)),
        doubled(&format!("x{}", ".a".repeat(10_000))),
        doubled(&format!("x.{long}")),
        doubled(&format!("{{{long}: x}}")),
        doubled("matches(x, '.{200}')"),
        format!("t0 = read('a');{joins}"),
        format!("t0 = read('a');{}", each(2000, |at| format!("t{} = t{at};", at + 1))),
        format!("t = read('a') -> transform $.{long};{}", each(1000, |at| format!("t{at} = t;"))),
        format!("s = js '{long}'; t = read('a'){};", "-> udf s".repeat(2000)),
        format!("t = read('a') -> group by k = [{keys}] into sum([{summed}]);"),
    ];
    texts.iter().for_each(|text| check(text, "top 1", "this text is too large"));
    let nested =
        each(100, |at| format!("x{} = {};", at + 1, nest("[", &format!("x{at}"), "]", 60)));
    check(&format!("x0 = 1;{nested}"), "top 1", "nests too deeply");
}

#[test]
fn lists_are_bounded() {
    let list = |part: fn(usize) -> String| each(100, |at| part(at) + ", ") + &part(100);
    check(&format!("fn f({}) = 1;", list(|at| format!("p{at}"))), "top 1", "over 100 parameters");
    check("", &format!("sort by {}", list(|at| at.to_string())), "over 100 keys");
    check("", &format!("group by {} into 1", list(|at| at.to_string())), "over 100 keys");
    check("", &format!("group into [{}]", list(|at| format!("sum({at})"))), "over 100 aggregates");
    let join = format!("join t in read('a') where {}true into 1", "true and ".repeat(100));
    check("", &join, "over 100 conditions");
}

#[test]
fn tasks_and_streams_are_bounded_across_files() {
    let query: fn(usize) -> String = |_| "MASTER a SELECT x FROM a[1s];".into();
    let kinds = [
        (query, "there are over 1024 tasks"),
        (|at| format!("CREATE STREAM s{at} (x INT);"), "there are over 1024 declared streams"),
    ];
    for (statement, message) in kinds {
        let files = [("a.sql".into(), each(1024, statement)), ("b.sql".into(), statement(1024))];
        let diagnostic = TaskSet::parse(&files).unwrap_err();
        assert_eq!(diagnostic.message(), message);
        assert!(diagnostic.to_string().contains("b.sql:1:"), "{diagnostic}");
    }
}

#[test]
fn wide_texts_are_planned() {
    let long = "x".repeat(30_000);
    check(&format!("fn {long}a() = 1;"), &format!("transform {long}b()"), "unknown function");
    let fields = each(6000, |at| format!("$.f{at},"));
    check("", &format!("transform length([{fields}])"), "6000 at 1000");
    let spreads = format!("transform 1 -> transform {{{}}}", "null.*,".repeat(4000));
    check("", &format!("{spreads} -> transform ${}", ".a".repeat(15_000)), "null at 1000");
    let chain =
        each(500, |at| format!("register task t{}{{window('t{at}',range 1 s)->tostream}}", at + 1));
    let chain = chain.replace("window('t0',range 1 s)", "window('in',range 1 s)->transform 7");
    check(&chain, "top 1", "7 at 1000");
}

#[test]
fn one_record_takes_bounded_time_and_memory() {
    let exhausted = "goes through more than 64 MiB";
    let many = |part: &str| format!("[{}]", format!("{part},").repeat(2000));
    for part in ["split($.t, '')", "$.t + $.t", "$.a[*]"] {
        check("", &format!("filter isnull {}", many(part)), exhausted);
    }
    check("", &format!("filter isnull {}", many("matches($.t, '^y')")), "this text is too large");
    check("", &format!("filter {0} == {0}", many("$")), exhausted);
    check("", &format!("transform flatten({})", many("$.a")), exhausted);
    check("", "transform replace($.t, 'x', $.t)", "larger than 1048576 bytes");
    check("", "transform join($.a, $.t)", "larger than 1048576 bytes");
    check("", &format!("transform {}", nest("length($.a[*][", "0", "])", 20)), "2000 at 1000");
    let expands = "expand i = $.a into $ -> ".repeat(50);
    check("", &format!("transform {{$.a}} -> {expands}top 1"), "over 100000 rows");
}

/// What each engine makes of these records of one window, in any order.
#[track_caller]
fn assert_gives(operators: &str, records: &[serde_json::Value], expected: &[&str]) {
    let mut live = Live::new("1 s", operators);
    let mut shown =
        Vec::from_iter(records.iter().map(|it| live.push_showing(0, &it.to_string(), show)));
    shown.push(live.drive(show, |engine, _, host| engine.advance(5000, host)));
    for engine in 0..2 {
        let outputs =
            shown.iter().flat_map(|it| it[engine].split("; ")).filter(|it| !it.is_empty());
        assert_eq!(BTreeSet::from_iter(outputs), BTreeSet::from_iter(expected.iter().copied()));
    }
}

#[test]
fn a_record_past_a_limit_of_expand_gives_no_row() {
    assert_gives(
        "expand a = $.a into {$.b} -> expand $.b -> transform 1 / $ -> tostream",
        &[json!({"a": vec![0; 400], "b": Vec::from_iter(0..250)}), json!({"a": [0], "b": [1]})],
        &["1 at 1000", "expand at line 1: one record would become over 100000 rows"],
    );
}

#[test]
fn a_record_whose_rows_would_multiply_in_a_join_gives_none() {
    let many_keys_of_many_rows = Vec::from_iter((0..70 * 310).map(|at| at % 70));
    assert_gives(
        "expand $.a -> join b in (window('in', range 1 s) -> expand $.a) where b == $ into 1 \
         -> group into count($) -> tostream",
        &[json!({"a": many_keys_of_many_rows}), json!({"a": Vec::from_iter(0..5000)})],
        &[
            "5000 at 1000",
            "expand at line 1: the rows of one record would make over 100000 pairs in the join",
        ],
    );
}

#[test]
fn a_crowded_key_gives_no_pairs_until_its_rows_have_left() {
    let operators = "join b in window('in', range 2 s, 1 s) where b.user == $.user into {$.user}
        -> group by $.user into {$.user, pairs: count($)} -> tostream";
    let mut live = Live::new("2 s, 1 s", operators);
    let mut second = |start: i64, events: usize| {
        (0..events).for_each(|_| assert_eq!(live.push(start, json!({"user": "eve"})), ""));
        live.push(start, json!({"user": "ann"}));
        let fired = live.advance(start + 1000);
        let mut outputs = Vec::from_iter(fired.split("; ").map(str::to_owned));
        outputs.sort_unstable();
        outputs
    };
    let row = |user, pairs, end| format!(r#"{{"user":"{user}","pairs":{pairs}}} at {end}"#);
    let hot_key = "join at line 1: one user's records would make over 100000 pairs for one key";
    assert_eq!(second(0, 316), [row("ann", 1, 1000), row("eve", 316 * 316, 1000)]);
    assert_eq!(second(1000, 1), [hot_key.into(), row("ann", 4, 2000)]);
    assert_eq!(second(2000, 2), [row("ann", 4, 3000), row("eve", 9, 3000)]);
}
