//! The end of a flow whose whole result is sent at each firing.
//!
//! Keeping a join's rows up to date costs more than making them, and all must be visited anyway.
//! So a last join keeps only its two sides, and pairs them as it is listed.

use std::collections::BTreeMap;
use std::io;

use super::input::{InputState, Pass, WindowState};
use super::node::Node;
use crate::operators::{HotKeyCounter, Index, RowSink, Work};
use crate::plan::{Flow, Source, Task, Window};
use crate::row::{Order, Row};
use crate::services::Threads;

const ROWS_PER_PIECE: usize = 1 << 15;

pub(super) enum Listing {
    /// A window's own rows.
    Panes(usize),
    Probe {
        left: Box<Listing>,
        right: Node,
        index: Index,
    },
    Kept(Node, BTreeMap<Order, Row>),
}

impl Listing {
    pub fn new(task: &Task, flow: &Flow, sources: &mut [InputState]) -> Self {
        match &flow.source {
            // Only panes of time follow each other in the order of their rows.
            &Source::Input(input)
                if matches!(task.inputs[input].window(), Some(Window::Hopping(_)))
                    && !flow.sorts() =>
            {
                if let WindowState::Rows(panes) = &mut sources[input].held {
                    panes.is_listed = true;
                }
                Self::Panes(input)
            }
            Source::Join(sides, _) if flow.is_probing_join() => Self::Probe {
                left: Self::new(task, &sides[0], sources).into(),
                right: Node::new(&sides[1]),
                index: Index::default(),
            },
            _ => Self::Kept(Node::new(flow), BTreeMap::new()),
        }
    }

    pub fn update(&mut self, flow: &Flow, pass: &mut Pass) -> io::Result<()> {
        match (self, &flow.source) {
            (Self::Probe { left, right, index }, Source::Join(sides, joining)) => {
                left.update(&sides[0], pass)?;
                let changes = right.changes(&sides[1], pass)?;
                index.update(joining, flow.site, changes, [pass.undone, pass.done]);
            }
            (Self::Kept(node, rows), _) => {
                let changes = node.changes(flow, pass)?;
                changes.removed.iter().for_each(|row| drop(rows.remove(&row.order)));
                rows.extend(changes.added.into_iter().map(|row| (row.order.clone(), row)));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn list(
        &self,
        flow: &Flow,
        sources: &[InputState],
        threads: &Threads,
        work: &mut Work,
        sink: RowSink,
    ) {
        match (self, &flow.source) {
            (Self::Panes(input), _) => {
                if let WindowState::Rows(panes) = &sources[*input].held {
                    panes.entered.values().for_each(|rows| sink(rows, work));
                }
            }
            (Self::Probe { left, index, .. }, Source::Join(sides, joining)) => {
                let hot_keys = HotKeyCounter::of(index, joining, flow.site).map(|mut counter| {
                    let count = &mut |rows: &[Row], work: &mut Work| counter.count(rows, work);
                    left.list(&sides[0], sources, threads, &mut work.fork(), count);
                    counter.finish(work)
                });
                let hot_keys = hot_keys.unwrap_or_default();
                left.list(&sides[0], sources, threads, work, &mut |rows, work| {
                    index.probe((flow, joining), rows, &hot_keys, threads, work, sink);
                });
            }
            (Self::Kept(_, rows), _) => {
                let mut rest = rows.values().cloned().peekable();
                while rest.peek().is_some() {
                    sink(&Vec::from_iter(rest.by_ref().take(ROWS_PER_PIECE)), work);
                }
            }
            _ => {}
        }
    }
}
