use roost_jsflow::{Expression, Output, Reads};
use serde_json::json;

use crate::live::{Live, show};
use crate::table;

/// The value of `expression` for `record` as JSON, or the reason that it fails.
pub fn evaluate(expression: &str, record: &str) -> Result<String, String> {
    let operators = format!("transform $.record -> transform {expression} -> tostream");
    let event = format!(r#"{{"ts":0,"record":{record}}}"#);
    let [shown, _] =
        Live::new("1 s, every event", &operators).push_showing(0, &event, |output| match output {
            Output::Records { rows, .. } => rows[0].record().to_string(),
            other => show(other),
        });
    match shown.split_once(" at line 1: ") {
        Some((_, cause)) => Err(cause.into()),
        None => Ok(shown),
    }
}

#[test]
fn values() {
    let record = json!({"a": [1, 2], "o": {"x": 1}, "in": 2, "größe": 3, "f": 0.30000000000000004});
    let cases = r#"
        1 + 2 * 3 - 4 - 1 | 2
        [4 / 2, 1 / 2, -7 % 4, 2 * 1.5] | [2, 0.5, -3, 3.0]
        9007199254740992 + 1 | 9007199254740993
        -9223372036854775808 | -9223372036854775808
        9007199254740993 > 9007199254740992.0 | true
        [-1 > -1.5, 1 < 1.5, 0.0 == -0.0] | [true, true, true]
        18446744073709551615 > 1 | true
        [1 == 1.0, 1 == '1', {a: [1]} == {a: [1.0]}, null == null] | [true, false, true, null]
        [null and false, null and true, true and null, true and true] | [false, null, null, true]
        [null or true, null or false, false or false, not null] | [true, null, false, null]
        false and 1 / 0 > 0 | false
        true or false and false | true
        not 1 == 2 | true
        [1 in $.a, 3 not in $.a, 3 in [null], $.z in $.a] | [true, true, null, null]
        [$.a[0], $.a[-1], $.a[2], $.a[-3], $.a[$.o.x], $.a.x] | [1, 2, null, null, 2, null]
        [$.in, $.größe, $['o'].'x', {b: 5}.b] | [2, 3, 1, 5]
        [isnull $.z, isnull($.a), isnull($.z) and true] | [true, false, true]
        [if (null) 1 else 2, if (false) 1, if (true) -1 else 1 / 0] | [2, null, -1]
        {x: 0, $.o.*, $.z.*, $.z, 'a b': 1,} | {"x": 1, "z": null, "a b": 1}
        'it\'s "' + "\u00e9\n" /* note */ | "it's \"é\n"
        [$.z is null, $.a is null, $.a is not null and true] | [true, false, true]
        [[[1, 2], [3]][*][$.o.x], $.o[*], [[[1]], []][*][*][0]] | [[2, null], null, [[1], []]]
        [count($.a), sum([]), avg([1, null, 2]), max($.z), collect([null, 1])] | [2, null, 1.5, null, [1]]
        [first([null, 1, 2]), last([1, 2, null]), count(distinct [1, 1.0, '1'])] | [1, 2, 2]
        $.f == 0.1 + 0.2 | true
    "#;
    let line_ends = ["1 // a\r+ 2 // b\r\n+ 3 // c\n", "6"];
    let read = |json: &str| json.parse::<serde_json::Value>().unwrap();
    for [expression, value] in table(cases).chain([line_ends]) {
        let actual = evaluate(expression, &record.to_string());
        assert_eq!(actual.map(|it| read(&it)), Ok(read(value)), "{expression}");
    }
}

#[test]
fn faults() {
    let cases = [
        ("9223372036854775807 + 1", "overflow"),
        ("18446744073709551615 * 18446744073709551615", "overflow"),
        ("1e308 * 10", "overflow"),
        ("1 % 0", "division by zero"),
        ("1 < '2'", "cannot order a number and a string"),
        ("1 + 'a'", "arithmetic needs numbers, not a string"),
        ("1 and true", "a condition must be"),
        ("1 in 1", "needs an array"),
        ("[1][0.5]", "an index must be"),
        ("-(-9223372036854775808)", "overflow"),
        ("-9223372036854775808 / -1", "overflow"),
        ("sum([9223372036854775807, 1])", "overflow"),
        ("sum(1)", "outside a group, an aggregate needs an array"),
        ("{[1].*}", "needs an object"),
    ];
    for (expression, reason) in cases {
        assert!(evaluate(expression, "{}").unwrap_err().contains(reason), "{expression}");
    }
}

#[test]
fn a_condition_holds_only_when_true() {
    let record = serde_json::from_value(json!({"features": {"clicks": 2, "name": "x"}})).unwrap();
    let holds = |text: &str| {
        Expression::parse("when", text).unwrap().value(&record)
            == Ok(roost_jsflow::Value::Bool(true))
    };
    assert!(holds("$.features.clicks > 0"));
    for text in ["$.features.clicks", "$.features.none > 0", "not ($.features.name > 0)"] {
        assert!(!holds(text), "{text}");
    }
    assert!(holds(&format!("{}true", "1 == 2 or ".repeat(20_000))), "a long chain is not deep");
}

#[test]
fn reads_lists_what_can_be_touched() {
    let fields =
        |names: &[&str]| Reads::Fields(names.iter().map(|name| name.to_string()).collect());
    let cases = [
        ("$.imp.f.a > 0", Reads::Nothing),
        ("$.f.b[0] + $['f']['a'].x > $.f.b", fields(&["a", "b"])),
        ("$.imp[$.f.a]", fields(&["a"])),
        ("$.f.a[$.f.b]", fields(&["a", "b"])),
        ("$.f[$.imp.id]", Reads::Everything),
        ("isnull $.f", Reads::Everything),
        ("{$.*}.f.a", Reads::Everything),
        ("$[$.name].a", Reads::Everything),
    ];
    for (text, reads) in cases {
        assert_eq!(Expression::parse("when", text).unwrap().reads("f"), reads, "{text}");
    }
}
