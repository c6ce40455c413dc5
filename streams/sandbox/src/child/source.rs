//! What a udf's source holds besides its function.

/// Whether `source` starts with a `function` and goes on after it. Then it is unclear which is the
/// udf, and the others could not call the first. `evaluated` is the text of the source's value.
pub fn is_one_of_several(source: &str, evaluated: &str) -> bool {
    let code = after_blanks(source);
    let is_in_name = |next: char| next.is_alphanumeric() || matches!(next, '_' | '$');
    code.strip_prefix("function").is_some_and(|rest| !rest.starts_with(is_in_name))
        && code.strip_prefix(evaluated).is_none_or(|rest| !after_blanks(rest).is_empty())
}

/// Skips space, comments and semicolons.
fn after_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|it: char| it.is_whitespace() || it == ';');
        let after_comment = match text.get(..2) {
            Some("//") => text.split_once(['\r', '\n']),
            Some("/*") => text[2..].split_once("*/"),
            _ => return text,
        };
        text = after_comment.map_or("", |(_, rest)| rest);
    }
}
