//! Finds the few campaigns that could bid on an impression, without asking each one.
//!
//! Creatives are filed by format or deal, and then under one thing that their `when` needs.

mod branch;
mod offer;

use std::sync::Arc;

use foldhash::HashMap;
use roost_jsflow::{Need, Requirement, Subject, Value};

use self::branch::Branch;
pub(crate) use self::offer::Offer;
use super::Campaign;
use crate::facts::{Facts, Part};
use crate::formula::{Formula, Formulas};
use crate::request::{Format, Impression};

/// A computed subject is worked out for every request, which pays only if this many share it.
const MIN_SHARERS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Index {
    by_format: HashMap<Format, Postings>,
    /// The fixed sizes among those, by the flexible format of their ratio.
    by_ratio: HashMap<Format, Vec<Format>>,
    pub by_deal: HashMap<String, Postings>,
}

/// The offers for one format or deal, filed by what their `when` needs. Every list is sorted.
#[derive(Debug, Default)]
pub(crate) struct Postings {
    unconditional: Vec<Offer>,
    by_field: HashMap<(Part, String), Branch>,
    /// The branches for computed subjects, by the formula's number.
    by_formula: HashMap<usize, (Arc<Formula>, Branch)>,
}

impl Index {
    pub(super) fn of(ranked: &[Campaign], formulas: &Formulas) -> Self {
        let requirements = Vec::from_iter(ranked.iter().map(|campaign| {
            campaign.when.as_ref().map(|when| when.expression.requirements()).unwrap_or_default()
        }));
        let (mut sharers, mut demand) = <(HashMap<_, usize>, HashMap<_, usize>)>::default();
        for requirement in requirements.iter().flatten() {
            *sharers.entry(&requirement.subject).or_default() += 1;
            keys_of(requirement).for_each(|key| *demand.entry(key).or_default() += 1);
        }
        let is_usable = |it: &&Requirement| match &it.subject {
            Subject::Field(path) => field_of(path).is_some(),
            computed => sharers[computed] >= MIN_SHARERS,
        };
        // What few campaigns ask for is likely to be rare. Most of a request's fields are present.
        let commonness = |it: &&Requirement| {
            let is_feature = match &it.subject {
                Subject::Field(path) => Part::named(&path[0]) == Some(Part::Features),
                Subject::Computed(_) => false,
            };
            (
                it.need == Need::NotNull && !is_feature,
                keys_of(it).map(|key| demand[&key]).sum::<usize>(),
            )
        };
        let mut index = Self::default();
        for (rank, (campaign, own)) in ranked.iter().zip(&requirements).enumerate() {
            let rarest = own.iter().filter(is_usable).min_by_key(commonness);
            for (at, creative) in campaign.creatives.iter().enumerate() {
                let add =
                    |postings: &mut Postings| postings.add(Offer::new(rank, at), rarest, formulas);
                if campaign.deals.is_empty() {
                    add(index.by_format.entry(creative.format).or_default());
                }
                campaign
                    .deals
                    .iter()
                    .for_each(|it| add(index.by_deal.entry(it.clone()).or_default()));
            }
        }
        index.by_format.values_mut().chain(index.by_deal.values_mut()).for_each(Postings::finish);
        for &format in index.by_format.keys() {
            if let Format::Banner(size) = format {
                index.by_ratio.entry(Format::flexible(size)).or_default().push(format);
            }
        }
        index
    }

    /// The offers for the open auction that may suit a format.
    pub fn for_format(&self, format: Format) -> impl Iterator<Item = &Postings> {
        let fixed =
            if let Format::Flexible(_) = format { self.by_ratio.get(&format) } else { None };
        let formats = [format].into_iter().chain(fixed.into_iter().flatten().copied());
        formats.filter_map(|it| self.by_format.get(&it))
    }
}

fn keys_of(requirement: &Requirement) -> impl Iterator<Item = (&Subject, Option<&Value>)> {
    let values = match &requirement.need {
        Need::OneOf(values) => Vec::from_iter(values.iter().map(Some)),
        Need::Item(value) | Need::Part(value) => vec![Some(value)],
        Need::NotNull => vec![None],
    };
    values.into_iter().map(|value| (&requirement.subject, value))
}

/// The top field of a part that `path` goes through, and the names below it.
fn field_of(path: &[String]) -> Option<((Part, String), &[String])> {
    let [part, field, rest @ ..] = path else { return None };
    Some(((Part::named(part)?, field.clone()), rest))
}

impl Postings {
    fn add(&mut self, offer: Offer, requirement: Option<&Requirement>, formulas: &Formulas) {
        match requirement.and_then(|it| Some((self.branch_of(&it.subject, formulas)?, &it.need))) {
            Some((branch, need)) => branch.add(offer, need),
            None => self.unconditional.push(offer),
        }
    }

    fn branch_of(&mut self, subject: &Subject, formulas: &Formulas) -> Option<&mut Branch> {
        Some(match subject {
            Subject::Field(path) => {
                let (top, rest) = field_of(path)?;
                self.by_field.entry(top).or_default().descend(rest)
            }
            Subject::Computed(text) => {
                let formula = formulas.parse("when", text).ok()?;
                &mut self.by_formula.entry(formula.number).or_insert((formula, Branch::default())).1
            }
        })
    }

    fn finish(&mut self) {
        let computed = self.by_formula.values_mut().map(|(_, branch)| branch);
        self.by_field.values_mut().chain(computed).for_each(Branch::finish);
    }

    /// Adds the lists that hold every offer whose `when` could be true. Some may be empty.
    pub fn find<'a>(
        &'a self,
        facts: &mut Facts<'a>,
        impression: &Impression<'a>,
        found: &mut Vec<&'a [Offer]>,
    ) {
        found.push(&self.unconditional);
        for ((part, name), branch) in &self.by_field {
            branch.find(facts.field(*part, name, impression), found);
        }
        for (formula, branch) in self.by_formula.values() {
            branch.find(&facts.value(formula, impression).unwrap_or_default(), found);
        }
    }
}
