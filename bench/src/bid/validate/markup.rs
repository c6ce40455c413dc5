//! Finds the URLs in HTML, VAST and native markup.

use serde_json::Value;

/// Lists the URLs as a browser would call them, without XML namespaces, which nothing calls.
pub fn urls(markup: &str) -> Vec<String> {
    match serde_json::from_str(markup) {
        Ok(native @ Value::Object(_)) => strings(&native).into_iter().flat_map(scan).collect(),
        _ => scan(markup),
    }
}

/// Collects every string value, at any depth.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub fn is_plain_http(url: &str) -> bool {
    url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http:"))
}

fn scan(text: &str) -> Vec<String> {
    // Lowering only ASCII keeps every offset.
    let lower = text.to_ascii_lowercase();
    let starts = lower.match_indices("http").map(|(at, _)| at).filter(|&at| {
        let (before, rest) = lower.split_at(at);
        (rest.starts_with("http://") || rest.starts_with("https://")) && !opens_namespace(before)
    });
    let url_at = |at: usize| {
        let url = text[at..].split(|it: char| it.is_whitespace() || "\"'<>".contains(it)).next();
        url.unwrap_or_default().trim_end_matches("]]").replace("&amp;", "&")
    };
    starts.map(url_at).collect()
}

fn opens_namespace(before: &str) -> bool {
    let assignment =
        before.strip_suffix(['"', '\'']).and_then(|it| it.trim_end().strip_suffix('='));
    let attribute = assignment.and_then(|it| it.split_whitespace().next_back());
    attribute.is_some_and(|name| name == "xmlns" || name.starts_with("xmlns:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_found_and_unescaped_in_each_kind_of_markup() {
        let markups = [
            r#"<a href="https://a.example/?b=1&amp;c=2">é</a>"#,
            r#"<VAST xmlns:x = 'http://ns.example'><A><![CDATA[https://a.example/?b=1&c=2]]></A>"#,
            r#"{"link":{"url":"https:\/\/a.example\/?b=1\u0026c=2"}}"#,
        ];
        for markup in markups {
            assert_eq!(urls(markup), ["https://a.example/?b=1&c=2"], "{markup}");
        }
    }
}
