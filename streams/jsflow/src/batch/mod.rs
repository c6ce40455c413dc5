//! The batch engine: a flow's whole result at one firing, from the log and from nothing else.

mod scan;

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::scan::{Offsets, Selection, Unreported};
use crate::operators::{
    HotKeyCounter, HotKeys, Index, Joiner, Partials, RowSink, Work, all_through_steps, call_script,
};
use crate::plan::{Flow, Grouping, SiteId, Source, Task};
use crate::row::{Changes, Row, sort_rows};
use crate::services::Services;
use crate::value::Value;

/// What an input holds at the firing.
pub(crate) enum Content {
    Events(Selection),
    Stored(Arc<[Value]>),
}

pub(crate) struct Batch<'b> {
    pub task: &'b Task,
    /// Each input's content.
    pub contents: &'b [Content],
    pub services: Services<'b>,
}

impl Batch<'_> {
    pub fn list(&self, flow: &Flow, work: &mut Work, sink: RowSink) -> io::Result<()> {
        let (Source::Join(sides, joining), true) = (&flow.source, flow.is_probing_join()) else {
            let rows = self.rows(flow, work)?;
            sink(&rows, work);
            return Ok(());
        };
        let right = Changes { removed: Vec::new(), added: self.rows(&sides[1], work)? };
        let mut index = Index::default();
        index.update(joining, flow.site, right, [&mut work.fork(), work]);
        let threads = self.services.threads;
        let Some(mut counter) = HotKeyCounter::of(&index, joining, flow.site) else {
            return self.list(&sides[0], work, &mut |left, work| {
                index.probe((flow, joining), left, &HotKeys::default(), threads, work, sink);
            });
        };
        let left = self.rows(&sides[0], work)?;
        counter.count(&left, &mut work.fork());
        index.probe((flow, joining), &left, &counter.finish(work), threads, work, sink);
        Ok(())
    }

    /// Returns the flow's rows, in order.
    fn rows(&self, flow: &Flow, work: &mut Work) -> io::Result<Vec<Row>> {
        let site = flow.site;
        let given = match &flow.source {
            Source::Input(input) => match &self.contents[*input] {
                Content::Events(_) => return self.first_rows(flow, usize::MAX, work),
                Content::Stored(records) => {
                    records.iter().for_each(|record| work.meters[site].give(record));
                    records
                        .iter()
                        .enumerate()
                        .map(|(at, it)| Row::of_stored(at, it.clone()))
                        .collect()
                }
            },
            Source::Group(members, grouping) => {
                let groups = self.groups(members, grouping, site, work)?.0;
                let records = groups.values().map(|partial| partial.records as usize).sum();
                work.meters[site].set(records, groups.len());
                groups
                    .into_values()
                    .take_while(|_| !roost_memory::must_stop())
                    .filter_map(|partial| partial.row(grouping, site, work))
                    .collect()
            }
            Source::Join(..) if flow.is_probing_join() => {
                let mut rows = Vec::new();
                self.list(flow, work, &mut |some, _| rows.extend_from_slice(some))?;
                return Ok(rows);
            }
            Source::Join(sides, joining) => {
                let added = [self.rows(&sides[0], work)?, self.rows(&sides[1], work)?];
                let changes = added.map(|added| Changes { removed: Vec::new(), added });
                Joiner::default().apply(joining, site, changes, [&mut work.fork(), work]).added
            }
            Source::Top(all, count) => self.first_rows(all, *count, work)?,
            Source::Udf(records, source) => {
                let rows = self.rows(records, work)?;
                let results =
                    call_script(source, &rows, site, self.services, &mut work.meters[site])?;
                let results = results
                    .into_iter()
                    .filter_map(|it| it.map_err(|it| work.failures.push(it)).ok());
                results.filter(|row| !row.record.is_null()).collect()
            }
        };
        let mut rows = all_through_steps(&flow.steps, given, work);
        sort_rows(&mut rows);
        Ok(rows)
    }

    fn selection_of(&self, flow: &Flow) -> Option<&Selection> {
        match flow.source {
            Source::Input(input) => match &self.contents[input] {
                Content::Events(selection) => Some(selection),
                Content::Stored(_) => None,
            },
            _ => None,
        }
    }

    /// Each piece of the log is cut to `count` rows before the pieces meet.
    fn first_rows(&self, flow: &Flow, count: usize, work: &mut Work) -> io::Result<Vec<Row>> {
        let cut = |mut rows: Vec<Row>| {
            sort_rows(&mut rows);
            rows.truncate(count);
            rows.shrink_to_fit();
            rows
        };
        let Some(selection) = self.selection_of(flow) else {
            return self.rows(flow, work).map(cut);
        };
        let pieces = selection.scan(self, flow, work, |piece, own, _| {
            let mut rows = Vec::new();
            piece.each_row(own, |row, _| rows.push(row)).map(|()| cut(rows))
        })?;
        let mut rows = Vec::with_capacity(pieces.iter().map(Vec::len).sum());
        pieces.into_iter().for_each(|piece| rows.extend(piece));
        Ok(cut(rows))
    }

    /// Each thread aggregates what it reads, and only the aggregates meet.
    fn groups(
        &self,
        members: &Flow,
        grouping: &Grouping,
        site: SiteId,
        work: &mut Work,
    ) -> io::Result<Partials> {
        let Some(selection) = self.selection_of(members) else {
            let mut partials = Partials::default();
            self.list(members, work, &mut |rows, work| {
                rows.iter().for_each(|row| partials.add(grouping, row, site, work));
            })?;
            return Ok(partials);
        };
        let by_thread =
            Vec::from_iter((0..self.services.threads.count()).map(|_| Mutex::default()));
        selection.scan(self, members, work, |piece, own, thread| {
            let partials: &mut Partials = &mut by_thread[thread].lock();
            piece.each_row(own, |row, own| partials.add(grouping, &row, site, own))
        })?;
        let all = by_thread.into_iter().map(Mutex::into_inner);
        Ok(all.fold(Partials::default(), |all, own| all.merged(grouping, own)))
    }
}
