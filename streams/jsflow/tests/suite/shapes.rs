//! Warnings of fields that no record has.

use roost_jsflow::{FileInput, TaskSet, input_warnings};
use roost_records::Records;

use crate::runs::{sandbox, start};
use crate::{table, task, tasks, topic};

const EVENT: &str =
    r#"{"ts":1,"user":"a","price":2,"geo":{"city":"x"},"items":[{"sku":"s"}],"no":[]}"#;

fn warnings(tasks: &TaskSet, name: &str, content: &str) -> Vec<String> {
    let records = Records::parse(name, content.into(), 1 << 30).unwrap();
    input_warnings(tasks, &[FileInput { topic: topic("in"), name: name.into(), records }])
}

#[test]
fn a_field_is_followed_through_every_operator() {
    let cases = "
        group by $.user into {$.user, value: sum($.prise)} | prise | price
        group into sum($[*].prise) | prise | price
        group by $.usr into count($) | usr | user
        filter $.geo.cty == 'x' | geo.cty | city
        filter $.price.amount > 0 | price.amount |
        sort by $.Price | Price | price
        transform {place: $.geo} -> filter $.place.cty == 'x' | geo.cty | city
        transform {$.*, n: 1} -> top 3 -> filter $.prise > $.n | prise | price
        transform {total: $.price} -> filter $.totl > 0 | totl | total
        transform {total: $.price} -> filter $.price > 0 | price |
        transform $.items[*].skew | items[*].skew |
        transform $.items[0].sk | items[*].sk | sku
        expand $.items -> filter $.sk == 's' | items[*].sk | sku
        expand i = $.items into {$.user, s: i.sk} | items[*].sk | sku
        group by g = $.geo into {g} -> transform $.g.cty | geo.cty | city
        group into {all: collect($.geo)} -> transform $.all[*].cty | geo.cty | city
        group into {one: last($)} -> transform $.one.prise | prise | price
        transform if ($.price > 1) {a: 1} else {b: 2} -> transform [$.a, $.b, $.elsewhere] | elsewhere |
    ";
    for [operators, field, meant] in table(cases) {
        let set = tasks(&task("1 s", &format!("{operators} -> tostream")));
        let hint =
            if meant.is_empty() { String::new() } else { format!("; did you mean `{meant}`?") };
        let end = format!(" `{field}`, so task T reads it as null{hint}");
        let said = warnings(&set, "in.jsonl", EVENT);
        assert!(matches!(&said[..], [only] if only.ends_with(&end)), "{operators}: {said:?}");
    }
}

#[test]
fn what_is_there_or_cannot_be_known_gives_no_warning() {
    let cases = "
        filter isnull($.corrected_at) and $.geo.city == $.items[-1].sku
        expand unroll $.items -> transform [$.items.sku, $.user]
        expand $.no -> transform $.anything
        transform {$.geo.*, $.user} -> transform [$.city, $.user]
        transform coalesce($.geo, {other: 1}) -> transform $.other
        transform $.geo[$.user].anything
        udf('all => all') -> transform $.anything
    ";
    for [operators] in table(cases) {
        let set = tasks(&task("1 s", &format!("{operators} -> tostream")));
        assert_eq!(warnings(&set, "in.jsonl", EVENT), [""; 0], "{operators}");
    }
}

#[test]
fn joins_keys_queries_and_other_tasks_count_too() {
    let joined = "w = window('in', range 1 s); t = w -> transform {who: $.user};
        register task T { w -> join t where t.whom == $.user into {$.price, t.who} -> tostream }";
    let chained =
        "register task A { window('in', range 1 s) -> transform {n: $.price} -> tostream('mid') }
        register task T { window('mid', range 1 s) -> filter $.ts > $.m -> tostream }";
    let keyed = task("session by $.usr, gap 1 s", "tostream");
    for (file, text, part) in [
        ("t.jsflow", joined, "the transform at line 1 of task T gives no field `whom`"),
        ("t.jsflow", chained, "of task A gives no field `m`, so task T"),
        ("t.jsflow", &keyed, "no record in in.jsonl has the field `usr`"),
        ("t.sql", "MASTER \"in\" SELECT e.prise FROM \"in\"[1s] AS e", "`prise`"),
    ] {
        let set = TaskSet::parse(&[(file.into(), text.into())]).unwrap_or_else(|it| panic!("{it}"));
        let said = warnings(&set, "in.jsonl", EVENT);
        assert!(matches!(&said[..], [only] if only.contains(part)), "{text}: {said:?}");
    }
}

#[test]
fn one_record_anywhere_in_a_file_is_enough() {
    let set = tasks(&task("1 s", "filter $.coupon.code == 'x' -> tostream"));
    let mut lines = vec![EVENT; 5000];
    assert_eq!(warnings(&set, "in.jsonl", &lines.join("\n")).len(), 1);
    lines[1234] = r#"{"ts":1,"coupon":{"code":"x"}}"#;
    assert_eq!(warnings(&set, "in.jsonl", &lines.join("\n")), [""; 0]);
}

#[test]
fn a_run_warns_of_its_events_and_of_the_file_of_a_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("prices.jsonl");
    std::fs::write(&path, r#"{"sku":"s"}"#).unwrap();
    let text = format!(
        "p = read({path:?}); register task T {{
           window('in', range 1 s) -> join p where p.skew == $.usr into 1 -> tostream }}"
    );
    let sandbox = sandbox();
    let run = start(&text, &[("in.jsonl", EVENT.as_bytes())], (None, 1 << 30), &sandbox).unwrap();
    let [events, stored] = run.warnings() else { panic!("{:?}", run.warnings()) };
    assert!(events.contains("in.jsonl has the field `usr`"), "{events}");
    assert!(stored.contains("prices.jsonl has the field `skew`"), "{stored}");
}

#[test]
fn a_record_that_doubles_at_each_step_is_followed_quickly() {
    let double = "transform if ($.a) {a: $, b: $} else {a: $, b: {$.*}} -> ".repeat(50);
    let set =
        tasks(&task("1 s", &format!("transform {{a: true}} -> {double}transform $.c -> tostream")));
    assert_eq!(warnings(&set, "in.jsonl", EVENT).len(), 1);
}
