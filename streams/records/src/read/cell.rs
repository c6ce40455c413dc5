//! What one cell of a table looks like, before its column is known.

use std::borrow::Cow;

/// How programs and people write "no value" in a column of numbers.
const PLACEHOLDERS: [&str; 11] =
    ["null", "none", "na", "n/a", "nan", "\\n", "-", "#n/a", "#div/0!", "#value!", "#ref!"];
/// What a spreadsheet's number formats put round the digits.
const DECORATIONS: [char; 12] =
    ['$', '€', '£', '¥', '%', '(', ')', '-', '\u{2212}', '.', ' ', '\u{a0}'];
/// What may stand between thousands when the decimal mark is not a point.
const GROUP_SEPARATORS: [char; 5] = ['.', ' ', '\u{a0}', '\u{202f}', '\''];
/// No float has more significant digits.
const MAX_FLOAT_DIGITS: usize = 767;
/// Spreadsheets give an exponent to an integer from here on, and drop digits.
const FIRST_ROUNDED: f64 = 1e11;
/// From here on a float stands for several integers.
const FIRST_INEXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CellFormat {
    Empty,
    Placeholder,
    Boolean,
    /// `12`, `1e6`
    Whole,
    /// `1.5`
    Point,
    /// `1.234`
    PointOrThousands,
    /// `1,5`, `1.234,56`
    Comma,
    /// `1,234`
    CommaOrThousands,
    /// `1,234.56`, `1,234,567`
    CommaThousands,
    /// `1.234.567`, `1 234`: a number only among decimal commas, or else an address or a phone.
    Grouped,
    /// `$5`, `5%`, `(5)`, `.5`
    Decorated,
    /// `1854093321.1700000001`, which has more digits than a number holds.
    Long,
    /// `1.23457E+11` as an id, whose other digits are gone.
    Rounded,
    Text,
}

impl CellFormat {
    pub const COUNT: usize = Self::Text as usize + 1;

    /// Classifies a trimmed cell.
    pub fn of(cell: &str) -> Self {
        match Self::of_rounded(cell) {
            Self::Whole | Self::Point if loses_digits(cell) => Self::Long,
            Self::Comma if loses_digits(&with_decimal_point(cell)) => Self::Long,
            format => format,
        }
    }

    /// Classifies a cell whose number may lose the digits that a float does not hold.
    pub fn of_rounded(cell: &str) -> Self {
        let is_decorated = || {
            let digits = cell.trim_matches(DECORATIONS);
            digits.len() < cell.len() && digits.split([',', '.']).all(is_digits)
        };
        match Self::of_plain(cell) {
            Self::Text if is_decorated() => Self::Decorated,
            format => format,
        }
    }

    /// Classifies a cell in a column of ids, where only an integer is a number.
    pub fn of_id(cell: &str) -> Self {
        match Self::of(cell) {
            Self::Whole | Self::Point | Self::Comma if integer_id(cell).is_some() => Self::Whole,
            Self::Whole | Self::Point | Self::Comma if cell.contains('+') => Self::Rounded,
            Self::Whole | Self::Point | Self::Comma | Self::PointOrThousands => Self::Long,
            format => format,
        }
    }

    fn of_plain(cell: &str) -> Self {
        let is = |word: &str| cell.eq_ignore_ascii_case(word);
        let unsigned = cell.strip_prefix('-').unwrap_or(cell);
        match cell {
            "" => Self::Empty,
            _ if unsigned.starts_with(|first: char| first.is_ascii_digit()) => {
                Self::of_digits(cell, unsigned)
            }
            _ if is("true") || is("false") => Self::Boolean,
            _ if PLACEHOLDERS.into_iter().any(is) => Self::Placeholder,
            _ => Self::Text,
        }
    }

    fn of_digits(cell: &str, unsigned: &str) -> Self {
        if is_number(cell) {
            return match cell.contains('.') {
                false => Self::Whole,
                true if is_grouped(unsigned, '.') => Self::PointOrThousands,
                true => Self::Point,
            };
        }
        let has_groups =
            |digits| GROUP_SEPARATORS.into_iter().any(|separator| is_grouped(digits, separator));
        let Some((whole, fraction)) = unsigned.split_once(',') else {
            let is_number = has_groups(unsigned) && is_number(&with_decimal_point(cell));
            return if is_number { Self::Grouped } else { Self::Text };
        };
        let (before_point, after_point) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        if is_grouped(before_point, ',') && is_digits(after_point) {
            return if fraction.len() == 3 { Self::CommaOrThousands } else { Self::CommaThousands };
        }
        let is_decimal =
            (is_digits(whole) || has_groups(whole)) && !fraction.contains(GROUP_SEPARATORS);
        if is_decimal && is_number(&with_decimal_point(cell)) { Self::Comma } else { Self::Text }
    }

    /// Whether it is a number or a boolean, and so no name for a column.
    pub fn is_value(self) -> bool {
        !matches!(self, Self::Empty | Self::Placeholder | Self::Text)
    }

    pub fn has_comma(self) -> bool {
        matches!(self, Self::Comma | Self::CommaOrThousands | Self::CommaThousands)
    }
}

/// Respells a number whose decimal mark, if any, is a comma.
pub(super) fn with_decimal_point(cell: &str) -> String {
    cell.replace(GROUP_SEPARATORS, "").replace(',', ".")
}

/// A JSON number that survives parsing: an integer within 64 bits, or a finite float.
fn is_number(text: &str) -> bool {
    let is_exact = |number: serde_json::Number| {
        !number.is_f64() || text == "-0" || text.contains(['.', 'e', 'E'])
    };
    text.parse().is_ok_and(is_exact)
}

/// Whether the float that is nearest to this JSON number gives other digits back.
fn loses_digits(number: &str) -> bool {
    let is_short = number.len() <= f64::DIGITS as usize && !number.contains(['e', 'E']);
    if is_short || is_digits(number.trim_start_matches('-')) {
        return false;
    }
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let (given, Ok(float)) = (significant(number), number.parse::<f64>()) else { return true };
    // Programs print a float with the fewest digits that identify it, or with a fixed number.
    let decimals = given.len().clamp(1, MAX_FLOAT_DIGITS) - 1;
    significant(&format!("{float:e}")) != given
        && significant(&format!("{float:.decimals$e}")) != given
}

/// The digits of a number that is an integer: `1001`, pandas' `1001.0`, R's `1e+05` or Java's `1.2E7`.
pub(super) fn integer_id(cell: &str) -> Option<Cow<'_, str>> {
    let whole = match cell.split_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => cell,
    };
    if is_digits(whole.trim_start_matches('-')) {
        return is_number(whole).then_some(whole.into());
    }
    // Without a sign or a point, such as in `12E4`, the exponent may be a hexadecimal digit.
    let exact_below = match (cell.contains('+'), cell.contains('.') && cell.contains('E')) {
        (true, _) => FIRST_ROUNDED,
        (_, true) => FIRST_INEXACT,
        _ => return None,
    };
    let float: f64 = cell.parse().ok()?;
    (float.fract() == 0.0 && float.abs() < exact_below).then(|| float.to_string().into())
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped(digits: &str, separator: char) -> bool {
    digits.split_once(separator).is_some_and(|(first, rest)| {
        let leads = is_digits(first) && first.len() <= 3 && !first.starts_with('0');
        leads && rest.split(separator).all(|group| group.len() == 3 && is_digits(group))
    })
}
