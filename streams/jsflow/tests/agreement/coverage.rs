//! The constructs that had a part in a result, so that none is tested only on empty ones.

use std::collections::BTreeSet;

use crate::generate::AGGREGATES;
use crate::program::{Flow, Input, Name, Operator, Program, Sink};

/// The stream engine keeps a group in another form once it has more members than this.
const FEW_MEMBERS: usize = 16;

const JOINS: [Name; 4] = ["inner join", "left join", "right join", "full join"];
const JOIN_FORMS: [Name; 4] = ["on nothing", "on keys", "on a condition", "on both"];
const GROUPS: [Name; 3] = ["group with no key", "group with one key", "group with two keys"];
const OTHERS: &str = "filter, transform, expand, expand into, sort, top, top by, udf, \
    nested groups, tumbling, hopping, ragged hops, hops with gaps, by count, every event, \
    latest events, last, last by, open sessions, closed sessions, read once, read again, \
    self-join, tostream, write, tofeature, tokey, several outputs, several intervals, \
    every event beside an interval, a correction, a late event, an event that waits, \
    an event that is too early";

/// Each construct, with its form.
#[derive(Default)]
pub struct Coverage(BTreeSet<(Name, Name)>);

impl Coverage {
    pub fn note(&mut self, construct: Name) {
        self.0.insert((construct, ""));
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn missing(&self) -> Vec<(Name, Name)> {
        let plain = OTHERS.split(", ").chain(GROUPS).map(|name| (name, ""));
        let joins = JOINS.into_iter().flat_map(|join| JOIN_FORMS.map(|form| (join, form)));
        let aggregates = AGGREGATES.into_iter().flat_map(|it| [(it, "of few"), (it, "of many")]);
        plain.chain(joins).chain(aggregates).filter(|it| !self.0.contains(it)).collect()
    }

    pub fn note_aggregates(&mut self, functions: impl Iterator<Item = Name>, members: usize) {
        let size = if members > FEW_MEMBERS { "of many" } else { "of few" };
        self.0.extend(functions.map(|function| (function, size)));
    }

    pub fn note_operator(&mut self, operator: &Operator, earlier: &[Operator]) {
        let is_group = |operator: &Operator| matches!(operator, Operator::Group(..));
        if is_group(operator) && earlier.iter().any(is_group) {
            self.note("nested groups");
        }
        let index = |[first, second]: [bool; 2]| usize::from(first) + 2 * usize::from(second);
        self.0.insert(match operator {
            Operator::Filter(_) => ("filter", ""),
            Operator::Transform(_) => ("transform", ""),
            Operator::Expand(_, None) => ("expand", ""),
            Operator::Expand(..) => ("expand into", ""),
            Operator::Group(keys, _) => (GROUPS[keys.len()], ""),
            Operator::Join(join) => {
                let form = index([!join.keys.is_empty(), join.condition.is_some()]);
                (JOINS[index(join.preserves)], JOIN_FORMS[form])
            }
            Operator::Sort(_) => ("sort", ""),
            Operator::Top(_, keys) => (if keys.is_empty() { "top" } else { "top by" }, ""),
            Operator::Udf => ("udf", ""),
        });
    }

    pub fn note_output(&mut self, program: &Program, flow: &Flow, sink: Sink, is_correction: bool) {
        let input = program.inputs[flow.input];
        self.note(kind_of(input));
        self.note(["tostream", "write", "tofeature", "tokey"][sink as usize]);
        let joins_itself = |operator: &Operator| {
            matches!(operator, Operator::Join(join) if join.preserves == [false; 2]
                && input.topic().is_some()
                && program.inputs[join.right.input].topic() == input.topic())
        };
        let is_mixed = input.interval().is_some() && program.has(Input::is_every_event);
        let traits = [
            ("self-join", flow.operators.iter().any(joins_itself)),
            ("several outputs", program.outputs.len() > 1),
            ("several intervals", program.intervals().min() != program.intervals().max()),
            ("every event beside an interval", is_mixed),
            ("a correction", is_correction),
        ];
        traits.into_iter().filter(|(_, is_there)| *is_there).for_each(|(name, _)| self.note(name));
    }
}

fn kind_of(input: Input) -> Name {
    match input {
        Input::Time { range, interval, .. } if range == interval => "tumbling",
        Input::Time { range, interval, .. } if range < interval => "hops with gaps",
        Input::Time { range, interval, .. } if range % interval == 0 => "hopping",
        Input::Time { .. } => "ragged hops",
        Input::Count { .. } => "by count",
        Input::Rolling { last: None, .. } => "every event",
        Input::Rolling { range: None, .. } => "latest events",
        Input::Rolling { last: Some((_, None)), .. } => "last",
        Input::Rolling { .. } => "last by",
        Input::Session { is_every_event: true, .. } => "open sessions",
        Input::Session { .. } => "closed sessions",
        Input::Read { interval: None } => "read once",
        Input::Read { .. } => "read again",
    }
}
