//! Splits a `group by` into keys, aggregates, and a row made from them.

use super::fields::fields_read_by;
use crate::diagnostic::Problem;
use crate::eval::Formula;
use crate::syntax::{Aggregate, Expr, ExprKind, Key, MAX_LISTED, PathStep};
use crate::value::Value;

#[derive(Debug)]
pub(crate) struct Grouping {
    pub keys: Vec<(Formula, Identity)>,
    pub aggregates: Vec<Column>,
    /// The `into` expression. Its columns are the keys, then the aggregates; `$` is the first record.
    pub row: Formula,
    /// Its oldest record can be taken out of a summary, and the next oldest is then its first.
    pub is_invertible: bool,
}

#[derive(Debug)]
pub(crate) struct Column {
    pub function: Aggregate,
    /// What it takes from each record.
    pub input: Formula,
}

impl Column {
    /// `count($)` needs none of a record's fields.
    pub fn counts_records(&self) -> bool {
        self.function == Aggregate::Count && self.input.tree.kind == ExprKind::Record
    }
}

/// Which values of a key fall in one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// Equal values.
    Value,
    /// Values that name one user, as 42 and "42" do. Apart, they would overwrite each other's feature.
    User,
    /// Values that name one entry of a feature, or one `tokey` key.
    Entry,
}

impl Grouping {
    pub(super) fn plan(keys: &[Key], mut row: Expr, is_sorted: bool) -> Result<Self, Problem> {
        let mut planner = Planner { keys, aggregates: Vec::new() };
        for (index, key) in keys.iter().enumerate() {
            if let Some(name) = &key.name
                && planner.key_named(&name.text) != Some(index)
            {
                let message = format!("two keys are named `{}`", name.text);
                return Err(Problem::new(&name.span, message, "rename one"));
            }
        }
        let keys =
            keys.iter().map(|key| Ok((Formula::checked(key.expr.clone())?, Identity::Value)));
        let keys = keys.collect::<Result<_, _>>()?;
        planner.extract_columns(&mut row)?;
        let aggregates = planner.aggregates;
        let is_invertible = !is_sorted && aggregates.iter().all(|it| it.function.is_invertible());
        Ok(Self { keys, aggregates, row: Formula::checked(row)?, is_invertible })
    }

    /// The half-life of each decayed sum.
    pub fn half_lives(&self) -> impl Iterator<Item = i64> {
        self.aggregates.iter().filter_map(|column| column.function.half_life_ms())
    }

    /// Returns a record with only the fields that the keys read.
    pub fn key_fields(&self, record: &Value) -> Value {
        fields_read_by(self.keys.iter().map(|(key, _)| key)).pick(record)
    }
}

struct Planner<'k> {
    keys: &'k [Key],
    aggregates: Vec<Column>,
}

impl Planner<'_> {
    fn key_named(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| key.name.as_ref().is_some_and(|own| own.text == name))
    }

    fn extract_columns(&mut self, expr: &mut Expr) -> Result<(), Problem> {
        let key = self.keys.iter().position(|key| key.expr == *expr && !is_aggregate(expr));
        if key.is_none()
            && let Some(
                [PathStep::Each | PathStep::Index(Expr { kind: ExprKind::Literal(_), .. }), ..],
            ) = expr.record_path()
        {
            let message = "a group's records are an array only inside an aggregate";
            let hint = "write `collect($.n)` for all values, or `$.n` for the earliest record's";
            return Err(Problem::new(&expr.span, message, hint));
        }
        let column = match (key, &mut expr.kind) {
            (Some(index), _) => Some(index),
            (_, ExprKind::Name(name)) => self.key_named(name),
            (_, ExprKind::Aggregate(function, argument)) if !takes_items(*function, argument) => {
                Some(self.keys.len() + self.aggregate(*function, (**argument).clone())?)
            }
            _ => return expr.change_children(|child| self.extract_columns(child)),
        };
        if let Some(column) = column {
            expr.kind = ExprKind::Column(column);
        }
        Ok(())
    }

    fn aggregate(&mut self, function: Aggregate, mut input: Expr) -> Result<usize, Problem> {
        input.bind(&|name| Some(self.keys[self.key_named(name)?].expr.kind.clone()));
        take_each_record(&mut input)?;
        refuse_items(function, &input)?;
        let is_same = |known: &Column| known.function == function && known.input.tree == input;
        if let Some(index) = self.aggregates.iter().position(is_same) {
            return Ok(index);
        }
        if self.aggregates.len() == MAX_LISTED {
            let message = format!("there are over {MAX_LISTED} aggregates");
            return Err(Problem::new(&input.span, message, "split them between two outputs"));
        }
        self.aggregates.push(Column { function, input: Formula::checked(input)? });
        Ok(self.aggregates.len() - 1)
    }
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Aggregate(..))
}

/// Whether the argument is an array that is made of the whole group, and not of each record.
fn takes_items(function: Aggregate, argument: &Expr) -> bool {
    use Aggregate::*;
    let is_collect = |part: &Expr| matches!(part.kind, ExprKind::Aggregate(Collect, _));
    let lists_aggregates = matches!(function, Sum | Avg | Min | Max | Stddev)
        && matches!(argument.kind, ExprKind::Array(_))
        && argument.find(&is_aggregate).is_some();
    lists_aggregates || argument.find(&is_collect).is_some()
}

/// `count($.tags[*])` reads as a count of tags, but would be one of records.
fn refuse_items(function: Aggregate, input: &Expr) -> Result<(), Problem> {
    let keeps_arrays = matches!(function, Aggregate::First | Aggregate::Last | Aggregate::Collect);
    match &input.kind {
        ExprKind::Path(_, steps) if !keeps_arrays && steps.contains(&PathStep::Each) => {
            let message = "a group's aggregate takes one value from each record, not an array";
            let hint = "`expand` the array first, or aggregate twice: `sum(count($.tags))`, \
                        `max(max($.items[*].price))`";
            Err(Problem::new(&input.span, message, hint))
        }
        _ => Ok(()),
    }
}

/// Inside a group's aggregate, `$[*]` is each record.
fn take_each_record(expr: &mut Expr) -> Result<(), Problem> {
    if let Some([PathStep::Each, rest @ ..]) = expr.record_path() {
        let record = Expr { kind: ExprKind::Record, span: expr.span.clone() };
        *expr = record.followed_by(rest.to_vec(), expr.span.clone());
    }
    expr.change_children(take_each_record)
}
