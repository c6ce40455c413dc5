//! Damaged programs either run or get a well-formed message. Nothing panics.

use std::sync::Arc;

use fastrand::Rng;
use roost_jsflow::{Diagnostic, Expression, Task, Value, function_signatures};
use serde_json::json;

use crate::expressions::evaluate;
use crate::live::{Live, show};
use crate::{explain_as_batch, parse};

const EXPRESSION: &str = "if ( $ . n in [ 1 , 2.5 , 'x' ] and not isnull $ . a [ -1 ] ) { $ . * , k : $ . a [ * ] . b } == null \
    else - $ . n % 2 < 1e3 or matches ( concat ( $ . a , count ( distinct $ . a ) ) , 'x+' ) is not null";
/// Between them they use the whole grammar.
const TASKS: [&str; 5] = [
    "register task T { window ( 'in' , range 3 s , 1 s , lateness 2 s ) -> filter $ . n != 0 -> transform { $ . * , m : $ . n * 2 } \
    -> group by u = $ . user , $ . a into { user : u , key : $ . n , value : [ sum ( $ [ * ] . n ) , min ( $ . m ) , $ . a [ 0 ] ] } \
    -> tofeature ( 'f' ) ; }",
    "c = 2 ; fn f ( x , y ) = x * c + y ; g = fn ( r ) r . n ; t = window ( 'in' , range 2 events , 1 event ) hint ( rate : 5 ) ; \
    register task T { t -> join preserve $ , preserve p in read ( 'p.csv' , every 1 s ) where p . n == g ( $ ) and true into f ( $ . n , c ) \
    -> tostream ( 'out' ) ; t -> top 2 by [ $ . n asc , $ . a ] -> write ( 'o.csv' ) }",
    "register task T { s = window ( 'in' , session by $ . user , gap 2 s , delay 1 s ) ; join a in s , b in ( s -> top 1 ) \
    where a . n >= b . n into [ a , b ] -> expand -> sort by $ . n desc -> append ( 'o.jsonl' ) ; } ;",
    "register task 'T' { window ( 'in' , range 2 s , every event , last 2 by $ . user ) -> expand i = [ $ . n , 1 ] into { i , $ . user } \
    -> group into { value : [ collect ( $ . i ) , count ( * ) , last ( $ . user ) , avg ( $ . i ) ] } -> tokey ( 'k' ) }",
    "s = js \"\"\"all=>all\"\"\" ; register task T { read ( 'p.csv' , once ) -> udf ( s ) -> udf 'a=>a' -> tostream } \
    register task U { window ( 'in' , range 2 events , every event ) -> join t in window ( 'in' , range 1 s ) where t . user == $ . user into t -> tostream }",
];
const ODD_SIGNS: [&str; 12] =
    ["\n", "\r", "\"", "'", "\\", "/*", "//", "é", "\u{1b}[31m", "\u{2028}", "\0", "\u{feff}"];
const ODD_WORDS: [&str; 4] = ["tostream", "every event", "18446744073709551615", "1e999"];

pub fn damage(text: &str, pool: &[&str], random: &mut Rng) -> String {
    let mut words = Vec::from_iter(text.split(' '));
    for _ in 0..random.choice([1, 1, 2, 3]).unwrap() {
        let (at, word) = (random.usize(..=words.len()), pool[random.usize(..pool.len())]);
        let end = (at + random.choice([0, 1, 1, 1, 2, 4, 200]).unwrap()).min(words.len());
        words.splice(at..end, random.bool().then_some(word));
    }
    words.join(" ")
}

fn pool() -> Vec<&'static str> {
    let words = TASKS.into_iter().chain([EXPRESSION]).flat_map(|text| text.split(' '));
    words.chain([&ODD_SIGNS[..], &ODD_WORDS].concat().repeat(6)).collect()
}

fn records() -> [serde_json::Value; 3] {
    [
        json!({"user": 1, "n": 1, "a": [{"b": 1}]}),
        json!({"user": "1", "n": 1e308, "a": "x", "ts": 100}),
        json!({"n": i64::MIN}),
    ]
}

fn check_message(text: &str, diagnostic: &Diagnostic) {
    let shown = diagnostic.to_string();
    assert!(text.get(diagnostic.span()).is_some(), "{text:?}");
    assert!(shown.contains("tasks.jsflow:") && shown.contains("Help: "), "{text:?}\n{shown}");
    assert!(!shown.contains('\u{1b}'), "{text:?}");
}

/// Runs it to the end of time, by which a task whose windows all empty has nothing left to do.
fn run_out(task: &Arc<Task>, text: &str) {
    let mut live = Live::of(task);
    for (input, _) in task.stored_inputs() {
        let stored: Arc<[Value]> =
            serde_json::from_value::<Vec<_>>(records().into()).unwrap().into();
        live.engines.iter_mut().for_each(|engine| engine.set_stored(input, Arc::clone(&stored)));
    }
    for (record, now) in records().iter().zip([0, 1500, 2500]) {
        live.push_showing(now, &record.to_string(), show);
    }
    live.drive(show, |engine, _, host| engine.advance(i64::MAX, host));
    for engine in &live.engines {
        assert_eq!(engine.next_due(), None, "{text}");
        let shown = explain_as_batch(task, &engine.measures(), 2);
        assert!(!shown.contains("NaN") && !shown.contains('\u{1b}'), "{text}\n{shown}");
    }
}

#[test]
fn damaged_expressions_never_panic() {
    let (mut random, pool, mut ran) = (Rng::with_seed(7), pool(), 0);
    let records = records().map(|record| serde_json::from_value::<Value>(record).unwrap());
    for _ in 0..4000 {
        let text = damage(EXPRESSION, &pool, &mut random);
        match Expression::parse("tasks.jsflow", &text) {
            Ok(expression) => {
                drop((records.each_ref().map(|it| expression.value(it)), expression.reads("a")));
                ran += 1;
            }
            Err(diagnostic) => check_message(&text, &diagnostic),
        }
    }
    assert!(ran > 100, "only {ran} expressions ran");
}

#[test]
fn damaged_tasks_never_panic() {
    let (mut random, pool) = (Rng::with_seed(7), pool());
    for whole in TASKS {
        crate::tasks(whole);
        let mut ran = 0;
        for _ in 0..1500 {
            let text = damage(whole, &pool, &mut random);
            let Ok(tasks) = parse(&text).inspect_err(|it| check_message(&text, it)) else {
                continue;
            };
            // One without windows would fire for ever.
            for task in tasks.tasks().iter().filter(|task| !task.topics().is_empty()) {
                run_out(task, &text);
                ran += 1;
            }
        }
        assert!(ran > 30, "only {ran} programs ran: {whole}");
    }
}

#[test]
fn functions_take_any_arguments() {
    let values = [
        &["null", "true", "0", "-1", "2", "0.5", "-1e308"][..],
        &["18446744073709551615", "-9223372036854775808", "253402207200000", "-377705023201000"],
        &["''", "'é😀'", "'%255Y%:::z%Q%c'", "'%s%.f'", "'%G%V%u'"],
        &["'week'", "'-25:59'", "'Europe/Paris'", "[]", "[[1], null, 'a']", "{a: {}}"],
    ]
    .concat();
    let mut random = Rng::with_seed(7);
    for signature in function_signatures().filter(|it| !it.contains("pattern")) {
        let name = signature.split('(').next().unwrap();
        for _ in 0..if signature.contains(',') { 150 } else { 30 } {
            let arguments = signature.split(',').map(|_| *random.choice(&values).unwrap());
            let call = format!("{name}({})", Vec::from_iter(arguments).join(", "));
            if let Ok(json) = evaluate(&call, "{}") {
                assert!(serde_json::from_str::<Value>(&json).is_ok(), "{call} is {json}");
            }
        }
    }
}
