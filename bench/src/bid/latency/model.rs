//! A seeded LightGBM model, and the call that gives it its inputs.

use fastrand::Rng;
use serde_json::json;

use crate::bid::market::{COUNTRIES, Purpose, SITES, SYSTEMS, random_for, site};

const TREES: usize = 100;
/// LightGBM's default.
const LEAVES: usize = 31;
/// `decision_type` for a number whose missing value goes left, and for a category.
const NUMERIC: u8 = 10;
const CATEGORICAL: u8 = 1;

/// Each input's name, its formula, and the greatest value that it usually has.
const NUMBERS: [(&str, &str, f64); 7] = [
    ("score", "$.features.score", 1.0),
    ("segments", "length($.features.segments)", 12.0),
    ("seen", "sum(values($.features.impressions_24h))", 24.0),
    ("hour", "hour($.time)", 24.0),
    ("floor", "$.imp.bidfloor", 1.5),
    ("position", "$.imp.banner.pos", 2.0),
    ("site_rate", "key(\"site_rate\", $.request.site.domain)", 1.0),
];
const CATEGORIES: [(&str, &str); 3] = [
    ("site", "$.request.site.domain"),
    ("country", "$.request.device.geo.country"),
    ("os", "$.request.device.os"),
];

/// Its value is between 0 and 1, and about a half.
pub fn call() -> String {
    let inputs = CATEGORIES.into_iter().chain(NUMBERS.map(|(name, formula, _)| (name, formula)));
    let inputs = Vec::from_iter(inputs.map(|(name, formula)| format!("{name}: {formula}")));
    format!("model(\"ctr\", {{{}}})", inputs.join(", "))
}

/// The keys that [`call`] reads, as lines to import.
pub fn keys(seed: u64) -> String {
    let random = &mut random_for(seed, Purpose::Model, 1);
    let line =
        |number| json!({"key": format!("site_rate:{}", site(number)), "value": random.f64()});
    (0..SITES).map(line).map(|line| format!("{line}\n")).collect()
}

pub fn text(seed: u64) -> String {
    let random = &mut random_for(seed, Purpose::Model, 0);
    let values = [
        Vec::from_iter((0..SITES).map(site)),
        COUNTRIES.map(|it| it.0.to_owned()).into(),
        SYSTEMS.map(|it| it.0.to_owned()).into(),
    ];
    let names = Vec::from_iter(CATEGORIES.map(|it| it.0).into_iter().chain(NUMBERS.map(|it| it.0)));
    let counts = values.each_ref().map(Vec::len);
    let trees = String::from_iter(
        (0..TREES).map(|number| format!("Tree={number}\n{}\n", tree(counts, random))),
    );
    format!(
        "tree\nnum_class=1\nmax_feature_idx={}\nobjective=binary sigmoid:1\nfeature_names={}\n\n{trees}\
         end of trees\n\n[categorical_feature: 0,1,2]\npandas_categorical:{}\n",
        names.len() - 1,
        names.join(" "),
        json!(values),
    )
}

/// Splits a leaf at random until there are enough, as LightGBM grows a tree leaf by leaf.
fn tree(category_counts: [usize; 3], random: &mut Rng) -> String {
    // A leaf is written as the complement of its number.
    let mut children = vec![[!0, !1]];
    while children.len() < LEAVES - 1 {
        let (node, new) = (random.usize(..children.len()), children.len() as i32);
        let child = &mut children[node][random.usize(..2)];
        if *child < 0 {
            let leaf = std::mem::replace(child, new);
            children.push([leaf, !(new + 1)]);
        }
    }
    let (mut splits, mut bits, mut bounds) = (Vec::new(), Vec::new(), vec![0]);
    for _ in &children {
        let input = random.usize(..CATEGORIES.len() + NUMBERS.len());
        splits.push(match category_counts.get(input) {
            None => (input, random.f64() * NUMBERS[input - CATEGORIES.len()].2, NUMERIC),
            Some(count) => {
                bits.extend((0..count.div_ceil(32)).map(|_| random.u32(..)));
                bounds.push(bits.len());
                (input, (bounds.len() - 2) as f64, CATEGORICAL)
            }
        });
    }
    [
        line("num_leaves", [LEAVES]),
        line("split_feature", splits.iter().map(|it| it.0)),
        line("threshold", splits.iter().map(|it| it.1)),
        line("decision_type", splits.iter().map(|it| it.2)),
        line("left_child", children.iter().map(|it| it[0])),
        line("right_child", children.iter().map(|it| it[1])),
        line("leaf_value", (0..LEAVES).map(|_| (random.f64() - 0.5) / 5.0)),
        line("cat_boundaries", bounds),
        line("cat_threshold", bits),
    ]
    .concat()
}

fn line(name: &str, values: impl IntoIterator<Item = impl ToString>) -> String {
    format!("{name}={}\n", Vec::from_iter(values.into_iter().map(|it| it.to_string())).join(" "))
}
