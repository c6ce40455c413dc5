//! Amounts as integers, so that sums and comparisons are exact.

/// Converts to billionths of a unit. An impression's cost in these is its CPM in millionths.
pub fn nanos(amount: f64) -> i128 {
    i128::from((amount * 1e9).round() as i64)
}

/// Converts to millionths, rounding up.
pub fn micros_from(nanos: i128) -> u64 {
    u64::try_from(nanos).map_or(0, |nanos| nanos.div_ceil(1000))
}

/// Formats millionths as a decimal with no trailing zeros.
pub fn micros_text(micros: u64) -> String {
    let text = format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

pub fn nanos_text(nanos: i128) -> String {
    let (sign, size) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    format!("{sign}{}.{:09}", size / 1_000_000_000, size % 1_000_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_every_decimal() {
        assert_eq!([0.1 * 3.0, 1.000001].map(nanos), [300_000_000, 1_000_001_000]);
        assert_eq!([-1, 1000, 1001].map(micros_from), [0, 1, 2]);
        let texts = [0, 1, 2_500_000, 10_000_000].map(micros_text);
        assert_eq!(texts, ["0", "0.000001", "2.5", "10"]);
        assert_eq!(nanos_text(-3_750_000), "-0.003750000");
    }
}
