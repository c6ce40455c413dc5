//! Damaged programs either run or get a well-formed message. Nothing panics.

use fastrand::Rng;
use roost_jsflow::{Diagnostic, Engine, Expression};
use roost_model::Event;
use serde_json::json;

use crate::{parse, topic};

const EXPRESSION: &str = "if ( $ . n in [ 1 , 2.5 , 'x' ] and not isnull $ . a [ -1 ] ) { $ . * , k : $ . a [ * ] . b } == null else - $ . n % 2 < 1e3";
const TASK: &str = "register task T { window ( 'in' , range 3 s , 1 s ) -> filter $ . n != 0 -> transform { $ . * , m : $ . n * 2 } \
    -> group by u = $ . user , $ . a into { user : u , key : $ . n , value : [ sum ( $ [ * ] . n ) , min ( $ . m ) , $ . a [ 0 ] ] } \
    -> tofeature ( 'f' ) ; }";
const EXTRAS: [&str; 16] = [
    "\n",
    "\r",
    "\"",
    "'",
    "\\",
    "/*",
    "//",
    "é",
    "\u{1b}[31m",
    "\u{2028}",
    "\0",
    "\u{feff}",
    "tostream",
    "every event",
    "18446744073709551615",
    "1e999",
];

fn damage(text: &str, random: &mut Rng) -> String {
    let pool =
        Vec::from_iter(TASK.split(' ').chain(EXPRESSION.split(' ')).chain(EXTRAS).chain(EXTRAS));
    let mut words = Vec::from_iter(text.split(' '));
    for _ in 0..random.usize(1..4) {
        let (at, word) = (random.usize(..=words.len()), pool[random.usize(..pool.len())]);
        let end = (at + random.choice([0, 1, 1, 1, 2, 4, 200]).unwrap()).min(words.len());
        words.splice(at..end, random.bool().then_some(word));
    }
    words.join(" ")
}

fn check_message(text: &str, diagnostic: &Diagnostic) {
    let shown = diagnostic.to_string();
    assert!(text.get(diagnostic.span()).is_some(), "{text:?}");
    assert!(shown.contains("tasks.jsflow:") && shown.contains("Help: "), "{text:?}\n{shown}");
    assert!(!shown.contains('\u{1b}'), "{text:?}");
}

#[test]
fn damaged_text_never_panics() {
    let mut random = Rng::with_seed(7);
    let records = [
        json!({"user": 1, "n": 1, "a": [{"b": 1}]}),
        json!({"user": "1", "n": 1e308, "a": "x"}),
        json!({"n": i64::MIN}),
    ];
    let mut ran = 0;
    for _ in 0..8000 {
        let text = damage(EXPRESSION, &mut random);
        match Expression::parse("tasks.jsflow", &text) {
            Ok(expression) => drop((
                records.each_ref().map(|record| expression.holds(record)),
                expression.reads("a"),
            )),
            Err(diagnostic) => check_message(&text, &diagnostic),
        }
        let text = damage(TASK, &mut random);
        let Ok(tasks) = parse(&text).inspect_err(|diagnostic| check_message(&text, diagnostic))
        else {
            continue;
        };
        if let Err(diagnostic) = tasks.check_per_user() {
            check_message(&text, &diagnostic);
        }
        let (mut engine, mut outputs) = (Engine::new(tasks), Vec::new());
        for (record, now) in records.iter().zip([0, 1500, 2500]) {
            let event = Event::from_json(&record.to_string(), None, now).unwrap();
            engine.push(&topic("in"), now, &event, now as i64, &mut outputs);
        }
        engine.advance(i64::MAX, &mut outputs);
        assert_eq!((engine.features(), engine.next_due()), (Vec::new(), None), "{text}");
        ran += 1;
    }
    assert!(ran > 100, "only {ran} programs ran");
}
