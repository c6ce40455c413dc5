//! Texts and files that are valid, but may not mean what they are read as.

use crate::runs::{sandbox, start};
use crate::{table, task, tasks};

/// What a run over one file warns of, or its error.
fn said(operators: &str, name: &str, content: &str) -> String {
    let (text, sandbox) = (task("1 s", operators), sandbox());
    match start(&text, &[(name, content.as_bytes())], (None, 1 << 30), &sandbox) {
        Ok(run) => run.warnings().join("\n"),
        Err(error) => format!("error: {error}"),
    }
}

#[track_caller]
fn assert_starts(said: &str, expected: &str) {
    let fits = said.starts_with(expected) && said.is_empty() == expected.is_empty();
    assert!(fits, "{said:?} for {expected:?}");
}

#[test]
fn a_comparison_with_null_points_to_isnull() {
    for (condition, count) in [("$.n != null", 1), ("null == $.n", 1), ("$.n is null", 0)] {
        let set = tasks(&task("1 s", &format!("filter {condition} -> tostream")));
        let hints = set.warnings().iter().filter(|it| it.to_string().contains("`not isnull(x)`"));
        assert_eq!(hints.count(), count, "{condition}");
    }
}

#[test]
fn other_spellings_of_time_are_named() {
    let cases = "
        20231114 20231115 | error: in.csv, line 2: every `ts` looks like a date as YYYYMMDD
        45244.9 | in.csv, line 2: every `ts` looks like a spreadsheet's
        1100000000 | in.csv, line 2: every `ts` looks like epoch seconds
        20231114221320 | in.csv, line 2: every `ts` looks like a date and time
        1700000000000 1700000001 | error: in.csv, line 3: unlike others, this `ts` looks like epoch
        1700000000000 20231114221320 | in.csv, line 3: unlike others, this `ts` looks like a date
        0 1000 5000 60000 100000 3600000 86400000 |
        45000 49999 |
        86400000 |
        0 1000 4000000000000 |
        1700000000000 99999999999999 |
        1970-01-20T00:00:00Z |
    ";
    for [times, expected] in table(cases) {
        let file = format!("ts\n{}\n", times.replace(' ', "\n"));
        assert_starts(&said("tostream", "in.csv", &file), expected);
    }
}

#[test]
fn a_missing_time_names_the_field_that_may_hold_it() {
    for (event, end) in [
        (r#"{"date":1,"TS":1}"#, "if that is `TS`, rename it"),
        (r#"{"timestamp":1}"#, "if that is `timestamp`, rename it"),
        (r#"{"ts":null}"#, "gives its time"),
    ] {
        let error = said("tostream", "in.jsonl", event);
        assert!(error.ends_with(end), "{error}");
    }
}

#[test]
fn a_column_that_is_missing_or_turned_to_text_is_named() {
    let missing = "in.csv has no column `price`, so task T reads it as null; did you mean `Price`?";
    let turned = "in.csv, line 3: \"tbd\" makes the whole column `price` text";
    for (file, expected) in [
        ("ts,Price\n0,1", missing),
        ("ts,price\n0,1\n1,tbd\n2,3", turned),
        ("ts,price:text\n0,1\n1,tbd\n2,3", ""),
        ("ts,price\n0,low\n1,high\n2,3", ""),
        ("ts,price,other\n0,1,1\n1,2,tbd", ""),
    ] {
        assert_starts(&said("filter $.price > 0 -> tostream", "in.csv", file), expected);
    }
}
