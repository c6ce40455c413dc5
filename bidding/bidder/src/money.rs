//! Amounts in integer micros, and their currencies.

use foldhash::HashMap;

const PER_UNIT: f64 = 1e6;
/// Up to here, a double holds every amount of micros exactly.
const MAX_UNITS: f64 = 1e9;
/// An amount with more decimals came out of a calculation.
const MAX_MEANT_DECIMALS: usize = 7;

/// Millionths of a unit of some currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Micros(pub u64);

impl Micros {
    pub const MAX: Self = Self((MAX_UNITS * PER_UNIT) as u64);

    /// Converts an amount. Returns `None` if it is negative or too large.
    pub fn of_units(units: f64) -> Option<Self> {
        (0.0..=MAX_UNITS).contains(&units).then(|| Self((units * PER_UNIT).round() as u64))
    }

    pub fn nearest(text: &str) -> Option<Self> {
        Self::of_units(without_noise(read(text)?.1))
    }

    /// Parses a floor, rounding up, so that a bid cannot miss it by a fraction of a micro.
    pub fn rounded_up(text: &str) -> Option<Self> {
        let units = without_noise(read(text)?.1);
        Self::of_units(units).map(|micros| Self(micros.0 + u64::from(micros.units() < units)))
    }

    /// Whether `text` is this amount, rounded to the decimals that `text` has. Its writer may have
    /// kept the amount in single precision.
    pub fn rounds_to(self, text: &str) -> bool {
        let text = text.trim();
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let written = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i64);
        let decimals = written.saturating_sub(exponent.parse().unwrap_or(0)).clamp(0, 6) as u32;
        let step = 10u64.pow(6 - decimals);
        let single = Self::of_units(f64::from(self.units() as f32));
        [Some(self), single].into_iter().flatten().any(|amount| {
            read(text).is_some_and(|(micros, _)| micros.0 == (amount.0 + step / 2) / step * step)
        })
    }

    /// Parses an amount that has at most six decimals.
    pub fn exact(text: &str) -> Option<Self> {
        read(text).filter(|(micros, units)| micros.units() == *units).map(|(micros, _)| micros)
    }

    /// Returns the amount as a float, which JSON prints as the exact decimal.
    pub fn units(self) -> f64 {
        self.0 as f64 / PER_UNIT
    }
}

fn read(text: &str) -> Option<(Micros, f64)> {
    let units = text.trim().parse().ok()?;
    Some((Micros::of_units(units)?, units))
}

/// The amount that was meant, where binary floating point has left digits past the sixth decimal.
fn without_noise(units: f64) -> f64 {
    let in_micros = |units: f64| (units * PER_UNIT).round() / PER_UNIT;
    let nearest = in_micros(units);
    if nearest == units {
        return units;
    }
    let (text, single) = (units.to_string(), units as f32);
    let decimals = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    // A single that was printed in full. Above 16, its error can pass half a micro.
    let shortest = single.to_string().parse().unwrap_or(units);
    let is_single = f64::from(single) == units || format!("{single:.decimals$}") == text;
    if is_single && in_micros(shortest) == shortest {
        return shortest;
    }
    let is_near = (units - nearest).abs() <= units * f64::from(2.0 * f32::EPSILON);
    if decimals > MAX_MEANT_DECIMALS && is_near { nearest } else { units }
}

/// How many impressions one bid buys, in millionths. A screen in a street counts for many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quantity(pub u64);

impl Quantity {
    pub const ONE: Self = Self(PER_UNIT as u64);

    pub fn parse(text: &str) -> Option<Self> {
        Micros::nearest(text).filter(|it| it.0 > 0).map(|it| Self(it.0))
    }

    /// Returns the cost in nanos. A price is a CPM, so each micro of it is a nano for an impression.
    pub fn cost_at(self, price: Micros) -> u64 {
        scaled(price.0, self.0, Self::ONE.0)
    }
}

/// `amount * by / over`, to the nearest.
pub(crate) fn scaled(amount: u64, by: u64, over: u64) -> u64 {
    let over = u128::from(over.max(1));
    u64::try_from((u128::from(amount) * u128::from(by) + over / 2) / over).unwrap_or(u64::MAX)
}

/// What a unit of each currency is worth, in billionths of a US dollar.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rates(pub HashMap<Currency, u64>);

impl Rates {
    pub const DOLLAR: u64 = 1_000_000_000;

    pub fn of(&self, currency: Currency) -> Option<u64> {
        if currency == Currency::USD { Some(Self::DOLLAR) } else { self.0.get(&currency).copied() }
    }

    /// Orders amounts by their worth. That means nothing between currencies that have no rates.
    pub fn rank_of(&self, amount: Micros, currency: Currency) -> u128 {
        u128::from(amount.0) * u128::from(self.of(currency).unwrap_or(1))
    }

    pub fn converts(&self, from: Currency, to: Currency) -> bool {
        from == to || self.of(from).and(self.of(to)).is_some()
    }

    /// Converts and rounds down, as a price must not grow.
    pub fn down(&self, amount: Micros, from: Currency, to: Currency) -> Option<Micros> {
        self.convert(amount, from, to, |worth, rate| worth / rate)
    }

    /// Converts and rounds up, as a floor must not shrink. Zero needs no rate.
    pub fn up(&self, amount: Micros, from: Currency, to: Currency) -> Option<Micros> {
        if amount.0 == 0 { Some(amount) } else { self.convert(amount, from, to, u128::div_ceil) }
    }

    fn convert(
        &self,
        amount: Micros,
        from: Currency,
        to: Currency,
        divide: impl Fn(u128, u128) -> u128,
    ) -> Option<Micros> {
        if from == to {
            return Some(amount);
        }
        let worth = u128::from(amount.0) * u128::from(self.of(from)?);
        Some(Micros(divide(worth, self.of(to)?.into()).try_into().unwrap_or(u64::MAX)))
    }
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

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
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
            assert_eq!(Micros::exact(&format!("{text}1")), None);
            let longer = format!("{text}1");
            let is_a_single = format!("{:.7}", longer.parse::<f32>().unwrap()) == longer;
            assert!(is_a_single || Micros::rounded_up(&longer) == Some(Micros(micros + 1)));
        }
    }

    #[test]
    fn every_price_in_cents_survives_singles_and_sums_of_doubles() {
        for cents in 1..20_000u32 {
            let (single, double) = (cents as f32 / 100.0, f64::from(cents) * 0.01);
            let next = f64::from(cents) / 100.0;
            let texts = [f64::from(single), double, next.next_up()].map(|it| it.to_string());
            for text in texts.into_iter().chain([format!("{single:.9}")]) {
                let meant = Some(Micros(u64::from(cents) * 10_000));
                assert_eq!(
                    [Micros::rounded_up(&text), Micros::nearest(&text)],
                    [meant; 2],
                    "{text}"
                );
            }
        }
    }
}
