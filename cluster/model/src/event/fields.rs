//! What the values of an event's `user`, `id` and `ts` mean, on a cluster and in files alike.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use serde_json::{Number, Value};

use super::EventError;
use crate::UserId;
use crate::limits::MAX_EVENT_ID_BYTES;

/// The years 1998 to 2286. Made-up milliseconds of up to ten days stay below it.
pub const EPOCH_SECONDS: Range<i64> = 900_000_000..10_000_000_000;
/// From 2^53 on, a float stands for several integers.
const MAX_EXACT_FLOAT: f64 = ((1u64 << f64::MANTISSA_DIGITS) - 1) as f64;

pub fn parse_user(value: &Value) -> Result<Option<UserId>, EventError> {
    let user = || UserId::from_foreign(&name_in(value)?);
    (!value.is_null()).then(|| user().ok_or(EventError::BadUser)).transpose()
}

pub fn parse_id(value: &Value) -> Result<Option<Cow<'_, str>>, EventError> {
    let id = || name_in(value).filter(|id| (1..=MAX_EVENT_ID_BYTES).contains(&id.len()));
    (!value.is_null()).then(|| id().ok_or(EventError::BadId)).transpose()
}

fn name_in(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => digits_of(number).map(Cow::Owned),
        _ => None,
    }
}

/// Takes `1001.0` too, as data frames write a column of integers that has gaps.
fn digits_of(number: &Number) -> Option<String> {
    if !number.is_f64() {
        return Some(number.to_string());
    }
    let float = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() <= MAX_EXACT_FLOAT)?;
    Some((float as i64).to_string())
}

/// Reads a `ts` field: epoch milliseconds, as a number or as digits in a string, or RFC 3339.
pub fn parse_time(value: &Value) -> Option<i64> {
    let millis = match count_in(value) {
        Some(count) => count,
        None => spelled_time(value.as_str()?.trim())?.as_millisecond(),
    };
    // The range of a calendar keeps later arithmetic far from overflow.
    Timestamp::from_millisecond(millis).ok().map(|_| millis)
}

pub(super) fn checked_time(value: &Value) -> Result<i64, EventError> {
    check_time_unit(value)?;
    parse_time(value).ok_or(EventError::BadTime)
}

/// Refuses a `ts` that is a time of our age in another unit than milliseconds.
pub fn check_time_unit(value: &Value) -> Result<(), EventError> {
    // A float past the range of integers is cut to their largest.
    let Some(count) = count_in(value).filter(|count| *count < i64::MAX) else { return Ok(()) };
    if is_date(count) {
        return Err(EventError::TimeUnit("a date as YYYYMMDD; give epoch milliseconds"));
    }
    let units = [
        (1, "epoch seconds; multiply by 1000"),
        (1_000_000, "epoch microseconds; divide by 1000"),
        (1_000_000_000, "epoch nanoseconds; divide by 1000000"),
    ];
    let unit = units.iter().find(|(per_second, _)| EPOCH_SECONDS.contains(&(count / per_second)));
    unit.map_or(Ok(()), |(_, name_and_fix)| Err(EventError::TimeUnit(name_and_fix)))
}

/// Whether these digits are a date as YYYYMMDD.
pub fn is_date(digits: i64) -> bool {
    (1970..2100).contains(&(digits / 10_000))
        && (1..=12).contains(&(digits / 100 % 100))
        && (1..=31).contains(&(digits % 100))
}

fn count_in(value: &Value) -> Option<i64> {
    match value {
        Value::Number(number) => number.as_i64().or_else(|| Some(number.as_f64()? as i64)),
        Value::String(text) => text.trim().parse().ok(),
        _ => None,
    }
}

/// Databases export the zone after a space, as `UTC` or as an offset.
fn spelled_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let (local, zone) = text.rsplit_once(' ')?;
        let is_utc = ["UTC", "GMT", "Z"].iter().any(|name| zone.eq_ignore_ascii_case(name));
        let offset = if is_utc { "Z" } else { zone };
        (is_utc || zone.starts_with(['+', '-'])).then(|| [local, offset].concat().parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_zone_may_follow_a_space() {
        for zone in ["Z", " UTC", " utc", " GMT", " Z", " +0000", " -00:00"] {
            let time = json!(format!("2023-11-14 22:13:20.123{zone}"));
            assert_eq!(parse_time(&time), Some(1_700_000_000_123), "{time}");
        }
        for time in ["2023-11-14 22:13:20 CST", "2023-11-14 UTC", "2023-11-14 22:13:20+01 UTC"] {
            assert_eq!(parse_time(&json!(time)), None, "{time}");
        }
    }

    #[test]
    fn a_float_names_someone_only_if_it_is_an_exact_integer() {
        assert_eq!(parse_user(&json!(1001.0)), Ok(UserId::parse("1001")));
        assert_eq!(parse_id(&json!(-7.0)), Ok(Some("-7".into())));
        for number in [1001.5, 9_007_199_254_740_992.0] {
            assert_eq!(parse_user(&json!(number)), Err(EventError::BadUser));
        }
    }
}
