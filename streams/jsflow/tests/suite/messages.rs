//! Each mistake in a text: what the message says, and where it points.

use roost_jsflow::{Diagnostic, Expression, TaskSet};

use crate::{parse, task};

/// A line is a text with its fault between `«` and `»`, and then parts of the message and the hint.
#[track_caller]
pub fn check(table: &str, place: fn(&str) -> String, read: fn(&str) -> Option<Diagnostic>) {
    let wrong = Vec::from_iter(table.trim().lines().filter_map(|line| {
        let mut parts = line.trim().split(" => ");
        let marked = place(parts.next().unwrap());
        let span = marked.find('«').unwrap()..marked.find('»').unwrap() - '«'.len_utf8();
        let Some(diagnostic) = read(&marked.replace(['«', '»'], "")) else {
            return Some(format!("{line}\nis accepted"));
        };
        let shown = diagnostic.to_string();
        let is_right = diagnostic.span() == span
            && diagnostic.message().contains(parts.next().unwrap())
            && parts.all(|hint| shown.split_once("Help: ").unwrap().1.contains(hint));
        (!is_right).then(|| format!("{line}\n{shown}"))
    }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn in_file(text: &str) -> Option<Diagnostic> {
    parse(text).err()
}

#[test]
#[should_panic(expected = "unknown name")]
fn a_wrong_span_is_caught() {
    check("«x» = y; => unknown name", str::to_owned, in_file);
}

#[test]
fn a_message_shows_file_line_caret_and_hint() {
    let text = "// é\r\nregister task T {\r\n  window(\"in\", range 1 hour)\r\n  -> filter price > 1\r\n  -> tostream;\r\n}";
    let expected = r#"unknown name `price`
   ,-[ tasks.jsflow:4:13 ]
   |
 4 |   -> filter price > 1
   |             ^^|^^
   |               `---- here
   |
   | Help: a field is written `$.price`, and a string `"price"`
---'"#;
    assert_eq!(parse(text).unwrap_err().to_string(), expected);
}

#[test]
fn mistakes_in_expressions() {
    let table = r##"
        «» => expected a value, found the end
        $.a «>» => expected a value, found the end
        $.a «=» 1 => does not compare => `==`
        $.a «<»> 1 => does not compare => `!=`
        $.a «&»& $.b => unexpected character => `and`
        $.a «|»| $.b => unexpected character => `or`
        «!»$.a => unexpected character => `not`
        $.a «?» 1 : 2 => unexpected character => `if (condition)
        «“»a” => unexpected character => straight quotes
        $.«@»a => unexpected character => unusual name
        1 < $.a «<» 3 => do not chain
        $.a == «"»x => string never ends
        1 «/*» x => comment never ends
        «"""» x => text never ends
        «"\q"» => invalid escape
        $.a «$».b => expected the end => `and` or `or`
        $.a «AND» $.b => lower case => `and`
        «NOT» $.a => lower case => `not`
        $.a == «True» => lower case => `true`
        $.a «IS» NULL => lower case => `is`
        $.a is «true» => expected `null` => `x is not null`
        $.a in (1«,» 2) => expected `)` => `[1, 2]`
        $.a «between» 1 and 2 => expected the end => `x >= low
        $.a «LIKE» 'x%' => expected the end => `contains(
        «case» when $.a then 1 end => has no `case` => `if (condition)
        if «$».a then 1 => expected `(` => `if (condition)
        if ($.a) «then» 1 => expected a value => `if (condition)
        «$price» > 1 => cannot start with `$` => `$.price`
        «price» > 1 => unknown name `price` => `$.price`
        $.a.«0» => a field's name => `[0]`
        $.a[0«:»2] => expected `]` => `slice(
        {$.n«?»} => unexpected character => a missing field is null
        {$.* «-» n} => cannot leave a field out => list the fields
        $«{»id, n} => not picked this way => `{$.id, $.n}`
        «exists»($.a) => unknown function => `not isnull(x)`
        count($ «->» filter $.n > 1) => expected `)` => `count(if (
        ($.tags «->» transform $) => expected `)` => `expand i =
        [1 «2»] => expected `,` or `]`
        («1» => expected `)`
        {«1 + 2»} => needs a name
        {$.a + 1 «as» b} => expected `,` or `}` => a name comes first
        {$.a, «a: 1»} => appears twice
        «18446744073709551616» => too large
        «1e999» => too large
        «lowr»($.a) => unknown function => did you mean `lower`?
        «COUNT»($) => unknown function => did you mean `count`?
        «len»($.a) => unknown function => did you mean `length`?
        «now»() => unknown function => `$.ts`
        «frobnicate»(1) => unknown function => `fn frobnicate(x)
        «round»() => wrong number of arguments => `round(number, digits?)`
        «concat»() => wrong number of arguments
        sum(«*») => expected a value => `sum($.price)`
        sum($.a«,» 1) => expected `)` => one argument
        max($.a«,» 1) => expected `)` => `greatest`
        «matches($.a, $.b)» => must be a string in quotes
        «matches($.a, '(')» => the pattern is not valid
        «matches($.a, '(a{99}){99}')» => the pattern is not valid
    "##;
    check(table, str::to_owned, |text| Expression::parse("when", text).err());
}

#[test]
fn mistakes_in_inputs() {
    let table = r#"
        window(«clicks», range 1 s) => a topic's name in quotes
        window(«'a b'», range 1 s) => not a valid topic name
        window('a', «10» seconds) => expected `range`
        window('a', «RANGE» 1 s) => lower case => `range`
        window('a', range «s») => expected a duration
        window('a', range 1 «fortnight») => a unit of time
        window('a', range «0 seconds») => a duration is a whole number
        window('a', range «1.5 hours») => a duration is a whole number => 90 minutes
        window('a', range «9999999999999999 days») => a duration is
        window('a', range «0» events) => a count is a whole number
        window('a', range 1 s, «slide» 1 s) => an interval or an option
        window('a', range 1 s «every» event) => expected `)`
        window('a', range 1 s, 1 s, «every event») => says this twice
        window('a', range 1 s, delay 1 s, «delay 2 s») => says this twice
        window('a', session «$».user) => expected `by`
        window('a', session by $.user«)» => expected `gap`
        «window('a', range 1 s, 5 events)» => does not fit the window's range
        «window('a', range 5 events, 1 s)» => does not fit the window's range
        «window('a', session by $.u, gap 1 s, 1 s)» => does not fit the window's range
        «window('a', session by $.u, gap 25 h)» => 24 hours at most
        «window('a', range 1 s, last 5)» => `last` needs
        «window('a', range 1 s, every event, delay 1 s)» => takes each event as it arrives
        «window('a', range 1 s, every event, lateness 1 s)» => `lateness` needs
        «window('a', range 1 h, 1 ms)» => over 100000 firings
        «window('a', range 100001 events, 1 event)» => over 100000 firings
        window('a', range 1 s) hint(«speed»: 1) => has no hint `speed` => `rate` and `size`
        window('a', range 1 s) hint(rate: «-»1) => expected a number
        (window('a', range 1 s)) hint(«rate»: 1) => a flow has no hints
        read(«''») => not a valid path
        read('a.csv', «daily») => expected a duration
        «windw»('a', range 1 s) => unknown flow => did you mean `window`?
        «clicks» => unknown flow => `clicks = window(...);`
        «'clicks'» => expected a flow
        join «$, t» where true into 1 => a join has two sides
        join t, u in t«,» v in t where true => a join has two sides => `join a, b where
        join t, «t» where true into 1 => both sides
    "#;
    let place =
        |input: &str| format!("t = read('t.csv'); register task T {{ {input} -> tostream }}");
    check(table, place, in_file);
}

#[test]
fn mistakes_in_operators_and_outputs() {
    let table = r#"
        filter true«;» => expected `->`
        «fliter» true -> tostream => expected an operator => did you mean `filter`?
        «FILTER» true -> tostream => expected an operator => did you mean `filter`?
        «print» => expected an operator => they are filter,
        «where» $.a -> tostream => expected an operator => `-> filter
        «select» $.a -> tostream => expected an operator => `-> transform
        «order» by $.a -> tostream => expected an operator => `-> sort by
        «limit» 5 -> tostream => expected an operator => `-> top 10`
        «left» join t => expected an operator => `preserve $`
        filter «each» x x.a -> tostream => has no `each` => `$`
        transform 1 hint(«size»: 1) -> tostream => has no hint => needs none
        expand «$.a» into 1 -> tostream => the item needs a name
        expand i = $.a «->» tostream => expected `into`
        group «$».k into 1 -> tostream => expected `by`
        group by $.k «->» tostream => expected `into`
        group by $.k «as» k into k -> tostream => expected `into` => `group by u =
        group by $.k into 1 «having» true => expected `->` => after the group
        group by k = 1, «k» = 2 into k -> tostream => two keys
        group by k = $.k into «j» -> tostream => unknown name
        group into «$[*].n» -> tostream => only inside an aggregate => `collect($.n)`
        group into «$[0].n» -> tostream => only inside an aggregate
        group into count(«$.tags[*]») -> tostream => not an array => `sum(count($.tags))`
        group into sum(«$[*].items[*].p») -> tostream => not an array
        «count»() -> tostream => expected an operator => `-> group into count($)`
        expand unroll «$.a.b» -> tostream => a top-level field => `expand i =
        write('d/o.csv'); t -> «write('d//./o.csv')» => two files are named `d/o.csv`
        join «u» where true into 1 -> tostream => unknown flow `u`
        join «read»('a.csv') where true => expected a name => `join t in read
        join «t, t» where true into 1 -> tostream => a join has two sides
        join t «on» t.k == $.k into 1 -> tostream => expected `where`
        join t where true «->» tostream => expected `into`
        join t where true into 1 -> transform «t».n -> tostream => unknown name `t`
        sort «$».n -> tostream => expected `by`
        sort by $.n «DESC» -> tostream => lower case => `desc`
        sort by [$.n «->» tostream => expected `]`
        top «by» $.n -> tostream => expected a count
        top «100000001» -> tostream => a count is a whole number
        udf(«score») -> tostream => JavaScript in quotes
        udf(«`»r => unexpected character => triple quotes
        tostream «->» filter true => expected `}`
        tostream(«out») => a name in quotes => `tostream("topic")`
        tokey«;» => expected `(` => `tokey("name")`
        tofeature(«'a b'») => not a valid feature name
        tokey(«'a:b'») => not a valid key name
        transform «{$.user}» -> tofeature('f') => needs a field `value`
        group into «{value: 1}» -> top 1 -> tofeature('f') => needs a field `user`
        transform «{n: 1}» -> tokey('k') => needs a field `value`
        append(«'a.json.gz'») => nothing can be appended
        «tostream('in')» => cycle
        tokey('k'); t -> «tokey('k')» => two keys are named `k`
        write('a.csv'); t -> «append('./a.csv')» => two files are named `a.csv`
        «write('a.csv')»; window('b', range 1 s, every event) -> tostream => replaced at every event
        «tokey('k')»; window('b', session by $.u, gap 1 s) -> tostream => each closed session
    "#;
    check(table, |operators| "t = read('t.csv');".to_owned() + &task("1 s", operators), in_file);
}

#[test]
fn mistakes_in_definitions_and_tasks() {
    let table = r##"
        «window»('a', range 1 s) -> tostream; => expected `register` => a task is
        «-»- a note => expected `register` => `//`
        «#» a note => unexpected character => `//`
        register «T» {} => expected `task`
        register task «{» } => the task's name
        register task «é» { read('a') -> tostream } => not a valid task name
        register task T { «}» => expected a flow
        register task T { read('a') -> tostream«;» => expected `}`
        register task T { read('a') -> tostream; «register» task U => expected `}`
        t = read('a') «->» tostream; => only a task has an output
        x = 1 «y» = 2; => expected `;`
        «$»t = read('a'); => cannot start with `$` => `t = ...;`
        «if» = 1; => expected a name
        x = 1; «x» = 2; => already defined
        x = 1; register task T { «x» = 2; => already defined
        register task T { x = 2; read('a') -> tostream } y = «x»; => unknown name `x`
        x = «y»; y = 1; => unknown name `y` => defined above
        x = «$».n; => cannot use `$` => as a parameter
        fn f(a) = a; x = «a»; => unknown name `a`
        fn f(a) = «f»(a); => unknown function `f`
        fn f(a, «a») = a; => two parameters
        fn f(«1») = 1; => expected a name
        fn f(a, b) = a; x = «f»(1); => wrong number of arguments => `f(a, b)`
        fn price(a) = a; x = «prize»(1); => unknown function => did you mean `price`?
        x = 1; t = «x» -> top 1; => `x` is not a flow => `expand i =
        x = 1.5; t = read('a') -> top «x»; => a count is a whole number
        fn f(x) { «x * 2» } => needs a name => `fn double(x) = x * 2;`
        s = js «1»; => JavaScript in quotes
    "##;
    check(table, str::to_owned, in_file);
}

#[test]
fn conflicts_between_files() {
    let file = |name: &str, from: &str, sink: &str| {
        let text = format!("register task {name} {{ window('{from}', range 1 s) -> {sink} }}");
        (format!("{name}.jsflow"), text)
    };
    let stream = |name: &str, from: &str| file(name, from, "tostream");
    let feature = |name: &str, from: &str| file(name, from, "tofeature('f')");
    let cases = [
        (vec![stream("A", "x"), stream("A", "y")], "two tasks are named `A`"),
        (vec![feature("A", "x"), feature("B", "y")], "the other is in A.jsflow"),
        (vec![stream("A", "C"), stream("B", "A"), stream("C", "B")], "cycle"),
        (vec![stream(&"N".repeat(101), "x")], "not a valid task name"),
    ];
    for (files, message) in cases {
        let shown = TaskSet::parse(&files).unwrap_err().to_string();
        assert!(shown.contains(message) && shown.contains(&files.last().unwrap().0), "{shown}");
    }
}

#[test]
fn nothing_that_a_message_quotes_can_steer_a_terminal() {
    let cases = [
        ("t.sql", "\"\0\u{1b}[2J\"", r#"found `"\0\u{1b}[2J"`"#),
        ("t.jsflow", "/* \u{9b}2J */ ?", "t.jsflow:1:11"),
        ("\u{1b}[2J.jsflow", "?", r"\u{1b}[2J.jsflow:1:1"),
    ];
    for (name, text, expected) in cases {
        let diagnostic = TaskSet::parse(&[(name.into(), text.into())]).unwrap_err();
        let shown = diagnostic.to_string();
        assert!(shown.contains(expected), "{shown:?}");
        assert!(!diagnostic.message().contains(char::is_control), "{shown:?}");
        assert!(!shown.replace('\n', "").contains(char::is_control), "{shown:?}");
    }
}
