//! What functions get, what they may do, and what becomes of their results.

use crate::{assert_only_fail, evaluate, numbers, patient, sandbox};

const WRONG_LENGTH: &str =
    "the function must return one result for each record, and null to drop one";

#[test]
fn any_function_expression_is_a_source() {
    let sandbox = sandbox(patient());
    for source in [
        "records => records.map(r => ({...r, score: r.n * 2}))",
        "// Doubles.\nrecords => records.map(({n}) => ({n, score: n * 2})); // The end",
        "function (records) { for (r of records) r.score = r.n * 2; return records }",
        "function score(all) { return all.map(r => ({n: r.n, score: 4})) };\n/* The end */\n",
        "all => all.map(scored)\nfunction scored(r) { return {n: r.n, score: 4} }",
        "(() => { const by = 2; return all => all.map(r => ({...r, score: r.n * by})) })()",
    ] {
        assert!(sandbox.check(source).unwrap().is_ok(), "{source}");
        let answers = sandbox.call(source, &[r#"{"n": 2}"#.into()]).unwrap();
        assert_eq!(answers, [Ok(r#"{"n":2,"score":4}"#.into())], "{source}");
    }
    assert!(sandbox.check("() => { throw 1 }").unwrap().is_ok(), "check calls nothing");
}

#[test]
fn a_bad_source_is_explained() {
    let sandbox = sandbox(patient());
    for (source, expected) in [
        ("records => {\n  let a = 1;\n  return a +* 2;\n}", "line 3: SyntaxError"),
        ("\nmissing", "line 2: ReferenceError: missing is not defined"),
        ("42", "expected a function"),
        (
            "function id(r) { return r }\nfunction main(all) { return all.map(id) }",
            "helpers inside",
        ),
        ("// Two.\nfunction id(r) { return r }; all => all.map(id)", "helpers inside"),
        ("function id(r) { return r }\nconst main = all => all.map(id)", "helpers inside"),
        ("", "SyntaxError"),
        ("import fs from 'fs'", "SyntaxError"),
        (&" ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        let error = sandbox.check(source).unwrap().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_only_fail(&sandbox, source, 3, &[0, 1, 2], "the source does not give a function");
    }
}

#[test]
fn values_cross_as_json() {
    let sandbox = sandbox(patient());
    let large = "[9007199254740993,-9223372036854775808,123456789012345678901234567890]";
    let types = "r.map(value => typeof value).join()";
    for (expression, record, expected) in [
        ("null", "1", "null"),
        ("undefined", "1", "null"),
        ("[NaN, -Infinity, undefined]", "1", "[null,null,null]"),
        ("r", r#""é\u0000\n😀\ud83d\ude00""#, r#""é\u0000\n😀😀""#),
        ("r", r#"{"__proto__":{"a":1}}"#, r#"{"__proto__":{"a":1}}"#),
        ("({[r[0]]: r[1]})", r#""😀""#, r#"{"\ufffd":"\ufffd"}"#),
        (r"'\\ud800 \\\ud800'", "1", r#""\\ud800 \\\ufffd""#),
        ("r", large, large),
        ("r + 2n", "9007199254740993", "9007199254740995"),
        (
            "({id: r.a.id - 1n})",
            r#"{"a":{"id":18446744073709551615}}"#,
            r#"{"id":18446744073709551614}"#,
        ),
        (types, "[9007199254740991, 9007199254740992]", r#""number,bigint""#),
        (types, r#"["9007199254740993", 9007199254740993.5, 1e30]"#, r#""string,number,number""#),
        ("new Date(r)", "86400000", r#""1970-01-02T00:00:00.000Z""#),
        ("new Date(r).getHours()", r#""2020-06-01T12:00:00+02:00""#, "10"),
        ("Date.parse(r)", r#""1970-01-01T00:00:01""#, "1000"),
        ("new (class extends Date {})(0) instanceof Date", "1", "true"),
    ] {
        assert_eq!(evaluate(&sandbox, expression, record).as_deref(), Ok(expected), "{expression}");
    }
}

#[test]
fn there_is_no_clock_randomness_or_outside() {
    let sandbox = sandbox(patient());
    for (expression, expected) in [
        ("Date.now()", "no clock"),
        ("Date()", "no clock"),
        ("new Date()", "no clock"),
        ("new (new Date(0).constructor)()", "no clock"),
        ("new (class extends Date {})()", "no clock"),
        ("performance.now()", "no clock"),
        ("setTimeout(() => {}, 1)", "no clock"),
        ("Math.random()", "no randomness"),
        ("require('fs')", "no files or network"),
        ("fetch()", "no files or network"),
        ("import('fs')", "cannot use promises, async or import"),
        ("(import('fs'), r)", "cannot use promises, async or import"),
        ("(async () => r)()", "cannot use promises, async or import"),
    ] {
        let failure = evaluate(&sandbox, expression, "1").unwrap_err().to_string();
        assert!(failure.contains(expected), "{expression}: {failure}");
    }
    let own_names = "function (all) { var performance = 1; return all.map(() => performance) }";
    assert_eq!(sandbox.call(own_names, &numbers(1)).unwrap(), [Ok("1".into())]);
}

#[test]
fn only_the_records_at_fault_fail() {
    let sandbox = sandbox(patient());
    let bad = [0, 7, 999, 1000, 1199];
    let unwritable = "the result cannot be written as JSON";
    for (body, cause) in [
        ("all.map(r => bad(r) ? r.a.b : r)", "the function threw"),
        ("all.filter(r => !bad(r))", WRONG_LENGTH),
        ("all.flatMap(r => bad(r) ? [r, r] : r)", WRONG_LENGTH),
        ("all.some(bad) ? {length: all.length} : all", WRONG_LENGTH),
        ("all.some(bad) ? new Array(2 ** 32 - 1) : all", WRONG_LENGTH),
        ("all.map(r => bad(r) ? () => r : r)", unwritable),
        ("all.map(r => bad(r) ? (r = {}, r.self = r) : r)", unwritable),
        ("all.map(r => bad(r) ? 'x'.repeat(1 << 20) : r)", "the result is larger than 1 MiB"),
    ] {
        let source = format!("all => {{ const bad = r => {bad:?}.includes(r); return {body} }}");
        assert_only_fail(&sandbox, &source, 1200, &bad, cause);
    }
}

#[test]
fn a_bad_record_fails_alone() {
    let huge = format!("\"{}\"", "x".repeat(4 << 20));
    let records = ["1", "{", "2,3", "4\0", &huge, "5"].map(String::from);
    let answers = sandbox(patient()).call("all => all", &records).unwrap();
    let answers: Vec<_> = answers.iter().map(|one| one.as_deref().map_err(|f| f.cause)).collect();
    let unreadable = Err("the record cannot be read as JSON");
    let too_large = Err("the record is larger than 4 MiB");
    assert_eq!(answers, [Ok("1"), unreadable, unreadable, unreadable, too_large, Ok("5")]);
}

#[test]
fn a_large_integer_under_a_repeated_key_is_refused_rather_than_rounded() {
    let failure = evaluate(&sandbox(patient()), "r", r#"{"a":1,"a":9007199254740993}"#);
    assert_eq!(failure.unwrap_err().detail, r#"Error: "a" is under a repeated key"#);
}

#[test]
fn what_was_thrown_is_in_the_detail_only() {
    let sandbox = sandbox(patient());
    for (thrown, detail) in [
        ("new TypeError(r)", "line 2: TypeError: private"),
        ("r", "private"),
        ("({code: r})", r#"{"code":"private"}"#),
        ("undefined", "undefined"),
        (r"'\ud800'", "�"),
        ("'€'.repeat(1e6)", &"€".repeat(166)),
        ("{toJSON() { throw 1 }}", ""),
    ] {
        let failure = evaluate(&sandbox, &format!("{{\nthrow {thrown} }}"), r#""private""#);
        let failure = failure.unwrap_err();
        assert_eq!((failure.cause, failure.detail.as_str()), ("the function threw", detail));
    }
}

#[test]
fn batches_are_bounded_by_count_and_bytes() {
    let sandbox = sandbox(patient());
    let sizes = |records: &[String]| -> Vec<String> {
        let answers = sandbox.call("all => all.map(() => all.length)", records).unwrap();
        answers.into_iter().map(Result::unwrap).collect()
    };
    assert!(sizes(&[]).is_empty());
    assert_eq!(sizes(&numbers(2500)), [vec!["1000"; 2000], vec!["500"; 500]].concat());
    let wide = format!("\"{}\"", "x".repeat(100_000));
    assert_eq!(sizes(&vec![wide; 5]), ["2", "2", "2", "2", "1"]);
}

#[test]
fn results_too_large_for_one_reply_all_arrive() {
    let source = "all => all.map(r => String(r % 10).repeat(1e6))";
    let answers = sandbox(patient()).call(source, &numbers(12)).unwrap();
    let expected = (0..12).map(|n| Ok(format!("\"{}\"", (n % 10).to_string().repeat(1_000_000))));
    assert!(answers.into_iter().eq(expected));
}

#[test]
fn nothing_survives_a_batch() {
    let source = "all => {
        const seen = [globalThis.mark, [].mark];
        globalThis.mark = Array.prototype.mark = 1;
        return all.map(() => seen);
    }";
    let answers = sandbox(patient()).call(source, &numbers(2001)).unwrap();
    assert_eq!(answers, vec![Ok("[null,null]".to_owned()); 2001]);
}
