//! `tostream`, `write`, `append`, `tofeature` and `tokey`.

use crate::runs::{events, run, run_task, run_with};
use crate::{table, task};

const EVENTS: &str = "1 n=1; 11 n=2; 12 n=3";

#[test]
fn write_keeps_the_last_firing_and_append_all() {
    let cases = [
        ("transform {$.n} -> write('out.jsonl')", "{\"n\":2}\n{\"n\":3}\n"),
        ("transform {$.n} -> write('new/out.csv')", "n\n2\n3\n"),
        ("filter $.n == 1 -> write('old.csv')", ""),
        ("transform $.n -> append('out.jsonl')", "1\n2\n3\n"),
        ("transform {$.n} -> append('old.csv')", "m;n\n8;9\n;1\n;2\n;3\n"),
    ];
    // With a later event that does not count, every firing is over before the run finishes.
    for (operators, expected) in cases {
        let (text, input) = (task("10 ms", operators), events(EVENTS));
        let later = "register task U { window('later', range 1 ms) -> tostream }";
        for text in [&text, &(text.clone() + later)] {
            let inputs = [("in", input.as_bytes()), ("later", b"{\"ts\":99}")];
            let inputs = &inputs[..1 + usize::from(text.ends_with(later))];
            let outcome = run_with(text, inputs, &[("old.csv", b"m;n\n8;9\n")]).unwrap();
            assert_eq!(Vec::from_iter(outcome.written.values()), [expected], "{text}");
        }
    }
}

#[test]
fn a_run_without_events_empties_its_file() {
    let outcome =
        run_with(&task("1 s", "write('old.jsonl')"), &[("in", b"")], &[("old.jsonl", b"1\n")]);
    assert_eq!(outcome.unwrap().written["old.jsonl"], "");
}

#[test]
fn a_record_that_a_table_or_a_topic_cannot_hold_is_set_aside() {
    let odd = "transform if ($.n == 2) $.n else {$.n}";
    let outcome = run_task("1 s", &format!("{odd} -> write('out.csv')"), EVENTS);
    assert_eq!(outcome.written["out.csv"], "n\n1\n3\n");
    assert_eq!(outcome.set_aside, ["write at line 1: the table has no place for the record"]);

    let text = task("1 s", &format!("{odd} -> tostream"))
        + "register task U { window('T', range 1 s) -> group into sum($.n) -> tostream }";
    let outcome = run(&text, &[("in", EVENTS)]);
    assert!(outcome.firings().ends_with("2000: 4"));
    assert_eq!(outcome.set_aside, ["tostream at line 1: an event must be a JSON object"]);
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let input = events(EVENTS);
    let error =
        run_with(&task("1 s", "write('a/b.csv')"), &[("in", input.as_bytes())], &[("a", b"")]);
    assert!(error.unwrap_err().starts_with("cannot write a/b.csv: "));
}

#[test]
fn keys_and_features_follow_the_result() {
    let cases = r#"
        group into {value: sum($.n)} -> tokey('k') | k=1 k=5 k=gone
        transform {value: $.n} -> tokey('k') | k=1 k=3 k=gone
        sort by $.n desc -> transform {value: $.n} -> tokey('k') | k=1 k=3 k=gone
        transform {key: $.n > 1, value: $.n} -> tokey('k') | k:false=1 k:false=gone k:true=3 k:true=gone
        filter $.n == 1 -> transform {key: '{é} %\n', value: null} -> tokey('k') | k:%7B%C3%A9%7D%20%25%0A=null k:%7B%C3%A9%7D%20%25%0A=gone
        transform {user: 7, key: $.n, value: 0} -> tofeature('f') | {7}:f:f={"1":0} {7}:f:f={"2":0,"3":0} {7}:f:f=gone
        group by k = if ($.n == 2) '3' else $.n into {key: k, value: count($)} -> tokey('k') | k:1=1 k:1=gone k:3=2 k:3=gone
    "#;
    for [operators, expected] in table(cases) {
        let outcome = run_task("10 ms", operators, EVENTS);
        assert_eq!(outcome.key_changes.join(" "), expected, "{operators}");
    }
}

#[test]
fn a_record_that_names_no_key_is_set_aside() {
    let long = format!("1 key='{}' value=1", "x".repeat(250));
    let cases = [
        ("1 key=[] value=1", "`key` must be a string, a number or a boolean, not an array"),
        ("1 key=null value=1", "`key` must be a string, a number or a boolean, not null"),
        (&long, "the key is longer than 250 bytes"),
        ("1", "the record has no `value`"),
    ];
    for (event, cause) in cases {
        let outcome = run_task("1 s", "tokey('k')", event);
        assert_eq!(outcome.set_aside, [format!("tokey at line 1: {cause}")]);
        assert_eq!(outcome.key_changes.len(), 0);
    }
}

#[test]
fn all_of_a_tasks_outputs_run_at_each_firing() {
    let text = "register task T {
        window('in', range 10 ms) -> transform $.n -> tostream('fast');
        slow = window('in', range 20 ms) -> group into {value: sum($.n)};
        slow -> tostream('slow');
        slow -> tokey('k');
        slow -> append('out.csv');
    }";
    let outcome = run(text, &[("in", EVENTS)]);
    assert_eq!(outcome.firings(), "10: 1; 20: 2 3 {'value':6}; 30: {'value':6}");
    assert_eq!(outcome.key_changes, ["k=6", "k=gone"]);
    assert_eq!(outcome.written["out.csv"], "value\n6\n6\n");
}
