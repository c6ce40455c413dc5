//! Splits a `group by` into columns, kept as records come and go, and a row made from them.

use crate::diagnostic::Problem;
use crate::expression::check_record_wise;
use crate::syntax::{Expr, ExprKind, Function, Key, PathStep};

#[derive(Debug)]
pub(crate) struct Grouping {
    /// The keys come first.
    pub columns: Vec<Column>,
    /// `into`, over the columns alone.
    pub row: Expr,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Column {
    Key(Expr, Identity),
    Aggregate(Function, Expr),
    /// A part of the group's earliest record.
    Earliest(Expr),
}

/// Which values of a key fall in one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// Equal values.
    Value,
    /// Values that name one user, as 42 and "42" do. Apart, they would overwrite each other's feature.
    User,
    /// Values that name one entry of a feature.
    Entry,
}

impl Column {
    /// What the column takes from each record.
    pub fn input(&self) -> &Expr {
        let (Self::Key(input, _) | Self::Aggregate(_, input) | Self::Earliest(input)) = self;
        input
    }
}

impl Grouping {
    pub(super) fn plan(keys: &[Key], mut row: Expr) -> Result<Self, Problem> {
        let mut planner = Planner { keys, columns: Vec::new() };
        for (index, key) in keys.iter().enumerate() {
            check_record_wise(&key.expr)?;
            if let Some(name) = &key.name
                && planner.key_named(&name.text) != Some(index)
            {
                let message = format!("two keys are named `{}`", name.text);
                return Err(Problem::new(&name.span, message, "rename one"));
            }
            planner.columns.push(Column::Key(key.expr.clone(), Identity::Value));
        }
        planner.extract_columns(&mut row)?;
        Ok(Self { columns: planner.columns, row })
    }
}

struct Planner<'k> {
    keys: &'k [Key],
    columns: Vec<Column>,
}

impl Planner<'_> {
    fn key_named(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| key.name.as_ref().is_some_and(|own| own.text == name))
    }

    fn column(&mut self, column: Column) -> ExprKind {
        ExprKind::Column(self.columns.iter().position(|known| *known == column).unwrap_or_else(
            || {
                self.columns.push(column);
                self.columns.len() - 1
            },
        ))
    }

    fn extract_columns(&mut self, expr: &mut Expr) -> Result<(), Problem> {
        if let Some(index) = self.keys.iter().position(|key| key.expr == *expr) {
            expr.kind = ExprKind::Column(index);
            return Ok(());
        }
        if let Some(steps) = expr.record_path() {
            if let Some(PathStep::Each | PathStep::Index(Expr { kind: ExprKind::Literal(_), .. })) =
                steps.first()
            {
                let message =
                    "a group's records as an array are not supported outside an aggregate";
                let hint =
                    "write `sum($[*].n)` to aggregate, or `$.n` for the earliest record's field";
                return Err(Problem::new(&expr.span, message, hint));
            }
            // Only the named part of each record is kept; the rest of the path applies to that.
            let named = steps.iter().take_while(|step| matches!(step, PathStep::Field(_))).count();
            let part = record_path(&steps[..named], expr);
            let kept = Expr { kind: self.column(Column::Earliest(part)), span: expr.span.clone() };
            *expr = kept.followed_by(steps[named..].to_vec(), expr.span.clone());
        }
        match &mut expr.kind {
            ExprKind::Name(name) => match self.key_named(name) {
                Some(index) => expr.kind = ExprKind::Column(index),
                None => check_record_wise(expr)?,
            },
            ExprKind::Aggregate(function, argument) => {
                self.make_record_wise(argument)?;
                expr.kind = self.column(Column::Aggregate(*function, (**argument).clone()));
            }
            _ => expr.change_children(|child| self.extract_columns(child))?,
        }
        Ok(())
    }

    /// Inside an aggregate `$[*]` is each record, and a key's name is its expression.
    fn make_record_wise(&self, expr: &mut Expr) -> Result<(), Problem> {
        if let Some([PathStep::Each, rest @ ..]) = expr.record_path() {
            *expr = record_path(rest, expr);
        }
        match &expr.kind {
            ExprKind::Name(name) => match self.key_named(name) {
                Some(index) => *expr = self.keys[index].expr.clone(),
                None => check_record_wise(expr)?,
            },
            ExprKind::Aggregate(..) => check_record_wise(expr)?,
            _ => expr.change_children(|child| self.make_record_wise(child))?,
        }
        Ok(())
    }
}

fn record_path(steps: &[PathStep], at: &Expr) -> Expr {
    Expr { kind: ExprKind::Record, span: at.span.clone() }
        .followed_by(steps.to_vec(), at.span.clone())
}
