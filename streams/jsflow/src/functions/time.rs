//! Functions on times. None reads a clock, so a replay gives the same result.

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

use super::{Arguments, Builtin, strict};
use crate::fault::Fault;
use crate::value::{Evaluated, bounded_text};

const MAX_FORMAT_BYTES: usize = 256;

pub(super) const FUNCTIONS: &[Builtin] = &[
    strict("time(time)", |given| Ok(instant(given)?.as_millisecond().into())),
    strict("parse_time(text, format, zone?)", parse),
    strict("format_time(time, format?, zone?)", format),
    strict("truncate_time(time, unit, zone?)", truncate),
    strict("year(time, zone?)", |given| part(given, |time| time.year().into())),
    strict("month(time, zone?)", |given| part(given, |time| time.month().into())),
    strict("day(time, zone?)", |given| part(given, |time| time.day().into())),
    strict("hour(time, zone?)", |given| part(given, |time| time.hour().into())),
    strict("minute(time, zone?)", |given| part(given, |time| time.minute().into())),
    strict("second(time, zone?)", |given| part(given, |time| time.second().into())),
    strict("weekday(time, zone?)", |given| {
        part(given, |time| time.weekday().to_monday_one_offset().into())
    }),
];

fn instant(given: Arguments) -> Result<Timestamp, Fault> {
    let time =
        given.values[0].as_time().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    time.ok_or_else(|| given.refuse("needs epoch milliseconds or an RFC 3339 time"))
}

fn zone(given: Arguments, at: usize) -> Result<TimeZone, Fault> {
    let Some(name) = given.optional(at, Arguments::text)? else { return Ok(TimeZone::UTC) };
    let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
    zone.map_err(|_| given.refuse("needs a time zone such as \"Europe/Paris\" or \"+02:00\""))
}

fn zoned(given: Arguments, zone_at: usize) -> Result<Zoned, Fault> {
    Ok(instant(given)?.to_zoned(zone(given, zone_at)?))
}

fn part(given: Arguments, of: fn(Zoned) -> i64) -> Evaluated {
    Ok(of(zoned(given, 1)?).into())
}

fn parse(given: Arguments) -> Evaluated {
    let (text, format, zone) = (given.text(0)?, given.text(1)?, zone(given, 2)?);
    let time = jiff::fmt::strtime::parse(format, text).and_then(|parts| {
        parts.to_timestamp().or_else(|_| zone.to_timestamp(parts.to_datetime()?))
    });
    let time = time.map_err(|_| given.refuse("cannot read this string in that format"))?;
    Ok(time.as_millisecond().into())
}

fn format(given: Arguments) -> Evaluated {
    let Some(format) = given.optional(1, Arguments::text)? else {
        return bounded_text(&instant(given)?.to_string());
    };
    let time = zoned(given, 2)?;
    let text =
        (format.len() <= MAX_FORMAT_BYTES).then(|| jiff::fmt::strtime::format(format, &time));
    let text = text.and_then(Result::ok);
    bounded_text(&text.ok_or_else(|| given.refuse("needs a format such as \"%Y-%m-%d %H:%M\""))?)
}

fn truncate(given: Arguments) -> Evaluated {
    let time = zoned(given, 2)?;
    let whole_seconds = time.with().subsec_nanosecond(0);
    let days_into_week = jiff::Span::new().days(time.weekday().to_monday_zero_offset());
    let start = match given.text(1)? {
        "second" => whole_seconds.build(),
        "minute" => whole_seconds.second(0).build(),
        "hour" => whole_seconds.second(0).minute(0).build(),
        "day" => time.start_of_day(),
        "week" => time.checked_sub(days_into_week).and_then(|day| day.start_of_day()),
        "month" => time.first_of_month().and_then(|day| day.start_of_day()),
        "year" => time.first_of_year().and_then(|day| day.start_of_day()),
        _ => return Err(given.refuse("cuts to a second, minute, hour, day, week, month or year")),
    };
    let start = start.map_err(|_| given.refuse("leaves the range of the calendar"))?;
    Ok(start.timestamp().as_millisecond().into())
}
