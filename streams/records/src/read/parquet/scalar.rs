//! One stored value as JSON, by its column's type.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use jiff::civil::{Date, Time};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::schema::types::ColumnDescriptor;
use roost_text::replace_lone_surrogates;
use serde_json::value::RawValue;

use crate::format::{DAY_MS, EPOCH, Temporal};

#[derive(Clone, Copy)]
pub(super) enum Stored<'v> {
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Float(f32),
    Double(f64),
    Bytes(&'v [u8]),
}

#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Plain,
    Unsigned,
    Text,
    Json,
    Uuid,
    Float16,
    Interval,
    Decimal {
        scale: usize,
    },
    Date,
    /// A date in the column `ts`, which must give a time.
    Midnight,
    Time {
        per_ms: i64,
    },
    Timestamp {
        per_ms: i64,
        is_utc: bool,
    },
}

impl Scalar {
    pub fn of(column: &ColumnDescriptor) -> Result<Self, ()> {
        let per_ms = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1_000_000,
        };
        let timestamp = |per_ms| Self::Timestamp { per_ms, is_utc: true };
        // The crate gives the converted type of each logical one that has any.
        Ok(match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => {
                Self::Timestamp { per_ms: per_ms(&it.unit), is_utc: it.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(it)), _) => Self::Time { per_ms: per_ms(&it.unit) },
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Float16,
            (_, ConvertedType::UTF8 | ConvertedType::ENUM) => Self::Text,
            (_, ConvertedType::JSON) => Self::Json,
            (_, ConvertedType::INTERVAL) => Self::Interval,
            (_, ConvertedType::DECIMAL) => {
                let scale = u8::try_from(column.type_scale()).map_err(drop)?;
                Self::Decimal { scale: scale.into() }
            }
            (_, ConvertedType::DATE) if column.path().parts() == ["ts"] => Self::Midnight,
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::TIME_MILLIS) => Self::Time { per_ms: 1 },
            (_, ConvertedType::TIME_MICROS) => Self::Time { per_ms: 1000 },
            (_, ConvertedType::TIMESTAMP_MILLIS) => timestamp(1),
            (_, ConvertedType::TIMESTAMP_MICROS) => timestamp(1000),
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ if column.physical_type() == Type::INT96 => timestamp(1),
            _ => Self::Plain,
        })
    }

    pub fn temporal(self) -> Option<Temporal> {
        match self {
            Self::Timestamp { is_utc, .. } => Some(Temporal::Timestamp { is_utc }),
            Self::Midnight => Some(Temporal::Timestamp { is_utc: false }),
            Self::Date => Some(Temporal::Date),
            _ => None,
        }
    }

    /// An error completes a sentence about the column.
    #[inline]
    pub fn push_json(self, stored: Stored, out: &mut String) -> Result<(), &'static str> {
        match (self, stored) {
            (_, Stored::Bool(truth)) => out.push_str(if truth { "true" } else { "false" }),
            // serde_json gives null for NaN and the infinities.
            (_, Stored::Float(float)) => out.extend(serde_json::to_string(&float)),
            (_, Stored::Double(float)) => out.extend(serde_json::to_string(&float)),
            (Self::Unsigned, Stored::Int32(int)) => push_integer(int as u32, out),
            (Self::Unsigned, Stored::Int64(int)) => push_integer(int as u64, out),
            (_, Stored::Int32(int)) => self.push_count(int.into(), out),
            (_, Stored::Int64(int)) => self.push_count(int, out),
            (_, Stored::Bytes(bytes)) => self.push_bytes(bytes, out)?,
        }
        Ok(())
    }

    #[inline]
    fn push_count(self, count: i64, out: &mut String) {
        // A value outside the calendar, such as DuckDB's `infinity`, has no spelling.
        let mut push_spelled = |text: Option<String>| match text {
            Some(text) => push_text(&text, out),
            None => out.push_str("null"),
        };
        match self {
            Self::Date => {
                let since = SignedDuration::from_millis(count.saturating_mul(DAY_MS));
                push_spelled(EPOCH.checked_add(since).ok().as_ref().map(Date::to_string));
            }
            Self::Time { per_ms } => {
                let since = SignedDuration::from_nanos(count.saturating_mul(1_000_000 / per_ms));
                push_spelled(Time::midnight().checked_add(since).ok().map(|it| it.to_string()));
            }
            Self::Timestamp { .. } if count.unsigned_abs() >= i64::MAX as u64 => push_spelled(None),
            Self::Timestamp { per_ms, .. } => push_integer(count.div_euclid(per_ms), out),
            Self::Midnight => push_integer(count.saturating_mul(DAY_MS), out),
            Self::Decimal { scale } => push_decimal(count.into(), scale, out),
            _ => push_integer(count, out),
        }
    }

    #[inline]
    fn push_bytes(self, bytes: &[u8], out: &mut String) -> Result<(), &'static str> {
        let text = || str::from_utf8(bytes).map_err(|_| "has text that is not UTF-8");
        let misfit = "has a value of the wrong length";
        match self {
            Self::Text => push_text(text()?, out),
            Self::Json => {
                let json = replace_lone_surrogates(text()?);
                let json = serde_json::from_str::<&RawValue>(&json);
                out.push_str(json.map_err(|_| "has a value that is not valid JSON")?.get());
            }
            Self::Uuid => {
                push_text(&uuid::Uuid::from_slice(bytes).map_err(|_| misfit)?.to_string(), out);
            }
            Self::Float16 => {
                let bits = u16::from_le_bytes(bytes.try_into().map_err(|_| misfit)?);
                out.extend(serde_json::to_string(&float_of_half(bits)));
            }
            Self::Interval => {
                let (&[months, days, ms], []) = bytes.as_chunks() else { return Err(misfit) };
                let [months, days, ms] = [months, days, ms].map(u32::from_le_bytes);
                let _ = write!(out, r#"{{"months":{months},"days":{days},"milliseconds":{ms}}}"#);
            }
            Self::Decimal { scale } => {
                let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
                let next = |sum: i128, byte: &u8| Some(sum.checked_mul(256)? + i128::from(*byte));
                let digits = bytes.iter().try_fold(sign, next);
                push_decimal(digits.ok_or("has a number of more than 38 digits")?, scale, out);
            }
            _ => push_text(&STANDARD.encode(bytes), out),
        }
        Ok(())
    }
}

#[inline]
pub(super) fn push_text(text: &str, out: &mut String) {
    if text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        out.extend(serde_json::to_string(text));
    } else {
        out.push('"');
        out.push_str(text);
        out.push('"');
    }
}

#[inline]
fn push_integer(integer: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(integer));
}

fn push_decimal(unscaled: i128, scale: usize, out: &mut String) {
    if scale > 0 {
        let digits = format!("{:0>1$}", unscaled.unsigned_abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        out.extend([if unscaled < 0 { "-" } else { "" }, whole, ".", fraction]);
    } else if (i64::MIN.into()..=u64::MAX.into()).contains(&unscaled) {
        push_integer(unscaled, out);
    } else {
        // So long an integer is an id, and a float would make several of them one.
        push_text(&unscaled.to_string(), out);
    }
}

fn float_of_half(bits: u16) -> f32 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 0x1f), f32::from(bits & 0x3ff));
    let magnitude = match exponent {
        0 => fraction * 2f32.powi(-24),
        0x1f => f32::NAN,
        _ => (1024.0 + fraction) * 2f32.powi(exponent - 25),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}
