//! Finds numbers in `ts` that are valid as epoch milliseconds, but were meant as something else.

use std::ops::Range;

use roost_model::{EPOCH_SECONDS, is_date};

use crate::diagnostic::printable;
use crate::value::Value;

/// The years 1990 to 2099.
const PLAUSIBLE: Range<i64> = 631_152_000_000..4_102_444_800_000;
/// The years 2008 to 2039 in seconds, which are eleven days of 1970 in milliseconds.
const SURELY_SECONDS: Range<i64> = 1_200_000_000..2_200_000_000;
/// The years 2000 to 2049, in days since 1900.
const SPREADSHEET_DAYS: Range<i64> = 36_526..54_789;
const IN_SECONDS: &str = "epoch seconds; multiply by 1000, or write RFC 3339";

struct TimeFormat {
    fits: fn(i64) -> bool,
    /// Whether a file of nothing else cannot mean milliseconds.
    is_sure: bool,
    name_and_fix: &'static str,
}

/// The formats that a `ts` may be mistaken for. The first that fits counts.
const TIME_FORMATS: [TimeFormat; 5] = [
    TimeFormat {
        fits: |time| SURELY_SECONDS.contains(&time),
        is_sure: true,
        name_and_fix: IN_SECONDS,
    },
    TimeFormat {
        fits: |time| EPOCH_SECONDS.contains(&time),
        is_sure: false,
        name_and_fix: IN_SECONDS,
    },
    TimeFormat {
        fits: is_date,
        is_sure: true,
        name_and_fix: "a date as YYYYMMDD; write RFC 3339, such as 2023-11-14T00:00:00Z",
    },
    TimeFormat {
        fits: |time| is_date(time / 1_000_000) || is_date(time / 10_000),
        is_sure: false,
        name_and_fix: "a date and time as YYYYMMDDhhmmss; write RFC 3339, such as 2023-11-14T22:13:20Z",
    },
    TimeFormat {
        // Made-up times are round, or just short of that.
        fits: |time| SPREADSHEET_DAYS.contains(&time) && !matches!(time % 500, 0 | 499),
        is_sure: false,
        name_and_fix: "a spreadsheet's count of days; write RFC 3339, such as 2023-11-14T22:13:20Z",
    },
];

pub(super) struct SuspectTime {
    /// The index of the first event that shows it.
    pub index: usize,
    pub cause: String,
    /// Whether the times are surely wrong. Otherwise they may be meant as they are.
    pub is_sure: bool,
}

pub(super) fn is_plausible(time: i64) -> bool {
    PLAUSIBLE.contains(&time)
}

/// Takes the times of one file's events, in its order.
pub(super) fn find_suspect_time(times: impl Iterator<Item = i64> + Clone) -> Option<SuspectTime> {
    let odd = times.clone().enumerate().filter(|(_, time)| !PLAUSIBLE.contains(time));
    let (first, _) = odd.clone().next()?;
    if times.clone().any(|time| PLAUSIBLE.contains(&time)) {
        return TIME_FORMATS.iter().find_map(|format| {
            let (index, time) = odd.clone().find(|(_, time)| (format.fits)(*time))?;
            let cause = format!("unlike others, this `ts` looks like {}", format.name_and_fix);
            Some(SuspectTime { index, cause, is_sure: SURELY_SECONDS.contains(&time) })
        });
    }
    // A few days or seconds may fall on round numbers.
    let is_mostly = |format: &&TimeFormat| {
        let misfits = times.clone().filter(|time| !(format.fits)(*time));
        misfits.count() * 10 <= times.clone().count()
    };
    let format = TIME_FORMATS.iter().find(is_mostly)?;
    let is_every = times.clone().all(format.fits);
    let how_many = if is_every { "every" } else { "nearly every" };
    Some(SuspectTime {
        index: times.clone().position(format.fits).unwrap_or(first),
        cause: format!("{how_many} `ts` looks like {}", format.name_and_fix),
        is_sure: is_every && format.is_sure,
    })
}

/// RFC 3339 leaves no doubt, whatever time it gives.
pub(super) fn is_spelled_out(event: &str) -> bool {
    let event = serde_json::from_str(event).unwrap_or(Value::Null);
    matches!(event.field("ts"), Value::Text(text) if text.contains(':'))
}

/// Why an event has no time, with the field that may hold it.
pub(super) fn missing_time(event: &str) -> String {
    let cause = "the event has no `ts`, the field that gives its time";
    let Ok(Value::Object(fields)) = serde_json::from_str(event) else { return cause.into() };
    let named = |is_near: fn(&str) -> bool| {
        fields.iter().map(|(name, _)| name).find(|name| is_near(&name.trim().to_lowercase()))
    };
    let near = named(|name| name == "ts")
        .or_else(|| named(|name| name.contains("time") || name.starts_with("date")));
    match near.filter(|name| name.as_str() != "ts") {
        Some(name) => format!("{cause}; if that is `{}`, rename it", printable(name)),
        None => cause.into(),
    }
}
