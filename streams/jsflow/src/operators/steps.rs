//! The record-wise operators, fused: a record goes through all of them before the next starts.

use roost_memory::must_stop;

use super::expansion::Expansion;
use super::{Failure, Work};
use crate::eval::{Frame, truth_of};
use crate::fault::Fault;
use crate::plan::{Action, Input, Step};
use crate::row::{Derived, Row, SortValue};
use crate::services::Entry;
use crate::value::Value;

/// Decodes the fields that the task reads.
#[inline]
pub(crate) fn take_event(input: &Input, entry: &Entry, work: &mut Work) -> Option<Row> {
    let shared = entry.decoded.map(|all| Ok(input.projection.pick(all)));
    let Ok(record) = shared.unwrap_or_else(|| input.projection.decode(entry.json)) else {
        let row = Row::of_event(entry.position(), Value::Null);
        let fault = Fault::new("the event holds a number or a character that is out of range");
        return work.unless_failed(input.site, &row, Err(fault));
    };
    work.meters[input.site].take();
    work.meters[input.site].give(&record);
    Some(Row::of_event(entry.position(), record))
}

pub(crate) fn through_steps(
    steps: &[Step],
    row: Row,
    work: &mut Work,
    emit: &mut impl FnMut(Row, &mut Work),
) {
    let mut expansion = Expansion::default();
    let Some((row, rest)) = up_to_expand(steps, row, &mut expansion, work) else { return };
    let Some(first) = rest.first() else { return emit(row, work) };
    // Its rows are held back, as a record that passes a limit gives none.
    let (mut rows, earlier_failures) = (Vec::new(), work.failures.len());
    expand(rest, &row, &mut expansion, work, &mut rows);
    if let Some(key) = &first.join_key {
        expansion.add_pairs(key, &rows);
    }
    if expansion.is_past_a_limit() {
        work.failures.truncate(earlier_failures);
        work.failures.push(Failure { site: first.site, fault: expansion.fault(), row });
    } else {
        rows.into_iter().for_each(|row| emit(row, work));
    }
}

/// Runs the steps before the next `expand`, and returns the rest unless the row is dropped or fails.
#[inline]
fn up_to_expand<'s>(
    steps: &'s [Step],
    mut row: Row,
    expansion: &mut Expansion,
    work: &mut Work,
) -> Option<(Row, &'s [Step])> {
    for (index, step) in steps.iter().enumerate() {
        let (site, frame) = (step.site, &Frame::of(&row.record));
        work.meters[site].take();
        match &step.action {
            Action::Filter(condition) => {
                let truth = expansion.evaluate(condition, frame).and_then(|it| truth_of(&it));
                work.unless_failed(site, &row, truth)?.filter(|holds| *holds)?;
            }
            Action::Transform(formula) => {
                row.record = work.unless_failed(site, &row, expansion.make(formula, frame))?;
            }
            Action::Sort(keys) => {
                let values = keys.iter().map(|&(ref key, is_descending)| {
                    Ok(SortValue { value: expansion.make(key, frame)?, is_descending })
                });
                let values = work.unless_failed(site, &row, values.collect())?;
                row.order = Derived::Sorted(values, row.order).into();
            }
            Action::Expand(..) => return Some((row, &steps[index..])),
        }
        work.meters[site].give(&row.record);
    }
    Some((row, &[]))
}

/// `steps` start with an `expand`, or are none.
fn expand(
    steps: &[Step],
    row: &Row,
    expansion: &mut Expansion,
    work: &mut Work,
    rows: &mut Vec<Row>,
) {
    let [Step { action: Action::Expand(list, into), site, .. }, rest @ ..] = steps else {
        expansion.add_result(&row.record);
        return rows.push(row.clone());
    };
    let items = expansion.make(list, &Frame::of(&row.record)).and_then(|list| match list {
        Value::Array(items) => Ok(items),
        Value::Null => Ok([].into()),
        other => Err(other.wrong_type("`expand` needs an array")),
    });
    let Some(items) = work.unless_failed(*site, row, items) else { return };
    expansion.add_items(items.len());
    for (place, item) in items.iter().enumerate() {
        if expansion.is_past_a_limit() || must_stop() {
            return;
        }
        let order = Derived::Item(row.order.clone(), place).into();
        let mut own = Row { order, latest: row.latest, record: item.clone() };
        if let Some(into) = into {
            let record = expansion.make(into, &Frame::of_pair(&row.record, item));
            let Some(record) = work.unless_failed(*site, &own, record) else { continue };
            own.record = record;
        }
        work.meters[*site].give(&own.record);
        if let Some((own, rest)) = up_to_expand(rest, own, expansion, work) {
            expand(rest, &own, expansion, work, rows);
        }
    }
}

pub(crate) fn all_through_steps(steps: &[Step], rows: Vec<Row>, work: &mut Work) -> Vec<Row> {
    if steps.is_empty() {
        return rows;
    }
    let mut given = Vec::with_capacity(rows.len());
    for row in rows.into_iter().take_while(|_| !must_stop()) {
        through_steps(steps, row, work, &mut |row, _| given.push(row));
    }
    given
}
