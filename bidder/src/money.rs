//! Amounts in integer micros, and their currencies.

use std::fmt;

const PER_UNIT: f64 = 1e6;
/// Up to here, a double holds every amount of micros exactly.
const MAX_UNITS: f64 = 1e9;

/// Millionths of a unit of some currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Micros(pub u64);

impl Micros {
    pub fn nearest(text: &str) -> Option<Self> {
        read(text).map(|(micros, _)| micros)
    }

    /// For floors, which a bid must not miss by a fraction of a micro.
    pub fn rounded_up(text: &str) -> Option<Self> {
        read(text).map(|(micros, units)| Self(micros.0 + u64::from(micros.units() < units)))
    }

    /// `None` if `text` has more than six decimals.
    pub fn exact(text: &str) -> Option<Self> {
        read(text).filter(|(micros, units)| micros.units() == *units).map(|(micros, _)| micros)
    }

    /// For JSON. It prints as the exact decimal.
    pub fn units(self) -> f64 {
        self.0 as f64 / PER_UNIT
    }
}

fn read(text: &str) -> Option<(Micros, f64)> {
    let units = text.trim().parse().ok().filter(|units| (0.0..=MAX_UNITS).contains(units))?;
    Some((Micros((units * PER_UNIT).round() as u64), units))
}

/// An ISO 4217 code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Currency([u8; 3]);

impl Currency {
    /// OpenRTB's default.
    pub const USD: Self = Self(*b"USD");

    pub fn parse(text: &str) -> Option<Self> {
        let code: [u8; 3] = text.trim().as_bytes().try_into().ok()?;
        code.iter()
            .all(u8::is_ascii_alphabetic)
            .then(|| Self(code.map(|it| it.to_ascii_uppercase())))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_decimals_are_exact_and_a_seventh_raises_a_floor() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let micros = random.u64(..10_000_000_000);
            let text = format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000);
            assert_eq!(Micros::exact(&text), Some(Micros(micros)));
            assert_eq!(Micros::rounded_up(&text), Some(Micros(micros)));
            assert_eq!(Micros::rounded_up(&format!("{text}1")), Some(Micros(micros + 1)));
            assert_eq!(Micros::exact(&format!("{text}1")), None);
        }
    }
}
