//! The standard deviation and the decayed sum. Both rest on exact sums, so a number can be taken out.

use std::collections::BTreeMap;

use super::sum::ExactSum;
use crate::value::number::{self, Num};
use crate::value::{Evaluated, Value};

/// Squares of larger numbers, and their sums, could leave a float's range.
pub(super) const LARGEST_INPUT: f64 = 1e100;
/// A decayed sum is brought up to date this many times in each half-life.
const STEPS_PER_HALF_LIFE: i64 = 32;
/// This many half-lives after its last event, a decayed sum is 0 and changes no more.
const HALF_LIVES_TO_ZERO: i64 = 30;
/// Weights double with each half-life, so they start again after this many.
const HALF_LIVES_PER_ERA: i64 = 64;

#[derive(Clone, Default)]
pub(crate) struct Moments {
    pub values: ExactSum,
    pub squares: ExactSum,
}

impl Moments {
    pub fn add(&mut self, number: Num) {
        self.values.add(Num::Float(number.float()));
        add_product(&mut self.squares, number.float(), number.float());
    }

    pub fn merge(&mut self, other: &Self, sign: i64) {
        self.values.merge(&other.values, sign);
        self.squares.merge(&other.squares, sign);
    }

    /// The sample's. The difference of its two large terms is exact, so none of it cancels.
    pub fn deviation(&self) -> Evaluated {
        let count = self.values.count() as f64;
        if count < 2.0 {
            return Ok(Value::Null);
        }
        let (mut spread, total) = (ExactSum::default(), self.values.terms());
        self.squares.terms().into_iter().for_each(|it| add_product(&mut spread, count, it));
        for own in &total {
            total.iter().for_each(|other| add_product(&mut spread, -own, *other));
        }
        number::float((spread.rounded().max(0.0) / (count * (count - 1.0))).sqrt())
    }
}

/// Adds the rounded product, and what its rounding has left out.
fn add_product(sum: &mut ExactSum, a: f64, b: f64) {
    let product = a * b;
    sum.add(Num::Float(product));
    sum.add(Num::Float(a.mul_add(b, -product)));
}

/// Holds each era's numbers, weighted by their time within it.
#[derive(Clone, Default)]
pub(crate) struct Decayed(pub BTreeMap<i64, ExactSum>);

impl Decayed {
    pub fn add(&mut self, number: Num, time: i64, half_life: i64) {
        let era = half_life * HALF_LIVES_PER_ERA;
        let weight = (time.rem_euclid(era) as f64 / half_life as f64).exp2();
        self.0.entry(time.div_euclid(era)).or_default().add(Num::Float(number.float() * weight));
        self.drop_old_eras();
    }

    pub fn merge(&mut self, other: &Self, sign: i64) {
        for (era, sum) in &other.0 {
            // An era that is missing was dropped, and has nothing to take out.
            if sign > 0 || self.0.contains_key(era) {
                self.0.entry(*era).or_default().merge(sum, sign);
            }
        }
        self.0.retain(|_, sum| sum.count() > 0);
    }

    /// Only for a sum whose newest numbers are never the first to be taken out.
    pub fn drop_old_eras(&mut self) {
        let newest = self.0.keys().next_back().copied();
        self.0.retain(|era, _| Some(era + 1) >= newest);
    }

    /// `latest` is the time of the group's last event.
    pub fn total(&self, half_life: i64, latest: i64, now: i64) -> Evaluated {
        let Some(newest) = self.0.keys().next_back() else { return Ok(Value::Null) };
        let as_of = latest.max(now.saturating_sub(now.rem_euclid(step_of(half_life))));
        if as_of.saturating_sub(latest) >= half_life * HALF_LIVES_TO_ZERO {
            return Ok(Value::Float(0.0));
        }
        let terms = self.0.range(newest - 1..).map(|(era, sum)| {
            let age = as_of.saturating_sub(era.saturating_mul(half_life * HALF_LIVES_PER_ERA));
            sum.rounded() / (age as f64 / half_life as f64).exp2()
        });
        number::float(terms.sum())
    }

    /// When [`total`](Self::total) next changes, if it ever does.
    pub fn next_change(half_life: i64, latest: i64, now: i64) -> Option<i64> {
        let step = step_of(half_life);
        let last = now.max(latest) - now.max(latest).rem_euclid(step);
        (last.saturating_sub(latest) < half_life * HALF_LIVES_TO_ZERO).then(|| last + step)
    }
}

fn step_of(half_life: i64) -> i64 {
    half_life / STEPS_PER_HALF_LIFE
}
