//! An invented market: the sizes, sites and countries that generated requests and campaigns share.

pub mod campaign;
pub mod generator;

use fastrand::Rng;

/// Banner sizes, each with its weight.
pub const SIZES: [((u32, u32), u32); 12] = [
    ((300, 250), 40),
    ((728, 90), 15),
    ((320, 50), 15),
    ((160, 600), 6),
    ((300, 600), 6),
    ((970, 250), 4),
    ((320, 100), 4),
    ((336, 280), 3),
    ((320, 480), 3),
    ((468, 60), 2),
    ((970, 90), 1),
    ((250, 250), 1),
];
/// Countries, each with its percentage of the requests.
pub const COUNTRIES: [(&str, u32); 8] = [
    ("USA", 40),
    ("GBR", 12),
    ("DEU", 12),
    ("FRA", 12),
    ("CAN", 8),
    ("BRA", 8),
    ("JPN", 4),
    ("IND", 4),
];
pub const SYSTEMS: [(&str, u32); 4] =
    [("Android", 40), ("iOS", 25), ("Windows", 25), ("macOS", 10)];
pub const DEALS: usize = 20;
pub const SEATS: usize = 8;
pub const SITES: usize = 5000;
const ADVERTISERS: usize = 2000;

/// Returns a generator that gives the same numbers for the same item, whenever it is asked for.
pub fn random_for(seed: u64, purpose: Purpose, item: u64) -> Rng {
    let mixed = |number| Rng::with_seed(number).u64(..);
    Rng::with_seed(mixed(mixed(mixed(seed) ^ purpose as u64) ^ item))
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Request,
    Auction,
    Campaign,
    Profile,
    Model,
}

pub fn percent(random: &mut Rng, chance: u32) -> bool {
    random.u32(..100) < chance
}

pub fn weighted<T: Copy, const N: usize>(random: &mut Rng, choices: &[(T, u32); N]) -> T {
    let (drawn, mut sum) = (random.u32(..choices.iter().map(|it| it.1).sum::<u32>()), 0);
    let chosen = choices.iter().find(|(_, weight)| {
        sum += weight;
        drawn < sum
    });
    chosen.unwrap_or(&choices[0]).0
}

/// Draws a number below `count`. Low ones come far more often, as busy sites and users do.
pub fn skewed(random: &mut Rng, count: usize) -> usize {
    (random.f64().powi(2) * count as f64) as usize
}

pub fn site(number: usize) -> String {
    format!("site{number}.example")
}

pub fn advertiser(random: &mut Rng) -> String {
    format!("brand{}.example", skewed(random, ADVERTISERS))
}

pub fn category(random: &mut Rng) -> String {
    match (random.u32(1..=22), random.u32(..8)) {
        (parent, 0..3) => format!("IAB{parent}"),
        (parent, child) => format!("IAB{parent}-{child}"),
    }
}

/// Writes an array of plain strings, which JSON, TOML and JsFlow all spell alike.
pub fn list(count: usize, item: impl FnMut() -> String) -> String {
    format!("{:?}", std::iter::repeat_with(item).take(count).collect::<Vec<_>>())
}
