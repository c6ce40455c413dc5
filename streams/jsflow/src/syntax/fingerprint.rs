//! What a task says, apart from its comments, its layout and the rest of its file.

use std::collections::HashSet;

use super::lexer::{Token, tokens};

/// The tokens of the task around the position `at` in a valid `text`, and of the definitions that
/// it may use.
pub(super) fn fingerprint(text: &str, at: usize) -> Vec<&str> {
    let tokens = tokens(text).unwrap_or_default();
    let (mut used, mut fingerprint) = (HashSet::new(), Vec::new());
    // A statement can only use what is above it.
    for statement in statements(&tokens).into_iter().rev() {
        let is_wanted = match statement {
            [first, .., last] if is_task(statement) => {
                (first.span.start..last.span.end).contains(&at)
            }
            [first, name, ..] if first.text == "fn" => used.contains(name.text),
            [name, ..] => used.contains(name.text),
            [] => false,
        };
        if is_wanted {
            let names = statement.windows(2).filter(|pair| pair[0].text != ".");
            used.extend(names.map(|pair| pair[1].text));
            fingerprint.extend(statement.iter().map(|token| token.text).filter(|it| *it != ";"));
        }
    }
    fingerprint
}

fn statements<'s, 't>(tokens: &'s [Token<'t>]) -> Vec<&'s [Token<'t>]> {
    let (mut statements, mut start, mut depth) = (Vec::new(), 0, 0);
    for (index, token) in tokens.iter().enumerate() {
        depth += i32::from(token.text == "{") - i32::from(token.text == "}");
        let statement = &tokens[start..=index];
        if depth == 0 && token.text == if is_task(statement) { "}" } else { ";" } {
            statements.push(statement);
            start = index + 1;
        }
    }
    statements
}

fn is_task(statement: &[Token]) -> bool {
    matches!(statement, [first, second, ..] if (first.text, second.text) == ("register", "task"))
}

#[cfg(test)]
mod tests {
    use crate::TaskSet;

    const TEXT: &str = r#"least = 5; n = 1; fn big(x) = x > least;
        register task Other { window("o", range 2 s) -> tostream };
        events = window("t", range 1 s) -> filter big($.n);
        register task T { events -> transform {a: 3} -> tostream; }"#;

    #[test]
    fn it_changes_only_with_the_task_or_a_definition_that_the_task_uses() {
        let parse = |text: String| TaskSet::parse(&[("f".into(), text)]).unwrap();
        let cases = [
            ("least = 5;", "// a comment\n\nleast=5;", false),
            ("n = 1", "n = 2", false),
            ("range 2 s", "range 3 s", false),
            ("tostream; }", "tostream }", false),
            ("least = 5", "least = 6", true),
            ("x >", "x <", true),
            ("range 1 s", "range 3 s", true),
            ("a: 3", "a: 3.0", true),
        ];
        let old = parse(TEXT.into());
        for (from, to, changes) in cases {
            let new = parse(TEXT.replace(from, to));
            let [old, new] = [&old, &new].map(|set| set.get("T").unwrap().fingerprint());
            assert_eq!(old != new, changes, "{to}");
        }
    }
}
