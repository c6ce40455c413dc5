//! The time zone in which a budget's day runs.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use roost_model::ledger::{Day, HOUR_MS, Hour};

/// No zone's day is longer.
const LONGEST_DAY_MS: u64 = 27 * HOUR_MS;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Zone {
    pub name: String,
    rules: TimeZone,
}

impl Default for Zone {
    fn default() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }
}

impl Zone {
    pub fn parse(name: &str) -> Option<Self> {
        let rules = DateTimeParser::new().parse_time_zone(name).ok()?;
        let is_offset = name.starts_with(['+', '-']);
        // It would also take a POSIX rule, in which `UTC+2` is two hours behind UTC.
        (is_offset || rules.iana_name().is_some()).then(|| Self { name: name.into(), rules })
    }

    pub fn offset_minutes(&self, time_ms: u64) -> i16 {
        (self.rules.to_offset(instant(time_ms)).seconds() / 60) as i16
    }

    pub fn day_at(&self, time_ms: u64) -> Day {
        Hour::at(time_ms, self.offset_minutes(time_ms)).0
    }

    /// From the start of the day that holds this time, to the start of the next.
    pub fn day_around(&self, time_ms: u64) -> Range<u64> {
        let day = self.span_of(self.rules.to_datetime(instant(time_ms)).date());
        day.unwrap_or(time_ms..time_ms + LONGEST_DAY_MS)
    }

    pub fn span_of(&self, date: Date) -> Option<Range<u64>> {
        let start_of = |date: Date| {
            let start = date.to_zoned(self.rules.clone()).ok()?;
            Some(start.timestamp().as_millisecond().max(0) as u64)
        };
        let end = date.tomorrow().ok().and_then(start_of).unwrap_or(u64::MAX);
        Some(start_of(date)?..end)
    }
}

fn instant(time_ms: u64) -> Timestamp {
    Timestamp::from_millisecond(time_ms as i64).unwrap_or(Timestamp::MAX)
}
