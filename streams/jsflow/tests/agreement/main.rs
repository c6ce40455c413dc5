//! Random programs over random histories give one result as stream, as batch and in a naive
//! reference, also across mode switches, slot moves, checkpoints, evictions and erasures.
//!
//! `AGREEMENT_SEEDS=0..20000` runs other seeds than the default, and `17..18` repeats one.

#![allow(clippy::unwrap_used)]

mod case;
mod checkpoints;
mod coverage;
mod downstream;
mod faults;
#[path = "../common/flink.rs"]
mod flink;
mod generate;
mod node;
mod on_flink;
mod outcome;
mod program;
mod reference;
mod services;
mod stored;
mod training;
mod trial;

use std::ops::Range;

use fastrand::Rng;

use crate::case::Case;
use crate::coverage::Coverage;
use crate::trial::{Trial, describe};

const SEEDS: Range<u64> = 0..400;

/// A `write` is due at the very moment at which an engine resumes.
const RARE_SEEDS: [u64; 2] = [1101, 2391];

fn seeds_in(variable: &str) -> Option<Range<u64>> {
    let text = std::env::var(variable).ok()?;
    let (first, end) = text.split_once("..").expect("seeds are a range, as in 0..1000");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

fn chosen_seeds() -> Vec<u64> {
    seeds_in("AGREEMENT_SEEDS").map_or_else(|| SEEDS.chain(RARE_SEEDS).collect(), Vec::from_iter)
}

#[test]
fn every_way_of_running_a_task_gives_the_reference_result() {
    let failed = Vec::from_iter(chosen_seeds().into_iter().filter(|seed| {
        let check = || Trial::new(Case::of_seed(*seed))?.in_every_way(&mut Rng::with_seed(!seed));
        let checked = std::panic::catch_unwind(check).unwrap_or(Err("a panic".into()));
        checked.inspect_err(|cause| eprintln!("seed {seed}: {cause}")).is_err()
    }));
    if let Some(first) = failed.first() {
        panic!("seeds {failed:?} failed. The first:\n{}", describe(&Case::of_seed(*first)));
    }
}

#[test]
fn the_default_seeds_give_results_with_every_construct() {
    let mut coverage = Coverage::default();
    SEEDS.for_each(|seed| coverage.extend(reference::evaluate(&Case::of_seed(seed)).coverage));
    assert_eq!(coverage.missing(), []);
}
