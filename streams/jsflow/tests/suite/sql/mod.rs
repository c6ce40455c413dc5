//! Continuous SQL.

mod mistakes;
mod random;

use roost_jsflow::{TaskSet, Verdict};
use serde_json::json;

use crate::live::Live;
use crate::runs::{events, run, run_with};
use crate::{first_task, table, task, topic};

#[test]
fn a_window_holds_both_of_its_ends_and_a_combination_comes_once() {
    let query = "MASTER a SELECT a.n AS a, b.n AS b FROM a[10ms], b[10ms]";
    let cases = "
        20 n=1 | 9 n=1; 10 n=2; 20 n=3; 21 n=4 | 20: {'a':1,'b':2} {'a':1,'b':3}
        20 n=1; 25 n=2 | 19 n=1; 22 n=2 | 20: {'a':1,'b':1}; 25: {'a':1,'b':2} {'a':2,'b':1} {'a':2,'b':2}
        20 n=1; 20 n=2 | 20 n=1 | 20: {'a':1,'b':1} {'a':2,'b':1}
        20 n=1 | 21 n=1 |
    ";
    for [a, b, rows] in table(cases) {
        assert_eq!(run(query, &[("a", a), ("b", b)]).firings(), rows, "{a} with {b}");
    }
}

#[test]
fn a_master_runs_the_query_even_if_it_is_filtered_out_or_not_in_from() {
    let filtered = "MASTER a SELECT b.n FROM a[10ms], b[10ms] WHERE a.n > 1";
    assert_eq!(run(filtered, &[("a", "1 n=2; 5 n=0"), ("b", "3 n=7")]).firings(), "5: {'n':7}");
    let absent = "MASTER clock SELECT n FROM b[10ms]";
    let rows = run(absent, &[("clock", "10; 30"), ("b", "3 n=1; 12 n=2; 25 n=3")]).firings();
    assert_eq!(rows, "10: {'n':1}; 30: {'n':3}");
}

#[test]
fn each_expression_gives_its_value() {
    let cases = [
        ("n + 2 * -n % 4", "1"),
        ("n BETWEEN 3 AND 4 and n NOT BETWEEN 1 and 2", "true"),
        ("n IN (1, 3) AND n not in (2)", "true"),
        ("n IN (1, gone)", "null"),
        ("gone IS NULL AND n IS NOT NULL AND NOT n <> 3", "true"),
        ("s LIKE 'a._%' AND s NOT LIKE 'a_' AND '5%' LIKE '5\\%'", "true"),
        ("'axb' LIKE 'a.b'", "false"),
        ("'it''s ' || n || UPPER(s)", "\"it's 3A.B\""),
        ("s || gone", "null"),
        ("CASE WHEN n > 5 THEN 'high' WHEN n > 1 THEN 'mid' ELSE 'low' END", "\"mid\""),
        ("CASE n WHEN 1 THEN 'one' END", "null"),
        ("CAST('2.6' AS integer) + CAST(n AS double precision)", "6"),
        ("o.list[1] + t.o.\"order\" + `n`", "15"),
    ];
    let event = br#"{"ts":1,"n":3,"s":"a.b","o":{"list":[4,5],"order":7}}"#;
    for (expression, value) in cases {
        let printed = run_with(&format!("select {expression} v from t"), &[("t", event)], &[]);
        let row = printed.unwrap().printed.split_once("\"record\":").unwrap().1.to_owned();
        assert_eq!(row, format!("{{\"v\":{value}}}}}\n"), "{expression}");
    }
}

#[test]
fn columns_have_the_names_that_the_text_gives() {
    let cases = [
        ("* FROM a[1s], b[1s]", "{'a':{'ts':1,'n':1},'b':{'ts':1,'n':2,'k':3}}"),
        ("b.*, a.n AS own FROM a[1s] CROSS JOIN b[1s]", "{'ts':1,'n':2,'k':3,'own':1}"),
        ("a.n, y.n, y.k, a.n+1 FROM a[1s], b y [1s]", "{'a.n':1,'y.n':2,'k':3,'a.n+1':2}"),
    ];
    for (rest, row) in cases {
        let rows = run(&format!("SELECT {rest}"), &[("a", "1 n=1"), ("b", "1 n=2 k=3")]).firings();
        assert_eq!(rows, format!("1: {row}"));
    }
}

#[test]
fn a_left_join_keeps_rows_by_on_and_drops_them_by_where() {
    let (inputs, rooms) = (events("1 r=1; 2 r=2; 3 r=3"), b"id,floor\n1,0\n2,5\n");
    let cases = "
        JOIN rooms ON rooms.id = a.r | 1: {'floor':0}; 2: {'floor':5}
        LEFT JOIN rooms ON rooms.id = a.r AND rooms.floor > 0 | 1: {'floor':null}; 2: {'floor':5}; 3: {'floor':null}
        LEFT OUTER JOIN rooms ON rooms.id = a.r WHERE rooms.id IS NULL | 3: {'floor':null}
    ";
    for [join, rows] in table(cases) {
        let text = format!("CREATE TABLE rooms FROM 'r.csv'; SELECT rooms.floor FROM a[1s] {join}");
        let outcome = run_with(&text, &[("a", inputs.as_bytes())], &[("r.csv", rooms)]);
        assert_eq!(outcome.unwrap().firings(), rows);
    }
}

#[test]
fn a_row_that_does_not_fit_its_stream_is_set_aside() {
    let text = "CREATE STREAM out (n integer); INSERT INTO out SELECT n FROM a;
        CREATE QUERY next AS SELECT n * 10 AS m FROM out";
    let outcome = run(text, &[("a", "1 n=1; 2 n='x'")]);
    assert_eq!(outcome.firings(), "1: {'n':1} {'m':10}");
    let reason = r#"tostream at line 1: the stream out has the type integer for "n", not string"#;
    assert_eq!(outcome.set_aside, [reason]);
}

#[test]
fn a_product_that_grows_too_large_is_given_up_and_the_query_goes_on() {
    let burst = "1 n=0;".repeat(1001) + "5000 n=1";
    let outcome = run("SELECT x.n FROM a[1s] x, a[1s] y WHERE x.n + y.n < 9", &[("a", &burst)]);
    assert_eq!(outcome.firings(), "5000: {'n':1}");
    assert!(matches!(&outcome.set_aside[..], [it] if it.contains("over 1000000 combinations")));
}

#[test]
fn a_late_master_counts_as_it_arrives() {
    let mut live = Live::of(&first_task("SELECT n FROM \"in\"[10ms] DELAY 0ms"));
    live.push(1000, json!({"ts": 5, "n": 1}));
    assert!(live.advance(1001).contains(":1}"));
    assert!(live.push(2000, json!({"ts": 62_001, "n": 2})).contains("a minute ahead"));
}

#[test]
fn queries_are_named_after_their_file_and_never_send_where_they_read() {
    let text = "SELECT n FROM clicks; SELECT n FROM clicks; CREATE QUERY a-1.b AS SELECT n FROM page-views";
    let set = TaskSet::parse(&[("my dir/clicks.sql".into(), text.into())]).unwrap();
    let shown = set
        .tasks()
        .iter()
        .map(|it| format!("{} {} {}", it.name(), it.topics()[0], it.sent_topics().next().unwrap()));
    let expected =
        ["clicks clicks clicks.rows", "clicks_2 clicks clicks_2", "a-1.b page-views a-1.b"];
    assert_eq!(Vec::from_iter(shown), expected);
    assert!(!first_task(&format!("select = 1; {}", task("1 s", "tostream"))).is_query());
}

#[test]
fn a_query_and_a_task_with_one_filter_share_its_verdicts() {
    let prefilter = |text: &str| first_task(text).prefilter(&topic("in"));
    let query = prefilter("SELECT x.k FROM \"in\"[1s] x WHERE x.n > 50 AND k = 'a'");
    let same = prefilter(&task("5 s", "filter $.n > 50 and $.k == 'a' -> tostream"));
    let other = prefilter(&task("5 s", "filter $.n > 51 and $.k == 'a' -> tostream"));
    assert!(query.filter_key == same.filter_key && query.filter_key != other.filter_key);
    let verdicts =
        [r#"{"n":51,"k":"a"}"#, r#"{"n":5}"#, r#"{"n":"x"}"#].map(|it| query.evaluate(it));
    assert_eq!(verdicts, [Verdict::Passes, Verdict::Dropped, Verdict::Fails]);
    assert_eq!(query.project(r#"{"n":51,"k":"a","long":"text"}"#), r#"{"k":"a","n":51}"#);
    assert!(!prefilter(&task("5 events", "filter $.n > 50 -> tostream")).filters());
}
