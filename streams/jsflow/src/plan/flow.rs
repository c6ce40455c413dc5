//! A planned flow: a tree of the operators that keep state, with record-wise steps fused between.

use std::sync::Arc;

use super::{Grouping, Joining, SiteId};
use crate::eval::Formula;

#[derive(Debug)]
pub(crate) struct Flow {
    pub source: Source,
    /// The site of the source.
    pub site: SiteId,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub(crate) enum Source {
    /// An index into the task's inputs.
    Input(usize),
    Group(Box<Flow>, Grouping),
    Join(Box<[Flow; 2]>, Box<Joining>),
    /// The first so many records.
    Top(Box<Flow>, usize),
    Udf(Box<Flow>, Arc<str>),
}

#[derive(Debug)]
pub(crate) struct Step {
    pub action: Action,
    pub site: SiteId,
    /// The key by which an `expand`'s flow is joined with another flow that expands.
    pub join_key: Option<Vec<Formula>>,
}

#[derive(Debug)]
pub(crate) enum Action {
    Filter(Formula),
    Transform(Formula),
    /// The array, and what to make of each item.
    Expand(Formula, Option<Formula>),
    /// Each key, and whether it descends. It only labels a record with its place in the order.
    Sort(Vec<(Formula, bool)>),
}

impl Flow {
    pub fn sorts(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Sort(_)))
    }

    /// Two records that both expand can make the product of their rows.
    pub(super) fn note_join(sides: &mut [Self; 2], joining: &Joining) {
        let first_expands = sides.each_mut().map(|side| {
            side.steps.iter_mut().find(|step| matches!(step.action, Action::Expand(..)))
        });
        if let [Some(left), Some(right)] = first_expands {
            [left.join_key, right.join_key] = joining
                .keys
                .each_ref()
                .map(|key| Some(key.iter().map(|part| Formula::new(part.tree.clone())).collect()));
        }
    }

    pub(super) fn note_per_user(&mut self) {
        match &mut self.source {
            Source::Input(_) => {}
            Source::Join(sides, joining) => {
                joining.is_per_user = true;
                sides.iter_mut().for_each(Self::note_per_user);
            }
            Source::Group(flow, _) | Source::Top(flow, _) | Source::Udf(flow, _) => {
                flow.note_per_user()
            }
        }
    }

    /// The formulas of its source and its steps, each with its site.
    pub fn formulas(&self) -> impl Iterator<Item = (SiteId, &Formula)> {
        let of_source: Vec<_> = match &self.source {
            Source::Group(_, own) => {
                let inputs = own.aggregates.iter().map(|column| &column.input);
                own.keys.iter().map(|(key, _)| key).chain(inputs).chain([&own.row]).collect()
            }
            Source::Join(_, own) => {
                own.keys.iter().flatten().chain(&own.conditions).chain([&own.row]).collect()
            }
            _ => Vec::new(),
        };
        let of_steps = self.steps.iter().flat_map(|step| {
            let own = match &step.action {
                Action::Filter(only) | Action::Transform(only) => vec![only],
                Action::Expand(list, into) => into.iter().chain([list]).collect(),
                Action::Sort(keys) => keys.iter().map(|(key, _)| key).collect(),
            };
            own.into_iter().map(|formula| (step.site, formula))
        });
        of_source.into_iter().map(|formula| (self.site, formula)).chain(of_steps)
    }

    /// The flows that its source reads.
    pub fn upstreams(&self) -> &[Flow] {
        match &self.source {
            Source::Input(_) => &[],
            Source::Join(sides, _) => &**sides,
            Source::Group(flow, _) | Source::Top(flow, _) | Source::Udf(flow, _) => {
                std::slice::from_ref(flow)
            }
        }
    }

    /// The flow that starts at `input`, if it is this one or feeds it.
    pub fn starting_at(&self, input: usize) -> Option<&Flow> {
        match self.source {
            Source::Input(own) => (own == input).then_some(self),
            _ => self.upstreams().iter().find_map(|flow| flow.starting_at(input)),
        }
    }

    /// The group that `input` feeds through record-wise steps alone.
    pub fn group_over(&self, input: usize) -> Option<(&Grouping, SiteId)> {
        match &self.source {
            Source::Group(members, grouping) if members.input() == Some(input) => {
                Some((grouping, self.site))
            }
            _ => self.upstreams().iter().find_map(|flow| flow.group_over(input)),
        }
    }

    /// The input that is its source, if one is.
    pub fn input(&self) -> Option<usize> {
        if let Source::Input(input) = self.source { Some(input) } else { None }
    }

    /// Whether its result can be listed in order by probing the right side with the left.
    pub fn is_probing_join(&self) -> bool {
        matches!(&self.source, Source::Join(_, joining) if !joining.preserves[1]) && !self.sorts()
    }
}
