//! Named flows, constants and functions, and where their names hold.

use crate::runs::run;
use crate::{table, task};

#[test]
fn definitions_mean_what_they_stand_for() {
    let cases = "
        limit = 1 + 1; | w -> filter $.n >= limit -> transform {limit, twice: limit * 2} | {'limit':2,'twice':4}
        fn add(a, b) = a + b; | w -> transform add($.n, 1) * 2 | 4 6
        add = fn(a, b) a + b; fn one() 1; | w -> transform add(add($.n, one()), 1) | 3 4
        fn minus(a, b) = a - b; fn from(b, a) = minus(b, a); | w -> transform from(10, $.n) | 9 8
        x = 5; fn f(x) = {x}; fn g(y) = x + y; | w -> transform [f($.n), g($.n)] | [{'x':1},6] [{'x':2},7]
        fn length(x) = 0; fn sum(x) = -x; | w -> transform [length('a'), sum($.n)] | [0,-1] [0,-2]
        fn mean(r) = sum(r.n) / count(r); | w -> group into [mean($), mean($[*])] | [1.5,1.5]
        fn safe(x) = if (x != 1) 1 / (x - 1); | w -> transform safe($.n) | null 1
        k = 7; fn f(x) = x + k; | w -> group by k = $.n into f(k) -> transform [$, k] | [8,7] [9,7]
        K = 1; | w -> top K by $.n -> transform $.n | 2
        i = [3]; | w -> expand i = i into i + $.n | 4 5
        big = w -> filter $.n > 1; same = big; | same -> transform $.n | 2
        n = (w -> transform $.n); m = (window('in', range 1 s)); | n -> join m where m.n == $ into $ | 1 2
        pairs = join a in w, b in w where a.n < b.n into [a.n, b.n]; | pairs | [1,2]
        s = js 'all => all.map(r => r.n)'; | w -> udf s | 1 2
        | own = w -> top 1; fn f(r) = r.n; own -> transform f($) | 1
    ";
    let commented = ["größe = 3; /* a -> b; */ // c = ;\n", "w -> top 1 -> transform größe", "3"];
    for [definitions, body, expected] in table(cases).chain([commented]) {
        let text = format!(
            "w = window('in', range 1 s); {definitions} register task T {{ {body} -> tostream }}"
        );
        let outcome = run(&text, &[("in", "1 n=1; 2 n=2")]);
        assert_eq!(outcome.firings(), format!("1000: {expected}"), "{text}");
    }
}

#[test]
fn a_group_takes_only_the_aggregates_over_its_records() {
    let definitions = "N = count([1, 2, 3, 4, 5]); M = max([1, 2, 3]);
        fn total(xs) = sum(xs[*].p); fn size(xs) = count(xs); fn head(xs) = first(xs);
        fn mean(xs) = total(xs) / size(xs); fn above(all) = sum(all.p) - M;";
    let events = "1 p=4 u='a' items=[{'p':1},{'p':2},{'p':6}]; 2 p=3 u='a' items=[{'p':5}]";
    for (group, expected) in [
        ("into [N, M, sum(N)]", "[5,3,10]"),
        ("into [total($.items), size($.items), mean($.items)]", "[9,3,3]"),
        ("into [total($), size($[*].p), mean($), above($)]", "[7,2,3.5,4]"),
        ("into [sum(total($.items)), sum(count($.items)), head(collect($.p))]", "[14,4,4]"),
        ("by k = $.items into size(k)", "3 1"),
        ("into [max(collect($.p)), first(sort(collect($.p)))]", "[4,3]"),
        ("into [count(distinct(collect($.u))), distinct count($.p)]", "[1,2]"),
        ("into [avg(flatten(collect($.items[*].p))), max([count($), sum($.p)])]", "[3.5,7]"),
    ] {
        let text = definitions.to_owned() + &task("1 s", &format!("group {group} -> tostream"));
        assert_eq!(run(&text, &[("in", events)]).firings(), format!("1000: {expected}"), "{group}");
    }
}

#[test]
fn each_task_has_its_own_scope() {
    let task = |name: &str, value: i32| {
        format!(
            "register task {name} {{ x = {value}; window('in', range 1 s) -> transform x -> tostream; }};"
        )
    };
    let text = task("A", 1) + &task("'b-2.x'", 2);
    assert_eq!(run(&text, &[("in", "1")]).firings(), "1000: 1 2");
}
