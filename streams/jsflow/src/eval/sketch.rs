//! Summaries of many values in bounded memory. Each is a function of the values alone, whatever
//! their order and however they were split, which is why all ways of running a task agree.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::value::Value;

/// HyperLogLog has 2^14 registers, for a standard error of 0.8%.
const INDEX_BITS: u32 = 14;
const REGISTERS: u32 = 1 << INDEX_BITS;
const RANK_BITS: u32 = 6;
const MAX_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;

/// A quantile's bucket keeps this many bits of a float's fraction, so it is off by 2^-7 at most.
const KEPT_BITS: u32 = 6;
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - KEPT_BITS;

/// The registers of a HyperLogLog that are set, in order. Each is its index above its rank.
#[derive(Clone, Default)]
pub(crate) struct Registers(pub Vec<u32>);

impl Registers {
    pub fn add(&mut self, value: &Value) {
        // The hash is stored, so it may not depend on the process or on a value's spelling.
        let hash = match value {
            Value::Text(text) => xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), 1),
            other => xxhash_rust::xxh3::xxh3_64(other.canonical().to_string().as_bytes()),
        };
        let rank = (hash << INDEX_BITS).leading_zeros().min(MAX_RANK as u32 - 1) + 1;
        let register = ((hash >> (u64::BITS - INDEX_BITS)) as u32) << RANK_BITS | rank;
        match self.0.binary_search_by_key(&index_of(register), |own| index_of(*own)) {
            Ok(at) => self.0[at] = self.0[at].max(register),
            Err(at) => self.0.insert(at, register),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
        // A stable sort merges two sorted runs in one pass.
        self.0.sort();
        self.0.dedup_by(|later, kept| {
            let is_same = index_of(*later) == index_of(*kept);
            *kept = if is_same { *later } else { *kept };
            is_same
        });
    }

    pub fn estimate(&self) -> Value {
        let mut ranks = Ranks::default();
        self.0.iter().for_each(|register| ranks.replace(None, Some(*register)));
        ranks.estimate()
    }
}

fn index_of(register: u32) -> u32 {
    register >> RANK_BITS
}

/// How many registers have each rank.
struct Ranks([u32; 1 << RANK_BITS]);

impl Default for Ranks {
    fn default() -> Self {
        Self(std::array::from_fn(|rank| if rank == 0 { REGISTERS } else { 0 }))
    }
}

impl Ranks {
    fn replace(&mut self, old: Option<u32>, new: Option<u32>) {
        let [old, new] = [old, new].map(|it| it.unwrap_or(0) as usize % (1 << RANK_BITS));
        self.0[old] = self.0[old].saturating_sub(1);
        self.0[new] += 1;
    }

    /// Ertl's estimator (arXiv:1702.01284), which needs no table of corrections for small counts.
    fn estimate(&self) -> Value {
        let all = f64::from(REGISTERS);
        let (mut empty, mut weight) = (f64::from(self.0[0]) / all, 1.0);
        if empty == 1.0 {
            return 0_i64.into();
        }
        let mut sigma = empty;
        while empty > f64::EPSILON {
            empty *= empty;
            sigma += empty * weight;
            weight *= 2.0;
        }
        let set = self.0[1..=MAX_RANK].iter().rfold(0.0, |sum, it| (sum + f64::from(*it)) / 2.0);
        ((all * all / (2.0 * std::f64::consts::LN_2 * (set + all * sigma))).round() as i64).into()
    }
}

/// The union of several [`Registers`], from which one can be taken out again.
#[derive(Default)]
pub(crate) struct RegisterUnion {
    members: BTreeMap<u32, i64>,
    ranks: Ranks,
}

impl RegisterUnion {
    pub fn change(&mut self, registers: &Registers, sign: i64) {
        for &register in &registers.0 {
            let own = index_of(register) << RANK_BITS..=register | ((1 << RANK_BITS) - 1);
            let highest = |members: &BTreeMap<u32, i64>| {
                members.range(own.clone()).next_back().map(|(register, _)| *register)
            };
            let before = highest(&self.members);
            change_count(&mut self.members, register, sign);
            self.ranks.replace(before, highest(&self.members));
        }
    }

    pub fn estimate(&self) -> Value {
        self.ranks.estimate()
    }
}

/// Keeps no entry whose count is zero.
pub(crate) fn change_count<T: Ord>(counts: &mut BTreeMap<T, i64>, item: T, by: i64) {
    match counts.entry(item) {
        Entry::Occupied(count) if count.get() + by == 0 => drop(count.remove()),
        entry => *entry.or_default() += by,
    }
}

/// Counts numbers by their seven leading bits, which gives 64 buckets to each doubling.
#[derive(Clone, Default)]
pub(crate) struct Histogram(pub BTreeMap<i32, i64>);

impl Histogram {
    pub fn add(&mut self, number: f64, sign: i64) {
        let bucket = ((number.abs().to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as i32;
        change_count(&mut self.0, if number < 0.0 { -bucket } else { bucket }, sign);
    }

    pub fn merge(&mut self, other: &Self, sign: i64) {
        other.0.iter().for_each(|(bucket, count)| change_count(&mut self.0, *bucket, count * sign));
    }

    /// The least number that at least `millionths` of all are at or below.
    pub fn quantile(&self, millionths: u32) -> Value {
        let all = self.0.values().map(|count| i128::from(*count)).sum::<i128>();
        let mut left = (all * i128::from(millionths) + 999_999) / 1_000_000;
        let found = self.0.iter().find(|(_, count)| {
            left -= i128::from(**count);
            left <= 0
        });
        found.map_or(Value::Null, |(bucket, _)| {
            let size = f64::from_bits(u64::from(bucket.unsigned_abs()) << DROPPED_BITS);
            Value::Float(size.min(f64::MAX) * f64::from(bucket.signum())).canonical()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distinct_count_stays_within_its_stated_bound() {
        let (mut all, mut union, mut part) = Default::default();
        for count in 1..=60_000_i64 {
            Registers::add(&mut part, &count.into());
            if count < 40 || count % 3000 == 0 {
                let part = std::mem::take(&mut part);
                Registers::merge(&mut all, &part);
                RegisterUnion::change(&mut union, &part, 1);
                let found = all.estimate().as_f64().unwrap();
                assert!((found - count as f64).abs() <= 2.0 + 0.03 * count as f64, "{count}");
                assert_eq!(union.estimate(), all.estimate());
            }
        }
        assert!(all.0.len() <= REGISTERS as usize);
    }

    #[test]
    fn a_quantile_stays_within_its_stated_bound() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut numbers = Vec::from_iter(
            (0..1000).map(|_| (random.f64() - 0.3) * 10_f64.powi(random.i32(-9..9))),
        );
        let mut histogram = Histogram::default();
        numbers.iter().for_each(|number| histogram.add(*number, 1));
        numbers.sort_by(f64::total_cmp);
        for thousandths in 0..=1000 {
            let found = histogram.quantile(thousandths * 1000).as_f64().unwrap();
            let exact = numbers[thousandths.max(1) as usize - 1];
            assert!((found - exact).abs() <= exact.abs() * 0.008, "{found} for {exact}");
        }
    }
}
