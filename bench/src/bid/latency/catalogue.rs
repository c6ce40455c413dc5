//! A seeded set of campaigns, and the features that they read.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::bid::market::campaign::{self, Creative, cap, in_country};
use crate::bid::market::{
    COUNTRIES, DEALS, Purpose, SEATS, SITES, SIZES, SYSTEMS, advertiser, category, list, percent,
    random_for, site, weighted,
};

const SEGMENTS: usize = 1000;

#[derive(Clone, Copy)]
enum Targeting {
    Sites,
    Segment,
    SegmentInCountry,
    Country,
    Computed,
    /// The index cannot serve these, so each must be evaluated.
    Opaque,
    Everyone,
}

const TARGETING: [(Targeting, u32); 7] = [
    (Targeting::Sites, 33),
    (Targeting::Segment, 15),
    (Targeting::SegmentInCountry, 15),
    (Targeting::Country, 15),
    (Targeting::Computed, 10),
    (Targeting::Opaque, 2),
    (Targeting::Everyone, 10),
];

/// With `model`, which is a formula between 0 and 1, every price is computed from that.
pub fn campaigns(seed: u64, count: usize, model: Option<&str>) -> String {
    let one =
        |number| generate(number, model, &mut random_for(seed, Purpose::Campaign, number as u64));
    (0..count).map(one).collect()
}

fn id(number: usize) -> String {
    format!("c{number}")
}

fn segment(random: &mut Rng) -> String {
    format!("s{}", random.usize(..SEGMENTS))
}

fn generate(number: usize, model: Option<&str>, random: &mut Rng) -> String {
    let targeting = weighted(random, &TARGETING);
    // Narrow campaigns pay more, so a bidder that starts from the dearest meets many that fail.
    let cents = match targeting {
        Targeting::Everyone => random.u32(20..120),
        Targeting::Country => random.u32(40..200),
        _ => 80 + (random.f64().powi(2) * 1100.0) as u32,
    };
    let price = f64::from(cents) / 100.0;
    let mut terms = vec![
        match (percent(random, 10), model) {
            (_, Some(model)) => {
                format!("price = '{0:.2} * {model}'\nmax_price = {0:.2}", price * 2.0)
            }
            (true, None) => format!(
                "price = '{price:.2} * (0.5 + coalesce($.features.score, 0))'\nmax_price = {:.2}",
                price * 1.5
            ),
            (false, None) => format!("price = {price:.2}"),
        },
        format!("categories = {}", list(1, || category(random))),
        format!("seat = \"seat-{}\"", random.usize(..SEATS)),
    ];
    terms.extend(condition(targeting, random).map(|condition| format!("when = '{condition}'")));
    terms.extend(percent(random, 30).then(|| cap(random.u32(2..=10))));
    terms
        .extend(percent(random, 30).then(|| format!("daily_budget = {}.0", random.u32(100..5000))));
    terms.extend(
        percent(random, 2).then(|| format!("deals = [\"deal-{}\"]", random.usize(..DEALS))),
    );
    campaign::toml(&id(number), &advertiser(random), &terms, &creatives(random))
}

fn condition(targeting: Targeting, random: &mut Rng) -> Option<String> {
    let in_segment = format!("\"{}\" in $.features.segments", segment(random));
    let in_country = in_country(weighted(random, &COUNTRIES));
    Some(match targeting {
        Targeting::Sites => {
            let sites = list(random.usize(1..=20), || site(random.usize(..SITES)));
            format!("$.request.site.domain in {sites}")
        }
        Targeting::Segment => in_segment,
        Targeting::SegmentInCountry => format!("{in_country} and {in_segment}"),
        Targeting::Country => in_country,
        Targeting::Computed => computed_condition(random),
        Targeting::Opaque => format!("abs($.features.score - {:.4}) < 0.0005", random.f64()),
        Targeting::Everyone => return None,
    })
}

/// Returns a condition that holds for about one request in a thousand.
fn computed_condition(random: &mut Rng) -> String {
    let (number, system) = (random.u32(..1000), weighted(random, &SYSTEMS));
    match random.u32(..3) {
        0 => format!("ends_with($.request.site.page, \"{number:03}\")"),
        1 => format!("floor($.features.score * 1000) == {number}"),
        _ => format!(
            "$.request.device.os != \"{system}\" and contains(lower($.request.site.page), \"/{}\")",
            100 + number % 900
        ),
    }
}

fn creatives(random: &mut Rng) -> Vec<Creative> {
    match random.u32(..100) {
        0..8 => vec![Creative::Video { seconds: random.u32(1..=2) * 15 }],
        8 => vec![Creative::Audio],
        9..15 => vec![Creative::Native],
        _ => {
            let mut sizes: Vec<_> =
                (0..random.u32(1..=4)).map(|_| weighted(random, &SIZES)).collect();
            sizes.sort_unstable();
            sizes.dedup();
            sizes.into_iter().map(Creative::Banner).collect()
        }
    }
}

/// Generates one user's features, by name.
pub fn profile(seed: u64, user: usize, campaigns: usize) -> [(&'static str, Value); 3] {
    let random = &mut random_for(seed, Purpose::Profile, user as u64);
    let segments: Vec<_> = (0..random.u32(1..=12)).map(|_| segment(random)).collect();
    let seen =
        (0..random.u32(..=8)).map(|_| (id(random.usize(..campaigns)), random.u32(1..=5).into()));
    let seen: Map<String, Value> = seen.collect();
    let score = f64::from(random.u32(..10_000)) / 1e4;
    [("segments", json!(segments)), ("impressions_24h", seen.into()), ("score", score.into())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_fixes_the_campaigns() {
        assert_eq!(campaigns(1, 50, None), campaigns(1, 50, None));
        assert_ne!(campaigns(1, 50, None), campaigns(2, 50, None));
    }
}
