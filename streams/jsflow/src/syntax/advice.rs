//! Hints for misspelled words, and for those that other languages use.

use crate::diagnostic::{Problem, Span};

/// Longer names are not compared, as that takes the product of their lengths.
const MAX_COMPARED_BYTES: usize = 64;

/// How to say what SQL, Jaql or JavaScript say with `word`.
pub(super) fn for_foreign_word(word: &str) -> Option<&'static str> {
    Some(match word.to_ascii_lowercase().as_str() {
        "select" | "map" => "write `-> transform {$.a, b: $.c}`",
        "where" => "write `-> filter CONDITION`",
        "having" => "write `-> filter CONDITION` after the group",
        "order" => "write `-> sort by $.price desc`",
        "limit" => "write `-> top 10`",
        "left" | "right" | "full" | "outer" | "inner" => {
            "write `-> join t where ...`; `preserve $` or `preserve t` makes it an outer join"
        }
        "unroll" | "unnest" | "explode" => "write `-> expand i = $.items into {$.user, i.sku}`",
        "distinct" => "to drop repeats, write `-> group by $.id into $`",
        "as" => "a name comes first: `{total: sum($.n)}`, or `group by u = $.user`",
        "between" => "write `x >= low and x <= high`",
        "like" => "write `contains(x, \"part\")`, `starts_with` or `matches`",
        "case" | "when" | "then" => "write `if (condition) a else b`",
        "each" => "the current record is always `$`",
        _ => return None,
    })
}

/// Suggests JsFlow's name for a function of another language.
pub(super) fn for_foreign_function(name: &str) -> Option<String> {
    let own = match name.to_ascii_lowercase().as_str() {
        "now" | "current_timestamp" => {
            return Some("no function reads the clock; use `$.ts`".into());
        }
        "exists" => {
            return Some("write `not isnull(x)`, or `length(x) > 0` for an array".into());
        }
        "len" | "strlen" | "size" => "length",
        "substr" => "substring",
        "mean" | "average" => "avg",
        "count_distinct" | "approx_count_distinct" => "distinct_count",
        "array_agg" | "collect_list" => "collect",
        "ifnull" | "nvl" | "firstnonnull" => "coalesce",
        "tolower" | "strtolowercase" => "lower",
        "toupper" | "strtouppercase" => "upper",
        "tonumber" | "int" | "long" | "float" | "double" => "number",
        "tostring" | "str" => "string",
        "strcat" => "concat",
        "date_trunc" => "truncate_time",
        "power" => "pow",
        _ => return None,
    };
    Some(format!("did you mean `{own}`?"))
}

/// "did you mean `x`?", if one of `names` is close to `wrong`.
pub(crate) fn suggestion<'n>(wrong: &str, names: impl Iterator<Item = &'n str>) -> Option<String> {
    let wrong = Some(wrong.to_lowercase()).filter(|it| it.len() <= MAX_COMPARED_BYTES)?;
    let closest = roost_text::closest(&wrong, names, |length| 1 + length / 5);
    closest.map(|name| format!("did you mean `{name}`?"))
}

pub(super) fn upper_case(keyword: &str, span: &Span) -> Problem {
    Problem::new(span, "keywords are in lower case", format!("write `{}`", keyword.to_lowercase()))
}
