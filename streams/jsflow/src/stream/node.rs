//! The state of a flow's operators, in the shape of its plan.

use std::collections::BTreeMap;
use std::io;

use super::groups::Groups;
use super::input::{Pass, WindowState};
use super::top::Top;
use crate::operators::{Failure, Joiner, all_through_steps, call_script};
use crate::plan::{Flow, Source};
use crate::row::{Changes, Order, Row};

pub(super) struct Node {
    upstreams: Vec<Node>,
    state: State,
}

enum State {
    Input(usize),
    Group(Groups),
    Join(Joiner),
    Top(Top),
    /// Results are kept, so that JavaScript sees each record once.
    Udf(BTreeMap<Order, Result<Row, Failure>>),
}

impl Node {
    pub fn new(flow: &Flow) -> Self {
        let state = match flow.source {
            Source::Input(input) => State::Input(input),
            Source::Group(..) => State::Group(Groups::default()),
            Source::Join(..) => State::Join(Joiner::default()),
            Source::Top(..) => State::Top(Top::default()),
            Source::Udf(..) => State::Udf(BTreeMap::new()),
        };
        Self { upstreams: flow.upstreams().iter().map(Self::new).collect(), state }
    }

    /// How the flow's rows have changed since the last call.
    pub fn changes(&mut self, flow: &Flow, pass: &mut Pass) -> io::Result<Changes> {
        let mut fed = [Changes::default(), Changes::default()];
        for ((node, flow), changes) in self.upstreams.iter_mut().zip(flow.upstreams()).zip(&mut fed)
        {
            *changes = node.changes(flow, pass)?;
        }
        // The changes may be partial, which no operator could take.
        roost_memory::check()?;
        let (site, [first, second]) = (flow.site, fed);
        let changes = match (&mut self.state, &flow.source) {
            (State::Input(input), _) => {
                let source = &mut pass.sources[*input];
                let changes = std::mem::take(&mut source.changes);
                let WindowState::Stored(records) = &source.held else { return Ok(changes) };
                changes.added.iter().for_each(|row| pass.done.meters[site].sample(&row.record));
                pass.done.meters[site].set(0, records.len());
                changes
            }
            (State::Group(groups), Source::Group(members, grouping)) => {
                let panes = match members.input().map(|input| &mut pass.sources[input].held) {
                    Some(WindowState::Groups(panes)) => std::mem::take(&mut panes.changes),
                    Some(WindowState::Grouped(window)) => window.take_changes(grouping),
                    _ => Changes::default(),
                };
                groups.apply(grouping, site, first, panes, [pass.undone, pass.done])
            }
            (State::Join(joiner), Source::Join(_, joining)) => {
                joiner.apply(joining, site, [first, second], [pass.undone, pass.done])
            }
            (State::Top(top), Source::Top(_, count)) => top.apply(*count, first),
            (State::Udf(results), Source::Udf(_, source)) => {
                let mut changes = Changes::default();
                for result in first.removed.iter().filter_map(|row| results.remove(&row.order)) {
                    add_result(result, &mut changes.removed, &mut pass.undone.failures);
                }
                let meter = &mut pass.done.meters[site];
                let new = call_script(source, &first.added, site, pass.services, meter)?;
                for (row, result) in first.added.into_iter().zip(new) {
                    add_result(result.clone(), &mut changes.added, &mut pass.done.failures);
                    results.insert(row.order, result);
                }
                changes
            }
            _ => unreachable!("a node is made from its flow"),
        };
        let removed = all_through_steps(&flow.steps, changes.removed, pass.undone);
        let added = all_through_steps(&flow.steps, changes.added, pass.done);
        roost_memory::check()?;
        Ok(Changes { removed, added })
    }
}

fn add_result(result: Result<Row, Failure>, rows: &mut Vec<Row>, failures: &mut Vec<Failure>) {
    match result {
        Ok(row) if row.record.is_null() => {}
        Ok(row) => rows.push(row),
        Err(failure) => failures.push(failure),
    }
}
