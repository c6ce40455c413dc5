//! Whose each column is, and where its value stands at each step of a query.
//!
//! A resolved column is a path from its source's alias. A joined row has a field for each alias,
//! which holds the columns that the query reads of that source.

use std::collections::BTreeSet;

use crate::diagnostic::Problem;
use crate::syntax::sql::query::Source;
use crate::syntax::{Expr, ExprKind, Member, Name, PathStep, suggestion};

pub(super) struct Scope<'q> {
    sources: &'q [Source],
    /// The columns that are read of each source. `None` is all of them.
    read: Vec<Option<BTreeSet<String>>>,
    warnings: &'q mut Vec<Problem>,
}

impl<'q> Scope<'q> {
    pub fn new(sources: &'q [Source], warnings: &'q mut Vec<Problem>) -> Result<Self, Problem> {
        let scope = Self { sources, read: vec![Some(BTreeSet::new()); sources.len()], warnings };
        let mut aliases = sources.iter().map(|it| &it.alias).enumerate();
        match aliases.find(|(at, alias)| scope.place_of(&alias.text) != Some(*at)) {
            Some((_, Name { text, span })) => {
                let hint = format!("name one apart: `{text}[1s] AS other`");
                Err(Problem::new(span, "two sources have this name", hint))
            }
            None => Ok(scope),
        }
    }

    fn place_of(&self, alias: &str) -> Option<usize> {
        self.sources.iter().position(|source| source.alias.text == alias)
    }

    /// The whole record of a source.
    pub fn record_of(&mut self, alias: &Name) -> Result<Expr, Problem> {
        let place = self.place_of(&alias.text).ok_or_else(|| self.unknown(alias, true))?;
        self.read[place] = None;
        Ok(Expr { kind: ExprKind::Name(alias.text.clone()), span: alias.span.clone() })
    }

    pub fn resolve(&mut self, mut expr: Expr) -> Result<Expr, Problem> {
        self.resolve_in_place(&mut expr).map(|()| expr)
    }

    fn resolve_in_place(&mut self, expr: &mut Expr) -> Result<(), Problem> {
        let (first, mut steps) = match &expr.kind {
            ExprKind::Name(_) => (&*expr, Vec::new()),
            ExprKind::Path(base, steps) => (&**base, steps.clone()),
            _ => (&*expr, Vec::new()),
        };
        let ExprKind::Name(text) = &first.kind else {
            return expr.change_children(|child| self.resolve_in_place(child));
        };
        let name = Name { text: text.clone(), span: first.span.clone() };
        for step in &mut steps {
            if let PathStep::Index(index) = step {
                self.resolve_in_place(index)?;
            }
        }
        let is_qualified = matches!(steps.first(), Some(PathStep::Field(_)));
        let place = match self.place_of(&name.text) {
            Some(place) if is_qualified || self.sources.len() > 1 => place,
            _ if self.sources.len() > 1 => return Err(self.unknown(&name, is_qualified)),
            _ => {
                self.warn_if_nested(&name, is_qualified);
                steps.insert(0, PathStep::Field(name.text));
                0
            }
        };
        match (&mut self.read[place], steps.first()) {
            (Some(read), Some(PathStep::Field(column))) => drop(read.insert(column.clone())),
            (read, _) => *read = None,
        }
        let kind = ExprKind::Name(self.sources[place].alias.text.clone());
        *expr = Expr { kind, span: name.span }.followed_by(steps, expr.span.clone());
        Ok(())
    }

    /// With one source, `a.b` may also be a nested field.
    fn warn_if_nested(&mut self, name: &Name, is_qualified: bool) {
        let source = &self.sources[0];
        let own = [source.alias.text.as_str(), &source.name.text];
        if is_qualified && suggestion(&name.text, own.into_iter()).is_some() {
            let hint = format!("the source is named `{}`", source.alias.text);
            self.warnings.push(Problem::new(&name.span, "this is read as a column", hint));
        }
    }

    fn unknown(&self, Name { text, span }: &Name, is_qualified: bool) -> Problem {
        let aliases = Vec::from_iter(self.sources.iter().map(|it| it.alias.text.as_str()));
        if !is_qualified {
            let hint = format!("write `{}.{text}`; a string goes in single quotes", aliases[0]);
            return Problem::new(span, "it is not said whose column this is", hint);
        }
        let hint = suggestion(text, aliases.iter().copied());
        let hint = hint.unwrap_or_else(|| format!("`FROM` has {}", aliases.join(", ")));
        Problem::new(span, format!("no source is named `{text}`"), hint)
    }

    /// Returns the sources that a resolved expression reads, in order.
    pub fn sources_in(&self, expr: &Expr) -> Vec<usize> {
        let reads = |at: &usize| {
            let alias = ExprKind::Name(self.sources[*at].alias.text.clone());
            expr.find(&|part| part.kind == alias).is_some()
        };
        (0..self.sources.len()).filter(reads).collect()
    }

    /// Rewrites an expression for the records of the one source that it reads.
    pub fn over_source(&self, mut expr: Expr) -> Expr {
        expr.bind(&|_| Some(ExprKind::Record));
        expr
    }

    /// Rewrites an expression for the join that brings in `right`, which keeps its name there.
    pub fn in_join(&self, mut expr: Expr, right: usize) -> Expr {
        let is_left = |alias: &str| alias != self.sources[right].alias.text;
        match right {
            1 => expr.bind(&|alias| is_left(alias).then_some(ExprKind::Record)),
            _ => nest(&mut expr, &is_left),
        }
        expr
    }

    /// Rewrites an expression for the rows after a join, or those of the only source.
    pub fn over_row(&self, mut expr: Expr) -> Expr {
        if self.sources.len() == 1 {
            return self.over_source(expr);
        }
        nest(&mut expr, &|_| true);
        expr
    }

    /// What the join that brings in `right` gives. Call it once all is resolved.
    pub fn joined_row(&self, right: usize) -> Expr {
        let span = &self.sources[right].name.span;
        let at_join = |kind| Expr { kind, span: span.clone() };
        let member = |place: usize| {
            let alias = &self.sources[place].alias.text;
            let record = self.in_join(at_join(ExprKind::Name(alias.clone())), right);
            let column = |name: &String| {
                let steps = vec![PathStep::Field(name.clone())];
                Member::Field(name.clone(), record.clone().followed_by(steps, span.clone()))
            };
            let picked = self.read[place].as_ref().map(|read| read.iter().map(column).collect());
            Member::Field(
                alias.clone(),
                picked.map(ExprKind::Object).map_or(record.clone(), at_join),
            )
        };
        let left = if right == 1 { member(0) } else { Member::Spread(at_join(ExprKind::Record)) };
        at_join(ExprKind::Object(vec![left, member(right)]))
    }
}

/// Makes the chosen aliases fields of `$`.
fn nest(expr: &mut Expr, is_chosen: &dyn Fn(&str) -> bool) {
    match &expr.kind {
        ExprKind::Name(alias) if is_chosen(alias) => {
            let record = Expr { kind: ExprKind::Record, span: expr.span.clone() };
            *expr = record.followed_by(vec![PathStep::Field(alias.clone())], expr.span.clone());
        }
        _ => expr.for_each_child(|child| nest(child, is_chosen)),
    }
}
