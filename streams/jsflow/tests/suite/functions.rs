//! The built-in functions with nulls, wrong types, Unicode and overflow.

use roost_jsflow::function_signatures;

use crate::expressions::evaluate;

/// A line is an expression and its value, or `!` and the start of the reason that it fails.
#[track_caller]
fn check(table: &str) {
    for line in table.trim().lines() {
        let (expression, expected) = line.split_once(" => ").unwrap();
        let actual = evaluate(expression.trim(), "{}").unwrap_or_else(|cause| format!("! {cause}"));
        let is_right =
            actual == expected || expected.starts_with('!') && actual.starts_with(expected);
        assert!(is_right, "{line}, but it is {actual}");
    }
}

/// Each function's name, and arguments that suit it.
fn calls() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    function_signatures().map(|signature| {
        let (name, parameters) = signature.trim_end_matches(')').split_once('(').unwrap();
        let arguments =
            parameters.split(", ").map(|parameter| match parameter.trim_end_matches('?') {
                "text" | "value" | "..." => "'2026-01-31'",
                "array" => "[1]",
                "object" => "{}",
                "format" => "'%F'",
                "unit" => "'day'",
                "zone" => "'UTC'",
                "part" | "whole" | "old" | "new" | "separator" | "pattern" => "'1'",
                _ => "1",
            });
        (name, arguments.map(|it| if name == "number" { "'1'" } else { it }).collect())
    })
}

#[test]
fn null_gives_null_and_a_wrong_type_names_the_function() {
    let takes_null = ["coalesce", "concat", "least", "greatest", "typeof"];
    for (name, arguments) in calls() {
        let with = |at: usize, other| {
            let mut arguments = arguments.clone();
            arguments[at] = other;
            evaluate(&format!("{name}({})", arguments.join(", ")), "{}")
        };
        assert!(with(0, arguments[0]).is_ok_and(|value| value != "null"), "{name}");
        let has_pattern = ["matches", "extract"].contains(&name);
        for at in 0..if has_pattern { 1 } else { arguments.len() } {
            assert_eq!(with(at, "null").unwrap() == "null", !takes_null.contains(&name), "{name}");
            if !takes_null.contains(&name) && !["string", "number"].contains(&name) {
                assert!(with(at, "true").unwrap_err().starts_with(&format!("`{name}` needs")));
            }
        }
    }
}

#[test]
fn strings() {
    check(
        r#"
        [lower("ÉΣ"), upper("straße"), trim("\u00a0 a b\n")] => ["éς","STRASSE","a b"]
        [length(""), length("é😀"), length({a: 1}), length([null])] => [0,2,1,1]
        [substring("é😀z", 1), substring("é😀z", -2, -1), substring("abc", 2, 1)] => ["😀z","😀",""]
        substring("abc", -9223372036854775808, 18446744073709551615) => "abc"
        substring("abc", 1.0) => "bc"
        substring("abc", 0.5) => ! `substring` needs an integer
        [starts_with("a", ""), ends_with("é", "é"), contains("", "a")] => [true,true,false]
        [index_of("é😀z", "z"), index_of("a", "b"), index_of("a", "")] => [2,null,0]
        [replace("aaa", "aa", "b"), replace("ab", "", "x"), replace("a.b", ".", "$0")] => ["ba","ab","a$0b"]
        [split("é😀", ""), split("", ","), split(",a,", ","), split("", "")] => [["é","😀"],[""],["","a",""],[]]
        [join([], "-"), join([null, [1], 1.5, true], "é")] => ["","[1]é1.5étrue"]
        [concat(null), concat({a: "x"}, 1), string("a"), string([1, "a"])] => ["","{\"a\":\"x\"}1","a","[1,\"a\"]"]
        [matches("é", "^.$"), matches("é", "\\w"), matches("A", "(?i)a")] => [true,false,true]
        [extract("ab12", "\\d+"), extract("ab", "\\d"), extract("b", "(a)?b")] => ["12",null,null]
        matches("a", "^.{1,255}$") => true
        "#,
    );
}

#[test]
fn numbers() {
    check(
        r#"
        [number("-1.5e1"), number("+7"), number(true), number(2.0)] => [-15.0,7,1,2.0]
        number("18446744073709551615") => 18446744073709551615
        number("18446744073709551616") => ! overflow
        number("") => ! `number` cannot read
        number("NaN") => ! `number` cannot read
        number("1,5") => ! `number` cannot read
        number([]) => ! `number` needs a number, not an array
        [abs(-1.5), abs(0), floor(-0.5), ceil(-0.5), floor(9007199254740993)] => [1.5,0,-1,0,9007199254740993]
        abs(-9223372036854775808) => ! overflow
        floor(1e19) => ! overflow
        [round(-2.5), round(0.49), round(7, 2), round(1.25, 1), round(1.5, 0), round(1e300, 15)] => [-3,0,7,1.3,2,1e+300]
        round(1.5, -1) => ! `round` keeps 0 to 15 digits
        [pow(-2, 63), pow(2, -1), pow(0, 0), pow(4, 0.5)] => [-9223372036854775808,0.5,1,2.0]
        [pow(-1, 9223372036854775807), pow(-1, 9223372036854775806)] => [-1,1]
        pow(2, 63) => ! overflow
        pow(-8, 0.5) => ! `pow` has no value
        exp(1000) => ! overflow
        sqrt(-1) => ! `sqrt` has no value
        ln(0) => ! `ln` has no value
        log10(-1) => ! `log10` has no value
        [least(null), least("b", "a"), greatest(9007199254740992.0, 9007199254740993)] => [null,"a",9007199254740993]
        least(1, "a") => ! cannot order
        "#,
    );
}

#[test]
fn collections() {
    check(
        r#"
        [contains([{a: 1}], {a: 1.0}), contains([null], 1), index_of([0, "1", 1], 1)] => [true,false,2]
        [slice([1, 2, 3], 1, -1), slice([1], 5), slice([], -1), reverse([])] => [[2],[],[],[]]
        sort([{}, [], "é", "z", null, 1.5, -1, true]) => [true,-1,1.5,"z","é",[],{},null]
        distinct([null, "1", 1, null, [1], [1.0]]) => [null,"1",1,[1]]
        flatten([[], [[1]], null]) => [[1],null]
        [keys({b: 1, a: 2}), values({b: 1, a: null}), keys({})] => [["b","a"],[1,null],[]]
        [coalesce(null), coalesce(null, false, 1)] => [null,false]
        [typeof(null), typeof(true), typeof(1.5), typeof(""), typeof({})] => ["null","boolean","number","string","object"]
        "#,
    );
}

#[test]
fn times() {
    check(
        r#"
        [time("1970-01-01T01:00:00.5+01:00"), time("-5"), time(7)] => [500,-5,7]
        time("2026-01-31") => ! `time` needs epoch milliseconds or an RFC 3339
        year(9223372036854775807) => ! `year` needs epoch milliseconds
        hour(0, "Mars/Base") => ! `hour` needs a time zone
        [year(-1), month(-1), day(-1), hour(-1), minute(-1), second(-1), weekday(-1)] => [1969,12,31,23,59,59,3]
        [format_time(-1), format_time(0, "%H:%M é", "Asia/Kathmandu")] => ["1969-12-31T23:59:59.999Z","05:30 é"]
        format_time(0, "%") => ! `format_time` needs a format
        [parse_time("1970-01-01 02:00", "%F %R", "+02:00"), parse_time("7", "%s")] => [0,7000]
        parse_time("1970-01-01 01:00 +0100", "%F %R %z", "Asia/Tokyo") => 0
        parse_time("30/02/2026", "%d/%m/%Y") => ! `parse_time` cannot read
        [truncate_time(-1, "second"), truncate_time(61001, "minute"), truncate_time(0, "hour", "+05:30")] => [-1000,60000,-1800000]
        [truncate_time(0, "week"), truncate_time(-1, "month"), truncate_time(-1, "year")] => [-259200000,-2678400000,-31536000000]
        format_time(truncate_time("2026-03-29T12:00:00Z", "day", "Europe/Paris")) => "2026-03-28T23:00:00Z"
        format_time(truncate_time("2026-10-25T01:30:00Z", "hour", "Europe/Paris")) => "2026-10-25T01:00:00Z"
        truncate_time(0, "fortnight") => ! `truncate_time` cuts to
        truncate_time(-377705023201000, "year") => ! `truncate_time` leaves the range
        "#,
    );
}
