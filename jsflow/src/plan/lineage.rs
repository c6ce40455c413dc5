//! Follows a field back through a task, to the place where its value arises.

use super::{Column, Identity, Step, Task};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::{Expr, ExprKind, Member, PathStep};

/// Field names, from the outside in.
type Path<'t> = Vec<&'t str>;

/// Two values with one origin are copies of each other.
#[derive(PartialEq)]
enum Origin<'t> {
    /// A part of the record that an operator takes. At the end of the trail that is the event.
    Input(Path<'t>),
    /// A part of what the expression at this span computes.
    Computed(Span, Path<'t>),
}

/// Where `path` within the value of `expr` comes from.
fn trace<'t>(expr: &'t Expr, path: Path<'t>, columns: &'t [Column]) -> Origin<'t> {
    let copied = match &expr.kind {
        ExprKind::Record => return Origin::Input(path),
        ExprKind::Column(index) => match &columns[*index] {
            Column::Key(input, _) | Column::Earliest(input) => return trace(input, path, &[]),
            Column::Aggregate(..) => None,
        },
        ExprKind::Path(base, steps) => {
            let names = steps.iter().map(|step| match step {
                PathStep::Field(name) => Some(name.as_str()),
                _ => None,
            });
            let whole: Option<Path> = names.chain(path.iter().copied().map(Some)).collect();
            whole.map(|whole| trace(base, whole, columns))
        }
        ExprKind::Object(members) => path.split_first().and_then(|(field, inner)| {
            let mut candidates = Vec::new();
            for member in members {
                match member {
                    Member::Field(name, value) if name == field => {
                        candidates = vec![trace(value, inner.to_vec(), columns)];
                    }
                    Member::Field(..) => {}
                    // It may or may not have the field, so earlier candidates stay.
                    Member::Spread(source) => candidates.push(trace(source, path.clone(), columns)),
                }
            }
            unanimous(candidates)
        }),
        ExprKind::If(parts) => unanimous(
            parts[1..].iter().map(|branch| trace(branch, path.clone(), columns)).collect(),
        ),
        _ => None,
    };
    copied.unwrap_or_else(|| Origin::Computed(expr.span.clone(), path))
}

fn unanimous(mut candidates: Vec<Origin>) -> Option<Origin> {
    candidates.pop().filter(|last| candidates.iter().all(|other| other == last))
}

impl Task {
    /// Follows `origin` from the input of stage `level` back to the event.
    fn trace_back<'t>(&'t self, level: usize, mut origin: Origin<'t>) -> Origin<'t> {
        let through = |origin, expr, columns| match origin {
            Origin::Input(path) => trace(expr, path, columns),
            computed => computed,
        };
        for level in (0..=level).rev() {
            for step in self.steps_to(level).iter().rev() {
                if let Step::Transform(expr, _) = step {
                    origin = through(origin, expr, &[]);
                }
            }
            if let Some(earlier) = self.stages[..level].last() {
                origin = through(origin, &earlier.grouping.row, &earlier.grouping.columns);
            }
        }
        origin
    }

    fn origin_at_sink<'t>(&'t self, field: &'t str) -> Origin<'t> {
        self.trace_back(self.stages.len(), Origin::Input(vec![field]))
    }

    /// The stage and column of each group key that has this origin.
    fn keys_from(&self, origin: &Origin) -> Vec<(usize, usize)> {
        let mut keys = Vec::new();
        for (level, stage) in self.stages.iter().enumerate() {
            for (index, column) in stage.grouping.columns.iter().enumerate() {
                if let Column::Key(key, _) = column
                    && self.trace_back(level, trace(key, Vec::new(), &[])) == *origin
                {
                    keys.push((level, index));
                }
            }
        }
        keys
    }

    /// Gives `identity` to the group keys that reach the sink as `field`.
    pub(super) fn identify_keys(&mut self, field: &str, identity: Identity) {
        for (level, index) in self.keys_from(&self.origin_at_sink(field)) {
            if let Column::Key(_, own) = &mut self.stages[level].grouping.columns[index] {
                *own = identity;
            }
        }
    }

    pub(super) fn check_per_user(&self) -> Result<(), Diagnostic> {
        let user = Origin::Input(vec!["user"]);
        let keys = self.keys_from(&user);
        for (level, stage) in self.stages.iter().enumerate() {
            if keys.iter().all(|key| key.0 != level) {
                return Err(self.diagnostic(
                    &stage.site.span,
                    "on a serving node, a group must have the event's own `$.user` among its keys"
                        .into(),
                    "add `$.user` to the keys, or run the task over files with `roost flow run`",
                ));
            }
        }
        if self.feature().is_some() && self.origin_at_sink("user") != user {
            return Err(self.diagnostic(
                &self.sink_site.span,
                "on a serving node, a feature's `user` must be the event's own `$.user`".into(),
                "pass `$.user` on unchanged, as the field `user`",
            ));
        }
        Ok(())
    }
}
