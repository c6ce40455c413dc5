//! The JsFlow expressions of a campaign file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use roost_jsflow::{Expression, Reads};

/// A `when` or a price, and what it reads of each part of its record.
#[derive(Debug)]
pub(crate) struct Formula {
    /// The formula's index among those of its file.
    pub number: usize,
    pub expression: Expression,
    pub request: Reads,
    pub imp: Reads,
    pub features: Reads,
}

impl Formula {
    pub fn reads_nothing(&self) -> bool {
        [&self.request, &self.imp, &self.features].iter().all(|reads| **reads == Reads::Nothing)
    }
}

/// A file's formulas by their text, so that an auction evaluates equal ones once.
#[derive(Default)]
pub(crate) struct Formulas(RefCell<HashMap<String, Arc<Formula>>>);

impl Formulas {
    pub fn parse(&self, origin: &str, text: &str) -> Result<Arc<Formula>, String> {
        let mut known = self.0.borrow_mut();
        if let Some(formula) = known.get(text) {
            return Ok(formula.clone());
        }
        let expression = Expression::parse(origin, text)
            .map_err(|error| format!("is not valid JsFlow:\n{error}"))?;
        let [request, imp, features] =
            ["request", "imp", "features"].map(|it| expression.reads(it));
        let formula = Formula { number: known.len(), expression, request, imp, features };
        Ok(known.entry(text.into()).or_insert(formula.into()).clone())
    }
}
