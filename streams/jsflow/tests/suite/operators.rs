//! Each operator and aggregate, over one window.

use crate::runs::{run, run_task, sandbox};
use crate::{first_task, table, task};

#[track_caller]
fn check(events: &str, cases: &str) {
    for [operators, expected] in table(cases) {
        let outcome = run_task("1 s", &format!("{operators} -> tostream"), events);
        let rows = outcome.firings().replace("1000: ", "");
        let causes = outcome.set_aside.iter().map(|reason| format!(" ! {reason}"));
        let shown = rows + &String::from_iter(causes).replace(" at line 1", "");
        assert_eq!(shown.trim(), expected, "{operators}");
    }
}

#[test]
fn filter_transform_and_expand() {
    let cases = "
        filter $.n > 1 -> transform $.n | 2
        filter not ($.n > 1) -> transform $.n | 1
        filter $.n is null | {'ts':3,'a':[]}
        filter $.n == 2 -> transform {$.*, ts: 0, a: null} | {'ts':0,'n':2,'a':null}
        filter $.n == 1 and $.n | ! filter: a condition must be true, false or null, not a number
        transform $.n | 1 2 null
        expand $.a | [5,6] null [7]
        expand $.a -> expand | 5 6 7
        transform $.a -> expand hint(selectivity: 2) -> expand $ | 5 6 7
        expand i = $.a into {$.n, i} | {'n':1,'i':[5,6]} {'n':1,'i':null} {'n':1,'i':[7]}
        expand i = [0, 1] into $.ts / i -> top 1 | 1 ! expand: division by zero ! expand: division by zero ! expand: division by zero
        top 1 -> expand $.n | ! expand: `expand` needs an array, not a number
    ";
    check("1 n=1 a=[[5,6],null,[7]]; 2 n=2; 3 a=[]", cases);
}

#[test]
fn groups() {
    let cases = "
        group by $.k into [$.k, count($)] | [1,2] ['1',1] [null,2]
        group by k = $.k into {k, $.n} | {'k':1,'n':5} {'k':'1','n':null} {'k':null,'n':2}
        group by k = $.k, $.n > 2 into [k, $.n > 2] | [1,true] ['1',null] [null,false] [1,false]
        group by k = $.n * 2 into sum(k + $.n) | 15 null 12 3
        group by $.k into $.ts | 1 2 2
        sort by $.n -> group by $.k into $.n | 1 2 null
        group by $.k into count($) -> group by $ into [$, count($)] | [2,2] [1,1]
        transform [$.n] -> group by $[0] into $[0] | 5 null 2 1
        filter false -> group into count($) |
        group into [count($), count(*), count(), count($[*]), count($.n), count($.z)] | [5,5,5,5,4,0]
        group into [count(distinct $.k), distinct_count($.n), count(distinct $.z)] | [2,3,0]
        group into [sum($.n), sum($[*].n), sum($[*].n * 2), avg($.n), sum($.z), avg($.z)] | [10,10,20,2.5,null,null]
        group into [min($.n), max($.n), max($.k), min($.z)] | [1,5,'1',null]
        group into [first($.n), last($.n), last($.k), first($.z)] | [5,2,1,null]
        group into [collect($.n), collect($.z), collect($[*].k)] | [[5,2,1,2],[],[1.0,'1',1]]
        sort by $.n desc -> group into [first($.n), last($.n), collect($.n)] | [5,1,[5,2,2,1]]
        group into sum(max([$.n, 3])) / count($) | 3.4
        group into [count($), sum($.k)] | [4,2.0] ! group: `sum` and `avg` need numbers, not a string
        group into if (true) 1 else sum(9223372036854775807) | 1
    ";
    check("3 k=1 n=1; 1 k=1.0 n=5; 2 k='1'; 2 n=2; 4 k=null n=2", cases);
}

#[test]
fn sums_are_exact() {
    let check_sum = |events, sum: &str| check(events, &format!("group into sum($.n) | {sum}"));
    check_sum("1 n=1e100; 2 n=1.0; 3 n=-1e100", "1.0");
    check_sum("1 n=9223372036854775807; 2 n=1; 3 n=-2", "9223372036854775806");
    check_sum("1 n=1e308; 2 n=1e308", "! group: overflow: the result does not fit in 64 bits");
}

#[test]
fn sort_and_top() {
    let cases = "
        sort by $.v -> transform $.ts | 6 3 5 1 4 7 2
        sort by $.v desc -> transform $.ts | 7 4 1 3 5 6 2
        sort by [$.ts % 2 asc, $.ts desc] -> transform $.ts | 6 4 2 7 5 3 1
        sort by $.ts desc -> sort by $.ts % 2 -> transform $.ts | 6 4 2 7 5 3 1
        top 2 -> transform $.ts | 1 2
        top 2 by $.ts -> transform $.ts | 7 6
        top 2 by [$.v asc] -> transform $.ts | 6 3
        top 99 by $.v -> top 9 -> transform $.ts | 7 4 1 3 5 6 2
        top 2 by 1 / ($.ts - 1) -> transform $.ts | 2 3 ! sort: division by zero
    ";
    check("1 v='a'; 2; 3 v=2; 4 v=[0]; 5 v=2.0; 6 v=true; 7 v={}", cases);
}

#[test]
fn joins() {
    let cases = "
        a -> join b where b.k == $.k into [$.n, b.n] | [1,5] [1,7]
        a -> join $, x in b where $.k == x.k and x.n > 5 into [$.n, x.n] | [1,7]
        a -> join preserve $, b where b.k == $.k into [$.n, b.n] | [1,5] [1,7] [2,null] [3,null]
        a -> join preserve b where b.k == $.k into [$.n, b.n] | [1,5] [1,7] [null,6] [null,8]
        a -> join preserve b, preserve $ where b.k == $.k and b.n == 7 into [$.n, b.n] | [1,7] [2,null] [3,null] [null,5] [null,6] [null,8]
        join a, b where a.k == b.k into [a.n, b.n] | [1,5] [1,7]
        join preserve x in a, y in a where x.n + 1 == y.n into [x.n, y.n] | [1,2] [2,3] [3,null]
        a -> join b where $.n + 6 < b.n or $.n * 2 == b.n into [$.n, b.n] | [1,8] [3,6]
        a -> join b where $.k == b.k and $.ts == b.ts into {$.*, b.*} | {'ts':1,'n':5,'k':1.0}
        a -> join m in (b -> group into max($.n)) where true into $.n + m | 9 10 11
        a -> join b where b.k == $.k into {$.n, b.k} -> join a where a.n == $.k into a.ts | 1 1
    ";
    for [flow, expected] in table(cases) {
        let text = format!(
            "a = window('a', range 1 s); b = window('b', range 1 s);
             register task T {{ {flow} -> tostream; a -> join b where false into 0 -> tostream }}"
        );
        let (a, b) = ("1 n=1 k=1; 2 n=2; 3 n=3 k=3", "1 n=5 k=1.0; 2 n=6; 3 n=7 k=1; 4 n=8 k='3'");
        let outcome = run(&text, &[("a", a), ("b", b)]);
        assert_eq!(outcome.firings(), format!("1000: {expected}"), "{flow}");
    }
}

#[test]
fn javascript() {
    let cases = r#"
        udf('all => all.map(r => r.n > 1 ? [r.ts, r.ts] : null)') -> expand | 2 2 3 3
        transform $.n -> udf """all => all""" | 1 2 9007199254740993
    "#;
    let events = "1 n=1; 2 n=2; 3 n=9007199254740993";
    check(events, cases);
    let throws = "udf('all => all.map(r => { if (r.n == 2) throw r.n; return r.ts })') -> tostream";
    let outcome = run_task("1 s", throws, events);
    assert_eq!((outcome.firings().as_str(), outcome.set_aside.len()), ("1000: 1 3", 1));
}

#[test]
fn broken_javascript_is_shown_in_the_text() {
    let (text, sandbox) = (task("1 s", "udf('all => (') -> tostream"), sandbox());
    let checked = first_task(&text).check_scripts(|source| Ok(sandbox.check(source).unwrap()));
    let diagnostic: roost_jsflow::Diagnostic = checked.unwrap_err();
    assert!(diagnostic.message().starts_with("this JavaScript is not valid: "), "{diagnostic}");
    assert_eq!(&text[diagnostic.span()], "'all => ('");
}

#[test]
fn unroll_puts_each_item_in_its_arrays_place() {
    let outcome = run_task("1 s", "expand unroll $.t -> tostream", "1 t=[7,8] n=2; 2");
    assert_eq!(outcome.firings(), "1000: {'ts':1,'t':7,'n':2} {'ts':1,'t':8,'n':2}");
}
