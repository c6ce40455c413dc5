use roost_jsflow::{Diagnostic, Expression, TaskSet};

use crate::{parse, task, tasks};

#[track_caller]
fn check(text: &str, diagnostic: Diagnostic, at: &str, message: &str) {
    assert!(
        diagnostic.message().contains(message) && text[diagnostic.span()] == *at,
        "{diagnostic}"
    );
}

#[test]
fn a_message_shows_file_line_caret_and_hint() {
    let text = "// é\r\nregister task T {\r\n  window(\"in\", range 1 hour)\r\n  -> filter price > 1\r\n  -> tostream;\r\n}";
    let expected = r#"unknown name `price`
   ,-[ tasks.jsflow:4:13 ]
   |
 4 |   -> filter price > 1
   |             ^^|^^
   |               `---- here
   |
   | Help: a field is written `$.price`, and a string `"price"`
---'"#;
    assert_eq!(parse(text).unwrap_err().to_string(), expected);
}

#[test]
fn mistakes_in_expressions() {
    let cases = [
        ("", "", "expected a value, found the end"),
        ("$.a >", ">", "expected a value, found the end"),
        ("$.a = 1", "=", "does not compare"),
        ("$.a && $.b", "&", "unexpected character"),
        ("1 < $.a < 3", "<", "do not chain"),
        ("$.a == \"x", "\"", "never ends"),
        ("1 /* x", "/*", "never ends"),
        (r#""\q""#, r#""\q""#, "invalid escape"),
        ("count($) > 1", "count($)", "aggregate is not allowed"),
        ("lower($.a)", "lower", "not supported"),
        ("$.a $.b", "$", "expected the end"),
        ("{1 + 2}", "1 + 2", "needs a name"),
        ("{$.a, a: 1}", "a: 1", "appears twice"),
        ("18446744073709551616", "18446744073709551616", "too large"),
    ];
    for (text, at, message) in cases {
        check(text, Expression::parse("when", text).unwrap_err(), at, message);
    }
}

#[test]
fn nesting_is_bounded() {
    for opening in ["(", "[", "{a:", "not ", "-", "isnull ", "$[", "sum(", "if (true) 1 else "] {
        let diagnostic = Expression::parse("when", &opening.repeat(2000)).unwrap_err();
        assert!(diagnostic.message().contains("nests deeper than 64"), "{opening}");
    }
    let deepest = format!("{}true{}", "(false or true and ".repeat(63), ")".repeat(63));
    assert!(Expression::parse("when", &deepest).unwrap().holds(&().into()));
}

#[test]
fn mistakes_in_tasks() {
    let cases = [
        ("1 fortnight", "tostream", "fortnight", "a unit of time"),
        ("0 seconds", "tostream", "0 seconds", "a duration is a whole number"),
        ("9999999999999999 days", "tostream", "9999999999999999 days", "a duration is"),
        ("100 events", "tostream", "events", "a window by count is not supported"),
        ("1 h, 1 ms", "tostream", "window(\"in\", range 1 h, 1 ms)", "firings"),
        ("1 s", "filter true", ";", "expected `->`"),
        ("1 s", "fliter true -> tostream", "fliter", "expected an operator"),
        ("1 s", "join t where t.k == $.k into $ -> tostream", "join", "`join` is not supported"),
        ("1 s", "tostream -> filter true", "->", "expected `}`"),
        ("1 s", "tofeature('a b')", "'a b'", "not a valid feature name"),
        ("1 s", "transform {$.user} -> tofeature('f')", "{$.user}", "needs a field `value`"),
        ("1 s", "group by k = 1, k = 2 into k -> tostream", "k", "two keys"),
        ("1 s", "group by k = $.k into j -> tostream", "j", "unknown name"),
        ("1 s", "group into sum(max($.n)) -> tostream", "max($.n)", "aggregate is not allowed"),
        ("1 s", "group into $[*].n -> tostream", "$[*].n", "not supported outside an aggregate"),
        ("1 s", "tostream('in')", "tostream('in')", "cycle"),
    ];
    for (window, operators, at, message) in cases {
        let text = task(window, operators);
        check(&text, parse(&text).unwrap_err(), at, message);
    }
    let named = "t = window('in', range 1 s);";
    check(named, parse(named).unwrap_err(), "t", "a named flow is not supported");
}

#[test]
fn conflicts_between_files() {
    let file = |name: &str, from: &str, sink: &str| {
        (
            format!("{name}.jsflow"),
            format!("register task {name} {{ window('{from}', range 1 s) -> {sink} }}"),
        )
    };
    let cases = [
        (vec![file("A", "x", "tostream"), file("A", "y", "tostream")], "two tasks are named `A`"),
        (
            vec![file("A", "x", "tofeature('f')"), file("B", "y", "tofeature('f')")],
            "the other is in A.jsflow",
        ),
        (
            vec![
                file("A", "C", "tostream"),
                file("B", "A", "tostream"),
                file("C", "B", "tostream"),
            ],
            "cycle",
        ),
        (vec![file(&"N".repeat(101), "x", "tostream")], "not a valid task name"),
    ];
    for (files, message) in cases {
        let shown = TaskSet::parse(&files).unwrap_err().to_string();
        assert!(shown.contains(message) && shown.contains(&files.last().unwrap().0), "{shown}");
    }
}

#[test]
fn a_serving_node_takes_only_tasks_that_keep_users_apart() {
    let accepts = |operators: &str| tasks(&task("1 s", operators)).check_per_user().is_ok();
    for operators in [
        "filter $.n > 0 -> tostream",
        "tofeature('f')",
        "transform {$.*, value: 1} -> tofeature('f')",
        "transform {e: $} -> transform {who: $.e.user} -> group by w = $.who into {user: w, value: 1} -> tofeature('f')",
        "group by $.k, $.user into {$.*} -> group by $.user into {$.user, value: count($)} -> tofeature('f')",
        "transform {$.extra.*, $.user} -> group by $.user into 1 -> tostream",
    ] {
        assert!(accepts(operators), "{operators}");
    }
    for operators in [
        "group into count($) -> tostream",
        "group by $.campaign into {$.user, value: 1} -> tofeature('f')",
        "group by $.user == 'a' into 1 -> tostream",
        "transform {$.*, user: $.friend} -> group by $.user into 1 -> tostream",
        "transform {$.user, $.extra.*} -> group by $.user into 1 -> tostream",
        "group by $.user, $.k into {user: $.k, value: 1} -> tofeature('f')",
        "group by $.user into {n: count($)} -> group by $.n into 1 -> tostream",
        "transform {user: if ($.x) $.user else 'all', value: 1} -> tofeature('f')",
    ] {
        assert!(!accepts(operators), "{operators}");
    }
}
