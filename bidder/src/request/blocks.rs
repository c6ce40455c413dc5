//! The publisher's block lists.

use std::borrow::Cow;

use super::field::Field;

/// The `cattax` of IAB Content Taxonomy 1.0, which campaigns use.
const IAB_1_0: u32 = 1;

pub(crate) struct Blocks<'a> {
    categories: Vec<Cow<'a, str>>,
    /// `bcat` has codes that cannot be compared with a campaign's.
    has_foreign_categories: bool,
    advertisers: Vec<Cow<'a, str>>,
}

impl<'a> Blocks<'a> {
    pub(super) fn read(bcat: Field<'a>, cattax: Field<'a>, badv: Field<'a>) -> Self {
        let categories: Vec<_> = bcat.items().filter_map(Field::text).collect();
        let has_foreign_categories = cattax.whole_number().is_some_and(|tax| tax != IAB_1_0)
            && entries(&categories).any(|code| !code.starts_with("IAB"));
        let advertisers = badv.items().filter_map(Field::text).collect();
        Self { categories, has_foreign_categories, advertisers }
    }

    /// IAB7 blocks IAB7-3, but IAB1 does not block IAB10.
    pub fn blocks_category(&self, category: &str) -> bool {
        let parent = category.split_once('-').map_or(category, |(parent, _)| parent);
        self.has_foreign_categories
            || entries(&self.categories)
                .any(|it| it.eq_ignore_ascii_case(category) || it.eq_ignore_ascii_case(parent))
    }

    /// shop.example blocks eu.shop.example, but not myshop.example.
    pub fn blocks_advertiser(&self, domain: &str) -> bool {
        entries(&self.advertisers).map(domain_in).any(|blocked| {
            std::iter::successors(Some(domain), |name| Some(name.split_once('.')?.1))
                .any(|name| name.eq_ignore_ascii_case(blocked))
        })
    }
}

/// A list that came as one string may hold several entries.
fn entries<'s>(list: &'s [Cow<'_, str>]) -> impl Iterator<Item = &'s str> {
    list.iter().flat_map(|entry| entry.split(',')).map(str::trim)
}

/// Publishers also paste whole URLs into their lists.
fn domain_in(entry: &str) -> &str {
    let rest = entry.split_once("://").map_or(entry, |(_, rest)| rest);
    let host = rest.split_once('/').map_or(rest, |(host, _)| host).trim_end_matches('.');
    match host.split_once('.') {
        Some((first, domain)) if first == "*" || first.eq_ignore_ascii_case("www") => domain,
        _ => host,
    }
}
