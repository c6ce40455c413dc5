//! The state of one `group by`. A change costs a few tree lookups, however large the window.
//!
//! The trees are shared by all groups: most groups hold one or two records, and a tree of their
//! own would be nearly empty.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::cell::{Cell, check_size, entry_named_by, user_named_by};
use super::sum::ExactSum;
use super::{Extent, Position};
use crate::eval::{Fault, Scope};
use crate::plan::{Column, Grouping, Identity};
use crate::syntax::Function;

pub(super) type GroupKey = Arc<[Cell]>;
type GroupId = u64;

/// What a group needs of one record.
pub(super) struct Member {
    key: GroupKey,
    /// One for each column, less any implied ones at the end.
    cells: Box<[Cell]>,
}

impl Member {
    pub fn of(record: &Value, grouping: &Grouping) -> Result<Self, Fault> {
        let (mut key, mut cells) = (Vec::new(), Vec::new());
        for column in &grouping.columns {
            let value = &*Scope::of_record(record).evaluate(column.input())?;
            cells.push(match column {
                Column::Key(_, identity) => {
                    let (shared, own) = split_key(value, *identity)?;
                    key.push(shared);
                    own
                }
                Column::Aggregate(function, _) => aggregate_input(*function, value)?,
                Column::Earliest(_) => Cell::of(value)?,
            });
        }
        while cells.pop_if(|cell| *cell == Cell::Implied).is_some() {}
        Ok(Self { key: key.into(), cells: cells.into() })
    }

    fn cell(&self, column: usize) -> &Cell {
        self.cells.get(column).unwrap_or(&Cell::Implied)
    }
}

/// The key that the group shares, and this record's spelling of it.
fn split_key(value: &Value, identity: Identity) -> Result<(Cell, Cell), Fault> {
    let name = match identity {
        Identity::Value => None,
        Identity::User => user_named_by(value).map(|user| user.as_str().into()),
        Identity::Entry => entry_named_by(value),
    };
    Ok(match name {
        Some(name) if value.as_str() != Some(&name) => {
            (Cell::Text(name.into()), Cell::of_key(value)?)
        }
        _ => (Cell::of_key(value)?, Cell::Implied),
    })
}

fn aggregate_input(function: Function, value: &Value) -> Result<Cell, Fault> {
    match (function, value) {
        (_, Value::Null) => Ok(Cell::Null),
        (Function::Count, _) => Ok(Cell::Implied),
        (_, Value::Number(_)) => Cell::of(value),
        (Function::Sum | Function::Avg, _) => {
            Err(Fault::wrong_type("`sum` and `avg` need numbers", value))
        }
        (_, Value::String(_) | Value::Bool(_)) => Cell::of(value),
        _ => Err(Fault::wrong_type("`min` and `max` need numbers, strings or booleans", value)),
    }
}

enum Tally {
    /// The column is read from a tree.
    None,
    Count(i64),
    Sum(Box<ExactSum>),
}

impl Tally {
    fn new(column: &Column) -> Self {
        match column {
            Column::Aggregate(Function::Count, _) => Self::Count(0),
            Column::Aggregate(Function::Sum | Function::Avg, _) => Self::Sum(Box::default()),
            _ => Self::None,
        }
    }
}

struct Group {
    id: GroupId,
    tallies: Box<[Tally]>,
    /// The position under which the next operator knows this group's row.
    row: Option<Position>,
}

/// A group's row before and after some changes.
pub(super) struct RowChange {
    pub key: GroupKey,
    pub old: Option<Position>,
    pub new: Option<(Extent, Result<Value, Fault>)>,
}

#[derive(Default)]
pub(super) struct Groups {
    groups: BTreeMap<GroupKey, Group>,
    next_id: GroupId,
    /// By first position, with the last.
    members: BTreeMap<Position, (Position, Member)>,
    /// The first and last positions of each group's members.
    positions: BTreeSet<(GroupId, Position)>,
    /// For `min` and `max`: how often each group's column holds each value.
    ranks: BTreeMap<(GroupId, usize, Cell), i64>,
    changed: BTreeSet<GroupKey>,
}

impl Groups {
    pub fn insert(&mut self, grouping: &Grouping, extent: Extent, mut member: Member) {
        match self.groups.get_key_value(&member.key) {
            Some((shared, _)) => member.key = Arc::clone(shared),
            None => {
                let tallies = grouping.columns.iter().map(Tally::new).collect();
                self.groups.insert(
                    Arc::clone(&member.key),
                    Group { id: self.next_id, tallies, row: None },
                );
                self.next_id += 1;
            }
        }
        self.count(grouping, extent, &member, 1);
        self.members.insert(extent.first, (extent.last, member));
    }

    /// Does nothing if the record never got this far.
    pub fn remove(&mut self, grouping: &Grouping, first: Position) {
        if let Some((last, member)) = self.members.remove(&first) {
            self.count(grouping, Extent { first, last }, &member, -1);
        }
    }

    fn count(&mut self, grouping: &Grouping, extent: Extent, member: &Member, sign: i64) {
        let group = self.groups.get_mut(&member.key).expect("a group outlives its members");
        for position in [extent.first, extent.last] {
            match sign {
                1 => self.positions.insert((group.id, position)),
                _ => self.positions.remove(&(group.id, position)),
            };
        }
        for (index, (column, tally)) in grouping.columns.iter().zip(&mut group.tallies).enumerate()
        {
            match (member.cell(index), tally, column) {
                (Cell::Null, ..) => {}
                (_, Tally::Count(count), _) => *count += sign,
                (Cell::Number(number), Tally::Sum(sum), _) => sum.change((&number.0).into(), sign),
                (cell, _, Column::Aggregate(..)) => {
                    let rank = (group.id, index, cell.clone());
                    let times = self.ranks.remove(&rank).unwrap_or(0) + sign;
                    if times > 0 {
                        self.ranks.insert(rank, times);
                    }
                }
                _ => {}
            }
        }
        self.changed.insert(Arc::clone(&member.key));
    }

    /// The rows of the groups that gained or lost a member since the last call.
    pub fn take_changes(&mut self, grouping: &Grouping) -> Vec<RowChange> {
        let mut changes = Vec::with_capacity(self.changed.len());
        while let Some(key) = self.changed.pop_first() {
            let group = &self.groups[&key];
            let old = group.row;
            let new =
                self.extent(group.id).map(|extent| (extent, self.row(grouping, group, extent)));
            match (&new, self.groups.get_mut(&key)) {
                (Some((extent, _)), Some(group)) => group.row = Some(extent.first),
                _ => drop(self.groups.remove(&key)),
            }
            changes.push(RowChange { key, old, new });
        }
        changes
    }

    fn extent(&self, id: GroupId) -> Option<Extent> {
        let mut positions = self.positions.range((id, Position::MIN)..=(id, Position::MAX));
        let first = positions.next()?.1;
        Some(Extent { first, last: positions.next_back().map_or(first, |last| last.1) })
    }

    fn row(&self, grouping: &Grouping, group: &Group, extent: Extent) -> Result<Value, Fault> {
        let earliest = &self.members[&extent.first].1;
        let value = |(index, (column, tally)): (usize, (&Column, &Tally))| match (column, tally) {
            (_, Tally::Count(count)) => Ok((*count).into()),
            (Column::Aggregate(Function::Avg, _), Tally::Sum(sum)) => sum.mean(),
            (_, Tally::Sum(sum)) => sum.total(),
            (Column::Aggregate(function, _), _) => {
                let start = |index| (group.id, index, Cell::Implied);
                let mut ranks = self.ranks.range(start(index)..start(index + 1));
                let extreme =
                    if *function == Function::Min { ranks.next() } else { ranks.next_back() };
                Ok(extreme.map_or(Value::Null, |((_, _, cell), _)| cell.value()))
            }
            _ => Ok(match earliest.cell(index) {
                Cell::Implied => earliest.key[index].value(),
                own => own.value(),
            }),
        };
        let columns =
            Vec::from_iter(grouping.columns.iter().zip(&group.tallies).enumerate().map(value));
        let row = Scope::of_group(&columns).evaluate(&grouping.row)?.into_owned();
        check_size(&row).map(|()| row)
    }
}
