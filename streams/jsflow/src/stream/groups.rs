//! The state of one `group by`.

use std::sync::Arc;

use foldhash::HashMap;
use roost_memory::must_stop;

use super::panes::KeyedPartial;
use super::retractable::RetractableAggregates;
use crate::operators::{Ordered, Partial, Work};
use crate::plan::{Grouping, SiteId};
use crate::row::{Changes, Order, Row};
use crate::value::Value;

/// A group with a member of more items than this is not aggregated anew at each change.
const HEAVIEST_MERGED: usize = 256;

enum Member {
    Row(Row),
    Pane(Arc<Partial>),
}

impl Member {
    fn first(&self) -> &Row {
        match self {
            Self::Row(row) => row,
            Self::Pane(partial) => &partial.first,
        }
    }

    fn records(&self) -> usize {
        if let Self::Pane(partial) = self { partial.records as usize } else { 1 }
    }

    fn add_to(&self, partial: &mut Partial, grouping: &Grouping) {
        match self {
            Self::Row(row) => partial.add_row(grouping, row),
            Self::Pane(pane) => partial.merge(grouping, pane),
        }
    }

    fn accumulate(&self, aggregates: &mut RetractableAggregates, grouping: &Grouping, sign: i64) {
        match self {
            Self::Pane(partial) => aggregates.change(partial, sign),
            Self::Row(row) => {
                let mut alone = Partial::empty(grouping, row);
                alone.add_row(grouping, row);
                aggregates.change(&alone, sign);
            }
        }
    }
}

impl AsRef<Order> for Member {
    fn as_ref(&self) -> &Order {
        &self.first().order
    }
}

/// One group. A small one is aggregated anew when it changes, and a large one incrementally.
#[derive(Default)]
struct Group {
    members: Ordered<Member>,
    aggregates: Option<Box<RetractableAggregates>>,
    /// Its row, if making that again would visit many panes, or give another decayed sum.
    kept_row: Option<Box<Row>>,
    is_touched: bool,
}

impl Group {
    fn insert(&mut self, grouping: &Grouping, member: Member) {
        if let Some(aggregates) = &mut self.aggregates {
            member.accumulate(aggregates, grouping, 1);
        }
        let is_heavy = matches!(&member, Member::Pane(it) if it.weight() > HEAVIEST_MERGED);
        self.members.insert(member);
        if self.aggregates.is_none() && (is_heavy || matches!(self.members, Ordered::Many(_))) {
            let aggregates = self.aggregates.insert(RetractableAggregates::new(grouping).into());
            self.members.iter().for_each(|member| member.accumulate(aggregates, grouping, 1));
        }
    }

    fn remove(&mut self, grouping: &Grouping, order: &Order) {
        if let Some((member, aggregates)) = self.members.remove(order).zip(self.aggregates.as_mut())
        {
            member.accumulate(aggregates, grouping, -1);
        }
    }

    fn row(&self, grouping: &Grouping, site: SiteId, work: &mut Work) -> Option<Row> {
        let first = self.members.iter().next()?.first();
        if let Some(aggregates) = &self.aggregates {
            let first = Row { latest: aggregates.latest(), ..first.clone() };
            return grouping.row(&first, aggregates.results(grouping, work.now), site, work);
        }
        let mut all = Partial::empty(grouping, first);
        self.members.iter().for_each(|member| member.add_to(&mut all, grouping));
        all.row(grouping, site, work)
    }
}

#[derive(Default)]
pub(super) struct Groups {
    groups: HashMap<Value, Group>,
    records: usize,
}

impl Groups {
    /// The members come as `rows` or as `panes`.
    pub fn apply(
        &mut self,
        grouping: &Grouping,
        site: SiteId,
        rows: Changes,
        panes: Changes<KeyedPartial>,
        [undone, done]: [&mut Work; 2],
    ) -> Changes {
        let members = |rows: Vec<Row>, panes: Vec<KeyedPartial>, work: &mut Work| {
            let rows = rows.into_iter().filter_map(|row| {
                let key = work.unless_failed(site, &row, grouping.key_of(&row.record))?;
                Some((key, Member::Row(row)))
            });
            Vec::from_iter(rows.chain(panes.into_iter().map(|(key, it)| (key, Member::Pane(it)))))
        };
        let removed =
            members(rows.removed, panes.removed, undone).into_iter().map(|it| (it, false));
        let added = members(rows.added, panes.added, done).into_iter().map(|it| (it, true));
        let (mut result, mut touched) = (Changes::default(), Vec::new());
        for ((key, member), is_added) in removed.chain(added).take_while(|_| !must_stop()) {
            let group = self.groups.entry(key.clone()).or_default();
            if !std::mem::replace(&mut group.is_touched, true) {
                let kept = group.kept_row.take().map(|row| *row);
                result.removed.extend(kept.or_else(|| group.row(grouping, site, undone)));
                touched.push(key);
            }
            if is_added {
                self.records += member.records();
                group.insert(grouping, member);
            } else {
                self.records -= member.records();
                group.remove(grouping, member.as_ref());
            }
        }
        for key in touched.into_iter().take_while(|_| !must_stop()) {
            match self.groups.get_mut(&key).filter(|group| !group.members.is_empty()) {
                Some(group) => {
                    group.is_touched = false;
                    let row = group.row(grouping, site, done);
                    let is_costly = matches!(group.members.iter().nth(1), Some(Member::Pane(_)))
                        || grouping.half_lives().next().is_some();
                    group.kept_row = row.as_ref().filter(|_| is_costly).cloned().map(Box::new);
                    result.added.extend(row);
                }
                None => drop(self.groups.remove(&key)),
            }
        }
        done.meters[site].set(self.records, self.groups.len());
        result
    }
}
