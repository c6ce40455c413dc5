//! How large an expression is once names are replaced by what they stand for.

use super::tree::{Expr, ExprKind, Member, PathStep};
use crate::diagnostic::{Problem, Span};

/// Keeps every recursion over a tree within a thread's stack.
const MAX_DEPTH: usize = 200;
/// What a compiled regular expression counts as.
pub(super) const PATTERN_PARTS: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub parts: usize,
    depth: usize,
}

impl Size {
    pub fn of(expr: &Expr) -> Self {
        Self::with(expr, &|_| None)
    }

    /// `of_name` gives the size of what will replace a name.
    pub fn with(expr: &Expr, of_name: &dyn Fn(&str) -> Option<Self>) -> Self {
        let held = match &expr.kind {
            ExprKind::Name(name) => match of_name(name) {
                Some(size) => return size,
                None => parts_in(name.len()),
            },
            ExprKind::Literal(constant) => parts_in(constant.0.footprint()),
            ExprKind::Call(function, _) if function.takes_pattern() => PATTERN_PARTS,
            ExprKind::Path(_, steps) => steps.iter().map(parts_of_step).sum(),
            ExprKind::Object(members) => members.iter().map(parts_of_member).sum(),
            _ => 0,
        };
        let mut size = Self { parts: 1 + held, depth: 1 };
        for child in expr.children() {
            let child = Self::with(child, of_name);
            size = Self { parts: size.parts + child.parts, depth: size.depth.max(1 + child.depth) };
        }
        size
    }

    pub fn check_depth(self, span: &Span) -> Result<(), Problem> {
        if self.depth > MAX_DEPTH {
            let hint = "split it over several `transform`s";
            return Err(Problem::new(span, "written out, this nests too deeply", hint));
        }
        Ok(())
    }
}

pub(super) fn parts_in(bytes: usize) -> usize {
    bytes / size_of::<Expr>()
}

fn parts_of_step(step: &PathStep) -> usize {
    if let PathStep::Field(name) = step { 1 + parts_in(name.len()) } else { 1 }
}

fn parts_of_member(member: &Member) -> usize {
    if let Member::Field(name, _) = member { parts_in(name.len()) } else { 0 }
}
