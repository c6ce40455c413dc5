//! Each mistake in SQL: what the message says, and where it points.

use fastrand::Rng;
use roost_jsflow::{Diagnostic, TaskSet};
use serde_json::json;

use crate::fuzz::damage;
use crate::live::Live;
use crate::messages::check;

fn parse(text: &str) -> Result<TaskSet, Diagnostic> {
    TaskSet::parse(&[("q.sql".into(), text.into())])
}

#[test]
fn mistakes_name_their_cause() {
    let table = r#"
        «SELCT» n FROM a => expected `SELECT`
        SELECT n, «FROM» a => expected a value => double quotes
        SELECT «n» FROM a[1s], b[1s] => whose column => a.n
        SELECT «sensor1».n FROM Sensor1[1s], b[1s] => no source is named => did you mean `Sensor1`
        MASTER a SELECT a.n FROM a, «b» => no window => b[1s] => CREATE TABLE
        SELECT a.n FROM a[1s], «a»[2s] => two sources => AS other
        SELECT n FROM a[1«]» => a unit of time
        SELECT n FROM a[«ROWS» 5] => a duration => [1s]
        SELECT «count»(*) FROM a => no aggregates => JsFlow
        SELECT n FROM a «GROUP» BY n => no `GROUP`
        SELECT «DISTINCT» n FROM a => no `DISTINCT`
        SELECT «uper»(n) FROM a => unknown function => `upper`
        SELECT n AS x, m AS «x» FROM a => two columns
        SELECT n FROM a WHERE n = «'»x => never closed
        SELECT n FROM a WHERE n IN («SELECT» 1) => a value
        SELECT n FROM a WHERE 1 < n «<» 3 => do not chain
        SELECT n FROM a «SELECT» n FROM b => expected `;`
        SELECT a.n FROM a[1s] LEFT JOIN «b»[1s] ON a.n = b.n => only a table
        SELECT a.n FROM a[1s] «RIGHT» JOIN b[1s] ON true => not supported
        SELECT a.n FROM a[1s] JOIN b[1s] ON «c.n = 1», c[1s] => joined later
        «SELECT» t.n FROM 'f.csv' t => reads no stream
        MASTER «t» SELECT t.n FROM a[1s], 'f.csv' t => delivers nothing
        SELECT t.n FROM a[1s], «'f.csv'»[1s] t => has no window
        INSERT INTO «a» SELECT n FROM a => cycle => INSERT INTO other
        CREATE STREAM s (n «strng») => a type => `string`
        CREATE STREAM s (n int, «n» int) => two columns
        CREATE STREAM s (n int); CREATE STREAM «s» (n text) => other columns => s (n integer)
        CREATE STREAM s (name text); INSERT INTO s SELECT «nam» FROM a => no column `nam` => `name`
        CREATE STREAM s (n int NOT NULL, m int); INSERT INTO s «SELECT» m FROM a => needs a column `n`
        CREATE STREAM «"a b"» (n int) => not a valid stream name"#;
    check(table, str::to_owned, |text| parse(text).err());
}

#[test]
fn what_is_hardly_meant_gets_a_warning() {
    let cases = [
        (r#"SELECT n FROM a WHERE s = "hot""#, "the name of a column"),
        ("SELECT n FROM a WHERE s = NULL", "never true"),
        ("SELECT sensor.n FROM Sensor", "read as a column"),
        ("MASTER Sensr SELECT n FROM Sensor[1s]", "not in `FROM`"),
        ("CREATE STREAM s (n varchar(20))", "not enforced"),
    ];
    for (text, message) in cases {
        let set = parse(text).unwrap();
        assert!(matches!(set.warnings(), [it] if it.message().contains(message)), "{text}");
    }
}

#[test]
fn a_damaged_query_runs_or_gets_a_message_within_its_text() {
    const WHOLE: &str = "CREATE STREAM s ( v json NOT NULL , n int ) ; CREATE TABLE t FROM 'f.csv' EVERY 1 s ; \
        CREATE QUERY q AS INSERT INTO s MASTER \"in\" SELECT CASE x . n WHEN 1 THEN - y . a [ 0 ] ELSE CAST ( x . n AS text ) || 'é' END AS v , \
        y . * FROM \"in\" [ 1 s ] AS x JOIN \"in\" [ now ] y ON x . n = y . n LEFT JOIN t ON t . n <> y . n \
        WHERE NOT x . n BETWEEN 5 AND 9 AND ( y . s LIKE 'a%' OR y . n IN ( 1 , 2 ) ) AND abs ( x . n ) IS NOT NULL DELAY 0 ms";
    let pool = Vec::from_iter(WHOLE.split(' ').chain(["'", "\"", "--", "/*", "\n", "é", "\"\""]));
    let (mut random, mut ran) = (Rng::with_seed(9), 0);
    for _ in 0..4000 {
        let text = damage(WHOLE, &pool, &mut random);
        match parse(&text) {
            Err(mistake) => assert!(text.get(mistake.span()).is_some(), "{text}"),
            Ok(set) => set.tasks().iter().for_each(|task| {
                let mut live = Live::of(task);
                live.push(5, json!({"ts": 5, "n": 1, "a": [2]}));
                live.advance(9000);
                ran += 1;
            }),
        }
    }
    assert!(ran > 100, "{ran}");
}
