//! Finds the fields that a task reads of each input, so that no others are decoded or kept.

use std::collections::BTreeSet;

use super::lineage::Origin;
use super::{Action, Flow, Input, Sink, Source, Task, Window};
use crate::eval::Formula;
use crate::syntax::{Expr, ExprKind, PathStep};
use crate::value::Projection;

/// What a flow's reader takes from its records.
pub(super) struct Needs {
    decoded: Projection,
    named: BTreeSet<String>,
}

impl Needs {
    pub fn of(decoded: Projection) -> Self {
        Self { decoded, named: BTreeSet::new() }
    }
}

impl Task {
    /// The names of those `tokey` outputs whose records may have a `key`.
    pub fn key_prefixes(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().filter_map(|output| match &output.sink {
            Sink::Key(name) if output.flow.origin_of_field("key") != Origin::Absent => {
                Some(name.as_str())
            }
            _ => None,
        })
    }
}

pub(super) fn project(flow: &Flow, mut needs: Needs, inputs: &mut [Input]) {
    for step in flow.steps.iter().rev() {
        match &step.action {
            Action::Filter(condition) => add_all([condition], &mut needs),
            Action::Sort(keys) => add_all(keys.iter().map(|(key, _)| key), &mut needs),
            Action::Transform(value) => needs = read_by([value]),
            Action::Expand(list, into) => needs = read_by(into.iter().chain([list])),
        }
    }
    match &flow.source {
        Source::Input(index) => {
            let input = &mut inputs[*index];
            add_all(input.window().and_then(Window::key), &mut needs);
            (input.projection, input.named_fields) = (needs.decoded, needs.named);
        }
        Source::Group(members, grouping) => {
            let keys = grouping.keys.iter().map(|(key, _)| key);
            let aggregated = grouping.aggregates.iter().filter(|column| !column.counts_records());
            let formulas =
                keys.chain(aggregated.map(|column| &column.input)).chain([&grouping.row]);
            project(members, read_by(formulas), inputs);
        }
        Source::Join(sides, joining) => {
            for (side, base) in [ExprKind::Record, ExprKind::Other].iter().enumerate() {
                let mut needs = read_by(&joining.keys[side]);
                for formula in joining.conditions.iter().chain([&joining.row]) {
                    add(&formula.tree, base, &mut needs);
                }
                project(&sides[side], needs, inputs);
            }
        }
        Source::Top(all, _) => project(all, needs, inputs),
        Source::Udf(records, _) => project(records, Needs::of(Projection::Whole), inputs),
    }
}

pub(super) fn fields_read_by<'f>(formulas: impl IntoIterator<Item = &'f Formula>) -> Projection {
    read_by(formulas).decoded
}

fn read_by<'f>(formulas: impl IntoIterator<Item = &'f Formula>) -> Needs {
    let mut needs = Needs::of(Projection::NOTHING);
    add_all(formulas, &mut needs);
    needs
}

fn add_all<'f>(formulas: impl IntoIterator<Item = &'f Formula>, needs: &mut Needs) {
    formulas.into_iter().for_each(|formula| add(&formula.tree, &ExprKind::Record, needs));
}

/// Adds what `expr` reads of the record that `base` stands for.
fn add(expr: &Expr, base: &ExprKind, needs: &mut Needs) {
    let mut accounted_for = 0;
    match &expr.kind {
        whole if whole == base => needs.decoded = Projection::Whole,
        ExprKind::Path(start, steps) if start.kind == *base => {
            if let Some(PathStep::Field(name)) = steps.first() {
                needs.decoded.add(name);
                needs.named.insert(name.clone());
                accounted_for = 1;
            }
        }
        _ => {}
    }
    expr.children().into_iter().skip(accounted_for).for_each(|child| add(child, base, needs));
}
