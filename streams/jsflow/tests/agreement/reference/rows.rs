//! A flow's whole result from what its inputs hold, by nested loops.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use serde_json::{Value, json};

use super::lineage::{self, Origin};
use super::values::{self, compare, entry_name, equal, shown, user_name};
use crate::coverage::Coverage;
use crate::outcome::Store;
use crate::program::{Expr, Flow, Join, Operator, Sink, SortKeys, script};

#[derive(Clone)]
pub struct Row {
    pub record: Rc<Value>,
    /// The time of the latest event behind it.
    pub latest: Option<i64>,
    /// A digest of what it is made of. It changes when the row counts as changed.
    pub stamp: u64,
}

pub fn stamp(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

impl Row {
    fn holding(&self, record: Value) -> Self {
        Self { record: record.into(), ..*self }
    }
}

#[derive(Clone, Copy)]
struct Scope<'s> {
    record: &'s Value,
    /// A join's right side, or the item of an `expand`.
    other: &'s Value,
    keys: &'s [Expr],
    members: &'s [&'s Row],
}

impl<'s> Scope<'s> {
    fn of(record: &'s Value, other: &'s Value) -> Self {
        Self { record, other, keys: &[], members: &[] }
    }

    /// `None` is a failure.
    fn value(self, expr: &Expr) -> Option<Value> {
        if self.keys.contains(expr) {
            return value(expr, self.record).map(|key| shown(&key));
        }
        match expr {
            Expr::Literal(value) => Some(value.clone()),
            Expr::Record => Some(self.record.clone()),
            Expr::Field(name) => Some(self.record[name].clone()),
            Expr::Right(name) => Some(self.other[name].clone()),
            Expr::Item => Some(self.other.clone()),
            Expr::Key(index) => self.value(&self.keys[*index]),
            Expr::Aggregate(function, input) if **input == Expr::Record => {
                (*function == "count").then(|| self.members.len().into())
            }
            Expr::Aggregate(function, input) => {
                let inputs = self.members.iter().map(|member| value(input, &member.record));
                values::aggregate(function, inputs.collect::<Option<_>>()?)
            }
            Expr::Binary(left, operator, right) => match (self.value(left)?, *operator) {
                (decided @ Value::Bool(false), "and") | (decided @ Value::Bool(true), "or") => {
                    Some(decided)
                }
                (left, _) => values::binary(&left, operator, &self.value(right)?),
            },
            Expr::IsNull(inner) => Some(self.value(inner)?.is_null().into()),
            Expr::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Expr::Object(fields) => {
                fields.iter().map(|(name, expr)| Some((*name, self.value(expr)?))).collect()
            }
        }
    }
}

fn value(expr: &Expr, record: &Value) -> Option<Value> {
    Scope::of(record, &Value::Null).value(expr)
}

/// The aggregates in a group's `into`, with their inputs.
pub fn aggregates(expr: &Expr) -> Vec<(&'static str, &Expr)> {
    match expr {
        Expr::Aggregate(function, input) => vec![(function, input)],
        Expr::Array(items) => items.iter().flat_map(aggregates).collect(),
        Expr::Object(fields) => fields.iter().flat_map(|(_, it)| aggregates(it)).collect(),
        _ => Vec::new(),
    }
}

type Naming = fn(&Value) -> Option<String>;

struct Evaluation<'e> {
    /// By input.
    held: &'e [Vec<Row>],
    /// The values that become a `user` or a `key`.
    names: Vec<(Origin, Naming)>,
    met: Coverage,
}

/// Notes in `coverage` what had a part in a result that is not empty.
pub fn result((flow, sink): &(Flow, Sink), held: &[Vec<Row>], coverage: &mut Coverage) -> Vec<Row> {
    let origin = |name| lineage::of_field(flow, flow.operators.len(), name);
    let user = (*sink == Sink::Feature).then(|| (origin("user"), user_name as Naming));
    let key =
        matches!(sink, Sink::Feature | Sink::Key).then(|| (origin("key"), entry_name as Naming));
    let names = user.into_iter().chain(key).collect();
    let mut evaluation = Evaluation { held, names, met: Coverage::default() };
    let rows = evaluation.rows(flow);
    if !rows.is_empty() {
        coverage.extend(evaluation.met);
    }
    rows
}

impl Evaluation<'_> {
    fn rows(&mut self, flow: &Flow) -> Vec<Row> {
        let mut rows = self.held[flow.input].clone();
        for (index, operator) in flow.operators.iter().enumerate() {
            rows = match operator {
                Operator::Filter(condition) => {
                    rows.retain(|row| value(condition, &row.record) == Some(json!(true)));
                    rows
                }
                Operator::Transform(into) => rows
                    .iter()
                    .filter_map(|row| Some(row.holding(value(into, &row.record)?)))
                    .collect(),
                Operator::Udf => {
                    let results =
                        rows.iter().filter_map(|row| Some(row.holding(script(&row.record)?)));
                    results.filter(|row| !row.record.is_null()).collect()
                }
                Operator::Expand(list, into) => {
                    rows.iter().flat_map(|row| expand(row, list, into.as_ref())).collect()
                }
                Operator::Sort(keys) => sort(rows, keys),
                Operator::Top(count, keys) => sort(rows, keys).into_iter().take(*count).collect(),
                Operator::Join(own) => join(own, &rows, &self.rows(&own.right)),
                Operator::Group(keys, into) => {
                    let origins = keys.iter().map(|key| lineage::of(flow, index, key));
                    self.group(&rows, keys, &Vec::from_iter(origins), into)
                }
            };
            if !rows.is_empty() {
                self.met.note_operator(operator, &flow.operators[..index]);
            }
        }
        rows
    }

    fn group(&mut self, rows: &[Row], keys: &[Expr], origins: &[Origin], into: &Expr) -> Vec<Row> {
        let (mut groups, aggregates) = (Vec::<(Value, Vec<&Row>)>::new(), aggregates(into));
        for row in rows {
            let key = keys.iter().zip(origins).map(|(key, origin)| {
                let key = value(key, &row.record)?;
                let naming = self.names.iter().find(|(own, _)| own == origin);
                Some(naming.and_then(|(_, name)| name(&key)).map_or(key, Value::String))
            });
            let is_accepted = aggregates.iter().all(|(function, input)| {
                **input == Expr::Record
                    || value(input, &row.record).is_some_and(|it| values::accepts(function, &it))
            });
            let Some(key) = key.collect::<Option<Value>>().filter(|_| is_accepted) else {
                continue;
            };
            match groups.iter_mut().find(|(own, _)| equal(own, &key)) {
                Some((_, members)) => members.push(row),
                None => groups.push((key, vec![row])),
            }
        }
        let rows = groups.iter().filter_map(|(_, members)| {
            let scope = Scope { record: &members[0].record, other: &Value::Null, keys, members };
            let record = scope.value(into)?.into();
            self.met.note_aggregates(aggregates.iter().map(|it| it.0), members.len());
            let latest = members.iter().map(|member| member.latest).max()?;
            let stamp = stamp(Vec::from_iter(members.iter().map(|it| it.stamp)));
            Some(Row { record, latest, stamp })
        });
        rows.collect()
    }
}

fn expand(row: &Row, list: &Expr, into: Option<&Expr>) -> Vec<Row> {
    let Some(Value::Array(items)) = value(list, &row.record) else { return Vec::new() };
    let rows = items.iter().enumerate().filter_map(|(index, item)| {
        let record = Scope::of(&row.record, item).value(into.unwrap_or(&Expr::Item))?;
        Some(Row { stamp: stamp((row.stamp, index)), ..row.holding(record) })
    });
    rows.collect()
}

fn sort(rows: Vec<Row>, keys: &SortKeys) -> Vec<Row> {
    let mut keyed = Vec::from_iter(rows.into_iter().filter_map(|row| {
        let values = keys.iter().map(|(key, _)| value(key, &row.record));
        Some((values.collect::<Option<Vec<_>>>()?, row))
    }));
    keyed.sort_by(|(a, _), (b, _)| {
        let orders = a.iter().zip(b).zip(keys).map(|((a, b), (_, descends))| {
            let by_value = if *descends { compare(b, a) } else { compare(a, b) };
            a.is_null().cmp(&b.is_null()).then(by_value)
        });
        orders.fold(Ordering::Equal, Ordering::then)
    });
    keyed.into_iter().map(|(_, row)| row).collect()
}

fn join(join: &Join, left: &[Row], right: &[Row]) -> Vec<Row> {
    let paired = |sides: [Option<&Row>; 2]| {
        let [record, other] = sides.map(|side| side.map_or(&Value::Null, |row| &row.record));
        let record = Scope::of(record, other).value(&join.into)?.into();
        let latest = sides.iter().flatten().map(|row| row.latest).max()?;
        Some(Row { record, latest, stamp: stamp(sides.map(|side| side.map(|row| row.stamp))) })
    };
    let (mut rows, mut right_has_match) = (Vec::new(), vec![false; right.len()]);
    for left in left {
        let keys = join.keys.iter().map(|(key, field)| Some((value(key, &left.record)?, field)));
        let Some(keys) = keys.collect::<Option<Vec<_>>>() else { continue };
        let mut has_match = false;
        for (index, right) in right.iter().enumerate() {
            let holds = |it| Scope::of(&left.record, &right.record).value(it) == Some(json!(true));
            if keys.iter().all(|(key, field)| !key.is_null() && equal(key, &right.record[field]))
                && join.condition.iter().all(holds)
            {
                (has_match, right_has_match[index]) = (true, true);
                rows.extend(paired([Some(left), Some(right)]));
            }
        }
        if join.preserves[0] && !has_match {
            rows.extend(paired([Some(left), None]));
        }
    }
    let alone = right.iter().zip(right_has_match).filter(|(_, has)| join.preserves[1] && !has);
    rows.extend(alone.filter_map(|(right, _)| paired([None, Some(right)])));
    rows
}

/// Adds the features or `tokey` keys that the rows of the output `index` make.
pub fn store(index: usize, sink: Sink, rows: &[Row], store: &mut Store) {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| row.latest);
    for Row { record, .. } in rows {
        let value = record["value"].clone();
        match (sink, user_name(&record["user"]), record.get("key").map(entry_name)) {
            (Sink::Feature, Some(user), None) => drop(store.insert((index, user), value)),
            (Sink::Feature, Some(user), Some(Some(key))) => {
                store.entry((index, user)).or_default()[key] = value;
            }
            (Sink::Key, _, None) => drop(store.insert((index, format!("out{index}")), value)),
            (Sink::Key, _, Some(Some(key))) => {
                store.insert((index, format!("out{index}:{}", key.replace(' ', "%20"))), value);
            }
            _ => {}
        }
    }
}
