//! The names that a text defines.

use std::rc::Rc;

use super::program::{FlowSyntax, Name};
use super::tree::Expr;
use crate::diagnostic::{Problem, Span};

/// Definitions that use definitions can double at each step.
const MAX_COPIED_PARTS: usize = 100_000;

#[derive(Clone)]
pub(super) enum Definition {
    /// A flow, and about the number of its parts.
    Flow(Rc<FlowSyntax>, usize),
    Function {
        parameters: Rc<[Name]>,
        body: Rc<Expr>,
    },
    Value(Rc<Expr>),
    Script(Name),
    Parameter,
    /// A name that an operator gives.
    Local,
}

#[derive(Default)]
pub(super) struct Definitions {
    /// The names in scope. A later one hides an earlier.
    names: Vec<(String, Definition)>,
    copied_parts: usize,
}

impl Definitions {
    pub fn get(&self, name: &str) -> Option<Definition> {
        self.names.iter().rfind(|(own, _)| own == name).map(|(_, meaning)| meaning.clone())
    }

    pub fn define(&mut self, name: &Name, meaning: Definition) -> Result<(), Problem> {
        if self.get(&name.text).is_some()
            && !matches!(meaning, Definition::Parameter | Definition::Local)
        {
            let message = format!("`{}` is already defined", name.text);
            return Err(Problem::new(&name.span, message, "choose another name"));
        }
        self.names.push((name.text.clone(), meaning));
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|(name, _)| name.as_str())
    }

    /// Where a scope begins, for [`close_scope`](Self::close_scope).
    pub fn open_scope(&self) -> usize {
        self.names.len()
    }

    pub fn close_scope(&mut self, scope: usize) {
        self.names.truncate(scope);
    }

    pub fn copied_parts(&self) -> usize {
        self.copied_parts
    }

    /// Accounts for a definition that is put in at `span`.
    pub fn copy(&mut self, parts: usize, span: &Span) -> Result<(), Problem> {
        self.copied_parts = self.copied_parts.saturating_add(parts);
        if self.copied_parts > MAX_COPIED_PARTS {
            let message = "with its definitions written out, this text is too large";
            return Err(Problem::new(span, message, "compute a part once, in a `transform`"));
        }
        Ok(())
    }
}
