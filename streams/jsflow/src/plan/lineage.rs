//! Follows a field back through a flow, to the place where its value arises.

use roost_model::limits::MAX_JSON_DEPTH;

use super::{Action, Flow, Identity, Source};
use crate::eval::Formula;
use crate::syntax::{Expr, ExprKind, Member, PathStep};
use crate::value::Text;

/// Field names, from the outside in.
type Path = Vec<Text>;

/// Two values with one origin are copies of each other.
#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    /// A part of the record that an operator takes: of `$`, or of a join's right side.
    Taken(usize, Path),
    /// A part of an input's own record.
    Input(usize, Path),
    /// A part of what the expression at this address computes.
    Computed(usize, Path),
    /// A field that the record cannot have.
    Absent,
}

/// Where `path` within the value of `expr` comes from. `keys` are the first columns.
fn trace(expr: &Expr, path: Path, keys: &[(Formula, Identity)]) -> Origin {
    let copied = match &expr.kind {
        ExprKind::Record => return Origin::Taken(0, path),
        ExprKind::Other => return Origin::Taken(1, path),
        ExprKind::Column(index) => {
            keys.get(*index).map(|(key, _)| trace(&key.tree, path.clone(), &[]))
        }
        ExprKind::Path(base, steps) if steps.len() + path.len() <= MAX_JSON_DEPTH => {
            let names = steps.iter().map(|step| match step {
                PathStep::Field(name) => Some(name.into()),
                _ => None,
            });
            let whole: Option<Path> = names.chain(path.iter().cloned().map(Some)).collect();
            whole.map(|whole| trace(base, whole, keys))
        }
        ExprKind::Object(members) => path.split_first().and_then(|(field, inner)| {
            let mut candidates = Vec::new();
            for member in members {
                match member {
                    Member::Field(name, value) if name == field.as_str() => {
                        candidates = vec![trace(value, inner.to_vec(), keys)];
                    }
                    Member::Field(..) => {}
                    // It may or may not have the field, so earlier candidates stay.
                    Member::Spread(source) => candidates.push(trace(source, path.clone(), keys)),
                }
            }
            if candidates.is_empty() { Some(Origin::Absent) } else { unanimous(candidates) }
        }),
        ExprKind::If(parts) => {
            unanimous(parts[1..].iter().map(|branch| trace(branch, path.clone(), keys)).collect())
        }
        _ => None,
    };
    copied.unwrap_or_else(|| computed_by(expr, path))
}

/// Whether the formula is a copy of its record's `user`.
pub(super) fn is_own_user(formula: &Formula) -> bool {
    trace(&formula.tree, Vec::new(), &[]) == Origin::Taken(0, vec!["user".into()])
}

fn computed_by<T>(part: &T, path: Path) -> Origin {
    Origin::Computed(std::ptr::from_ref(part).addr(), path)
}

fn unanimous(mut candidates: Vec<Origin>) -> Option<Origin> {
    candidates.pop().filter(|last| candidates.iter().all(|other| other == last))
}

impl Flow {
    /// Where `path` within the flow's records comes from.
    fn origin(&self, mut path: Path) -> Origin {
        for step in self.steps.iter().rev() {
            let record = match &step.action {
                Action::Filter(_) | Action::Sort(_) => continue,
                Action::Transform(record) | Action::Expand(_, Some(record)) => record,
                Action::Expand(list, None) => return computed_by(list, path),
            };
            path = match trace(&record.tree, path, &[]) {
                Origin::Taken(0, path) => path,
                Origin::Taken(_, path) => return computed_by(step, path),
                other => return other,
            };
        }
        let origin = match &self.source {
            Source::Input(index) => Origin::Input(*index, path),
            Source::Group(_, grouping) => trace(&grouping.row.tree, path, &grouping.keys),
            Source::Join(_, joining) => trace(&joining.row.tree, path, &[]),
            Source::Top(..) => Origin::Taken(0, path),
            Source::Udf(..) => computed_by(self, path),
        };
        match origin {
            Origin::Taken(side, path) => self.upstreams()[side].origin(path),
            other => other,
        }
    }

    pub(super) fn origin_of_field(&self, name: &str) -> Origin {
        self.origin(vec![name.into()])
    }

    /// Where the value of `formula`, over the flow's records, comes from.
    pub(super) fn origin_of(&self, formula: &Formula) -> Origin {
        match trace(&formula.tree, Vec::new(), &[]) {
            Origin::Taken(_, path) => self.origin(path),
            other => other,
        }
    }

    /// Gives `identity` to the group keys that end up as `field` of the flow's records.
    pub(super) fn identify_keys(&mut self, field: &str, identity: Identity) {
        self.identify(&self.origin_of_field(field), identity);
    }

    fn identify(&mut self, origin: &Origin, identity: Identity) {
        match &mut self.source {
            Source::Input(_) => {}
            Source::Group(members, grouping) => {
                let keys = grouping.keys.iter_mut();
                keys.filter(|(key, _)| members.origin_of(key) == *origin)
                    .for_each(|key| key.1 = identity);
                members.identify(origin, identity);
            }
            Source::Join(sides, _) => {
                sides.iter_mut().for_each(|side| side.identify(origin, identity))
            }
            Source::Top(flow, _) | Source::Udf(flow, _) => flow.identify(origin, identity),
        }
    }
}
