//! Sums without rounding, so that taking a number out undoes putting it in, in any order.

use super::operators::calculate;
use crate::codec::{Reader, Writer};
use crate::fault::Fault;
use crate::syntax::{Aggregate, Operator};
use crate::value::Value;
use crate::value::number::{self, Num};

/// Every float is a whole multiple of 2^-1074, so this is the bit that stands for 1.
const UNIT_BIT: usize = 1074;
const DIGIT_BITS: usize = 32;
/// Room for the largest float, 2^64 times over.
const DIGITS: usize = 70;
const FRACTION_BITS: usize = 52;

#[derive(Clone, Default)]
pub(crate) struct ExactSum {
    count: i64,
    float_count: i64,
    integers: i128,
    /// The floats' total in base 2^32, as (place, digit) with no zeros. Carries wait for a read.
    floats: Vec<(usize, i128)>,
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, number: Num) {
        self.count += 1;
        let float = match number {
            Num::Int(int) => return self.integers += int,
            Num::Float(float) => float,
        };
        self.float_count += 1;
        let exponent = (float.abs().to_bits() >> FRACTION_BITS) as usize;
        let fraction = i128::from(float.to_bits() & ((1 << FRACTION_BITS) - 1));
        let mantissa = fraction | i128::from(exponent > 0) << FRACTION_BITS;
        let bit = exponent.saturating_sub(1);
        let amount = mantissa << (bit % DIGIT_BITS);
        self.add_digit(bit / DIGIT_BITS, if float < 0.0 { -amount } else { amount });
    }

    /// `sign` is 1 to add the other's numbers and -1 to take them out.
    pub fn merge(&mut self, other: &Self, sign: i64) {
        self.count += other.count * sign;
        self.float_count += other.float_count * sign;
        self.integers += other.integers * i128::from(sign);
        for &(place, digit) in &other.floats {
            self.add_digit(place, digit * i128::from(sign));
        }
    }

    fn add_digit(&mut self, place: usize, amount: i128) {
        match self.floats.iter_mut().find(|(own, _)| *own == place) {
            Some((_, digit)) => *digit += amount,
            None => self.floats.push((place, amount)),
        }
        self.floats.retain(|(_, digit)| *digit != 0);
    }

    pub fn count(&self) -> i64 {
        self.count
    }

    /// Returns floats whose sum is exactly the total, the largest first.
    pub fn terms(&self) -> Vec<f64> {
        let mut rest = self.clone();
        Vec::from_iter(std::iter::from_fn(|| {
            let term = Some(rest.rounded()).filter(|term| term.is_finite() && *term != 0.0)?;
            rest.add(Num::Float(-term));
            Some(term)
        }))
    }

    pub fn write(&self, out: &mut Writer) {
        out.int(self.count);
        out.int(self.float_count);
        out.wide(self.integers);
        out.list(&self.floats, |out, (place, digit)| {
            out.byte(*place as u8);
            out.wide(*digit);
        });
    }

    pub fn read(from: &mut Reader) -> Option<Self> {
        let (count, float_count, integers) = (from.int()?, from.int()?, from.wide()?);
        let place = |from: &mut Reader| from.byte().map(usize::from).filter(|it| *it < DIGITS);
        let floats = from.list(|from| Some((place(from)?, from.wide()?)))?;
        Some(Self { count, float_count, integers, floats })
    }

    /// Returns the result of `sum` or `avg`.
    pub fn result(&self, function: Aggregate) -> Result<Value, Fault> {
        if function == Aggregate::Avg { self.mean() } else { self.total() }
    }

    fn total(&self) -> Result<Value, Fault> {
        match (self.count, self.float_count) {
            (0, _) => Ok(Value::Null),
            (_, 0) => number::integer(self.integers),
            _ => number::float(self.rounded()),
        }
    }

    fn mean(&self) -> Result<Value, Fault> {
        match (self.count, self.float_count) {
            (0, _) => Ok(Value::Null),
            (count, 0) => {
                calculate(Num::Int(self.integers), Operator::Divide, Num::Int(count.into()))
            }
            (count, _) => number::float(self.rounded() / count as f64),
        }
    }

    /// The float nearest to the total, or an infinity.
    pub fn rounded(&self) -> f64 {
        if let Some(float) = self.rounded_if_short() {
            return float;
        }
        match self.digits(1) {
            Some(digits) => nearest_float(&digits),
            None => self.digits(-1).map_or(f64::NAN, |digits| -nearest_float(&digits)),
        }
    }

    /// Most totals are of floats alone, and fit one integer at the scale of their lowest digit.
    fn rounded_if_short(&self) -> Option<f64> {
        let low =
            self.floats.iter().map(|(place, _)| *place).min().filter(|_| self.integers == 0)?;
        let total = self.floats.iter().try_fold(0_i128, |total, (place, digit)| {
            let shift = Some((place - low) * DIGIT_BITS).filter(|shift| *shift < 127)?;
            total.checked_add(digit.checked_mul(1 << shift)?)
        })?;
        // Within this range the scaling is exact.
        let exponent = (low * DIGIT_BITS) as i64 - UNIT_BIT as i64;
        let scale = f64::from_bits(((exponent + 1023) as u64) << FRACTION_BITS);
        (-800..800).contains(&exponent).then_some(total as f64 * scale)
    }

    /// The total times `sign`, lowest digit first; `None` if that is negative.
    fn digits(&self, sign: i128) -> Option<[u32; DIGITS]> {
        let mut wide = [0; DIGITS];
        wide[UNIT_BIT / DIGIT_BITS] = self.integers << (UNIT_BIT % DIGIT_BITS);
        for (place, digit) in &self.floats {
            wide[*place] += digit;
        }
        let mut carry = 0;
        let digits = wide.map(|digit| {
            let sum = carry + digit * sign;
            carry = sum >> DIGIT_BITS;
            sum as u32
        });
        (carry == 0).then_some(digits)
    }
}

fn nearest_float(digits: &[u32; DIGITS]) -> f64 {
    let Some(top) = digits.iter().rposition(|digit| *digit != 0) else { return 0.0 };
    let low = top.saturating_sub(3);
    let leading = digits[low..=top]
        .iter()
        .rev()
        .fold(0, |high, digit| high << DIGIT_BITS | u128::from(*digit));
    // The lowest bit stands for all that is cut off, which decides a tie.
    let leading = leading | u128::from(digits[..low].iter().any(|digit| *digit != 0));
    // Scaling by powers of two is exact. One power alone could be out of a float's range.
    let exponent = (low * DIGIT_BITS) as i64 - UNIT_BIT as i64;
    let power_of_two = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << FRACTION_BITS);
    leading as f64 * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(floats: &[f64]) -> Option<f64> {
        let mut sum = ExactSum::default();
        floats.iter().for_each(|float| sum.add(Num::Float(*float)));
        sum.total().ok().and_then(|total| Num::of(&total)).map(Num::float)
    }

    #[test]
    fn a_pair_rounds_as_the_processor_does_whatever_else_came_and_went() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bits = random.u64(..) >> random.choice([0, 0, 0, 11]).unwrap();
            let near = bits ^ random.u64(..1 << 58) ^ random.u64(..2) << 63;
            let [a, b, passing] = [bits, near, random.u64(..)].map(f64::from_bits);
            if [a, b, passing].iter().all(|float| float.is_finite()) {
                let expected = Some(a + b).filter(|sum| sum.is_finite());
                assert_eq!(total(&[a, passing, b, -passing]), expected, "{a:e} + {b:e}");
            }
        }
    }

    #[test]
    fn the_total_is_rounded_once() {
        assert_eq!(total(&[0.1; 10]), Some(1.0));
        assert_eq!(total(&[f64::MAX, f64::MAX, -f64::MAX]), Some(f64::MAX));
        assert_eq!(total(&[f64::MAX, f64::MAX]), None);
        assert_eq!(total(&[1.0, f64::EPSILON / 2.0, 1e-300]), Some(1.0 + f64::EPSILON));
    }
}
