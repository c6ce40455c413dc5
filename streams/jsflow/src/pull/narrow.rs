//! The usual feature, `group by $.user into {$.user, value: …}` with one aggregate, needs nothing of
//! a record but what it gives that aggregate. Keeping only that frees the event at once.

use crate::diagnostic::Problem;
use crate::eval::{Formula, Frame, checked_input};
use crate::plan::{Column, Flow, Grouping, Identity, Source};
use crate::syntax::{Aggregate, Expr, ExprKind, Member};
use crate::value::{Evaluated, NULL, Value};

/// The first column of a group's row is its key.
const KEY: ExprKind = ExprKind::Column(0);

pub(super) struct Narrow<'t> {
    column: &'t Column,
    /// Takes what [`input`](Self::input) gives as its records, and makes the value as its row.
    pub grouping: Grouping,
    /// The value is the list of the inputs.
    pub is_list: bool,
}

impl<'t> Narrow<'t> {
    pub fn of(flow: &'t Flow) -> Option<Self> {
        let Source::Group(members, grouping) = &flow.source else { return None };
        let ([(_, Identity::User)], [column], ExprKind::Object(fields)) =
            (&grouping.keys[..], &grouping.aggregates[..], &grouping.row.tree.kind)
        else {
            return None;
        };
        let field = |wanted: &str| {
            fields.iter().find_map(|member| match member {
                Member::Field(name, value) if name == wanted => Some(value),
                _ => None,
            })
        };
        let (user, value) = (field("user")?, field("value")?);
        let reads_record = |part: &Expr| part.kind == ExprKind::Record || part.kind == KEY;
        let is_alone = members.input().is_some() && !members.sorts() && flow.steps.is_empty();
        if !is_alone || fields.len() > 2 || user.kind != KEY || value.find(&reads_record).is_some()
        {
            return None;
        }
        let formula = |kind| Formula::new(Expr { kind, span: value.span.clone() });
        let grouping = Grouping {
            keys: Vec::new(),
            aggregates: vec![Column {
                function: column.function,
                input: formula(ExprKind::Record),
            }],
            row: Formula::new(without_key(value.clone())),
            is_invertible: grouping.is_invertible,
        };
        let is_list = column.function == Aggregate::Collect && value.kind == ExprKind::Column(1);
        Some(Self { column, grouping, is_list })
    }

    #[inline]
    pub fn function(&self) -> Aggregate {
        self.column.function
    }

    /// Makes the feature's value of the aggregate's result.
    #[inline]
    pub fn value(&self, result: Evaluated) -> Evaluated {
        match self.grouping.row.tree.kind {
            ExprKind::Column(_) => result,
            _ => self.grouping.row.value(&Frame { columns: &[result], ..Frame::of(&NULL) }),
        }
    }

    #[inline]
    pub fn input(&self, record: &Value) -> Evaluated {
        if self.column.counts_records() {
            return Ok((!record.is_null()).then_some(true).into());
        }
        checked_input(self.column.function, self.column.input.of(record)?)
    }
}

/// Makes the aggregate the first column.
fn without_key(mut value: Expr) -> Expr {
    fn renumber(expr: &mut Expr) -> Result<(), Problem> {
        if let ExprKind::Column(column) = &mut expr.kind {
            *column = 0;
        }
        expr.change_children(renumber)
    }
    // It only passes on the errors of `renumber`, which has none.
    let _ = renumber(&mut value);
    value
}
