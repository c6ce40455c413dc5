//! What planning finds out about a task: the fields that it reads, and whether it splits by user.

use roost_jsflow::Measures;

use crate::{explain_as_batch, first_task, table, task};

const OTHER: &str = "t = window('b', range 1 s);\n";

#[test]
fn only_the_fields_that_are_used_are_decoded() {
    let many = Vec::from_iter((0..65).map(|at| format!("$.f{at}"))).join(", ");
    let many = format!("transform [{many}]");
    let cases: [(&str, &str, &[&str]); 13] = [
        ("1 s", "filter $.a > 0", &["every field"]),
        ("1 s", "filter $.a > 0 -> transform $.b.c[$.d]", &["b, d, a"]),
        ("1 s", "transform {$.a} -> filter $.b", &["a"]),
        ("1 s", "transform {$.*}", &["every field"]),
        ("1 s", "transform $[$.a]", &["every field"]),
        ("1 s", &many, &["every field"]),
        ("1 s", "group into count($)", &["no field"]),
        ("1 s", "group into collect($)", &["every field"]),
        ("1 s", "top 5 by $.s -> group by $.k into [$.a, sum($[*].n)]", &["k, n, a, s"]),
        ("session by $.u, gap 1 s", "expand i = $.a into [i.x, $.b]", &["b, a, u"]),
        ("1 s", "udf('all => all') -> transform $.a", &["every field"]),
        ("1 s", "join t where t.k == $.j and t.x > $.y into [$.a, t.b]", &["j, y, a", "k, x, b"]),
        ("1 s", "join r in read('r.csv') where true into [$, r.b]", &["every field", "b"]),
    ];
    for (window, operators, expected) in cases {
        let task =
            first_task(&(OTHER.to_owned() + &task(window, &format!("{operators} -> tostream"))));
        let shown = explain_as_batch(&task, &Measures::default(), 1);
        let fields =
            shown.lines().filter_map(|line| line.split_once(" decodes ")?.1.strip_suffix('.'));
        assert_eq!(Vec::from_iter(fields), expected, "{operators}");
    }
}

/// `expected` is the keyword of the part that needs one node, or empty.
#[track_caller]
fn check_placement([window, operators, expected]: [&str; 3]) {
    let task = first_task(&(OTHER.to_owned() + &task(window, operators)));
    let part = task.needs_one_node().map_or("", |label| label.split(' ').next().unwrap());
    assert_eq!(part, expected, "{window} -> {operators}");
}

#[test]
fn groups_split_only_by_the_events_own_user() {
    let cases = "
        filter $.n > 0 -> tostream |
        tofeature('f') |
        transform {$.*, value: 1} -> tofeature('f') |
        transform {e: $} -> transform {who: $.e.user} -> group by w = $.who into {user: w, value: 1} -> tofeature('f') |
        group by $.k, $.user into {$.*} -> group by $.user into {$.user, value: count($)} -> tofeature('f') |
        transform {$.extra.*, $.user} -> group by $.user into {n: 1} -> tostream |
        sort by $.n -> group by $.user into {$.user, value: collect($.n)} -> tofeature('f') |
        expand i = $.items into {$.user, i} -> group by $.user into $ -> tostream |
        group into count($) -> tostream | group
        group by $.campaign into {$.user, value: 1} -> tofeature('f') | group
        group by $.user == 'a' into 1 -> tostream | group
        group by lower($.user) into {n: 1} -> tostream | group
        group by $.user.id into {n: 1} -> tostream | group
        transform {$.*, user: $.friend} -> group by $.user into 1 -> tostream | group
        transform {$.user, $.extra.*} -> group by $.user into 1 -> tostream | group
        group by $.user into {n: count($)} -> group by $.n into 1 -> tostream | group
        group by $.user into {n: 1} -> group by $.user into {n: 1} -> tostream | group
        expand $.items -> group by $.user into {n: 1} -> tostream | group
        expand i = $.items into {$.*, i.*} -> group by $.user into {n: 1} -> tostream | group
        expand i = $.friends into {user: i, value: 1} -> tofeature('f') | tofeature
        group by $.user, $.k into {user: $.k, value: 1} -> tofeature('f') | tofeature
        transform {user: if ($.x) $.user else 'all', value: 1} -> tofeature('f') | tofeature
        transform {user: $.friend} -> tostream | tostream
        sort by $.n -> tostream | sort
        top 1 -> tofeature('f') | top
        udf('all => all') -> tofeature('f') | udf
        tokey('k') | tokey
        append('a.csv') | append
        tofeature('f'); t -> write('a.csv') | write
    ";
    table(cases).for_each(|[operators, part]| check_placement(["1 s", operators, part]));
}

#[test]
fn joins_split_only_if_they_pair_one_users_rows() {
    let cases = "
        t where t.user == $.user into {$.user, t.n} |
        t where $.k == t.k and $.user == t.user into {t.user} |
        preserve $, t where t.user == $.user into {$.user} |
        preserve t where t.user == $.user into {t.user} |
        u in (t -> group by $.user into {who: $.user}) where u.who == $.user into $ |
        t where t.k == $.k into $ | join
        t where t.user == $.friend into $ | join
        t where t.user == $.k and t.k == $.user into $ | join
        t where t.user == $.user or t.k == $.k into $ | join
        t where t.user != $.user into $ | join
        u in (t -> group by $.k into $) where u.user == $.user into $ | group
        r in read('r.csv') where r.user == $.user into $ | read
        preserve $, t where t.user == $.user into {t.user} -> group by $.user into $ | group
        preserve t where t.user == $.user into {$.user} -> group by $.user into $ | group
        preserve $, preserve t where t.user == $.user into {$.user} | tostream
        preserve $, t where t.user == $.user into {t.user} -> join t where t.user == $.user into $ | join
    ";
    for [join, part] in table(cases) {
        check_placement(["1 s", &format!("join {join} -> tostream"), part]);
    }
}

#[test]
fn windows_split_unless_one_users_event_affects_anothers() {
    let cases = "
        1 s, every event | tostream |
        1 s, every event, last 5 by $.user | tofeature('f') |
        1 s, lateness 1 s | tofeature('f') |
        session by $.user, gap 1 s, every event | tofeature('f') |
        session by $.user, gap 1 s | top 3 by $.n -> group into {$.user, n: count($)} -> tostream |
        session by $.user, gap 1 s | transform {user: $.friend} -> tostream | tostream
        session by $.user, gap 1 s, every event | group into {$.user} -> tostream | group
        session by $.user, gap 1 s | join t where t.user == $.user into $ -> tostream | window
        session by $.user, gap 1 s | tostream; t -> tostream | window
        session by $.device, gap 1 s | tostream | window
        1 s, lateness 1 s | tostream | tostream
        1 s, every event, last 5 | tofeature('f') | window
        1 s, every event, last 5 by $.k | tofeature('f') | window
        5 events | tofeature('f') | window
        5 events, every event | tofeature('f') | window
    ";
    table(cases).for_each(check_placement);
}
