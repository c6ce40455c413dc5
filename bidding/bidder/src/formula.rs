//! The JsFlow expressions of a campaign file.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use roost_jsflow::{Argument, Expression, Reads};

use crate::functions::{FUNCTIONS, MODEL};

/// The fields of the record that formulas see.
pub(crate) const FIELDS: [&str; 4] = ["request", "imp", "features", "time"];

/// A `when`, a price or a `log`.
#[derive(Debug)]
pub(crate) struct Formula {
    /// The formula's index among those of its file.
    pub number: usize,
    pub expression: Expression,
    pub reads: Arc<PartsRead>,
    /// The file has its text more than once.
    pub is_shared: AtomicBool,
    /// It calls one of [`FUNCTIONS`].
    pub has_calls: bool,
    /// Each model that it calls, with the names of the inputs that it gives.
    pub models: Vec<(String, Vec<String>)>,
}

/// What a formula reads of each part of its record. Formulas that read the same share one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PartsRead {
    pub request: Reads,
    pub imp: Reads,
    pub features: Reads,
}

impl Formula {
    pub fn is_constant(&self) -> bool {
        FIELDS.iter().all(|field| self.expression.reads(field) == Reads::Nothing) && !self.has_calls
    }
}

/// A file's formulas by their text, so that an auction evaluates equal ones once.
#[derive(Default)]
pub(crate) struct Formulas {
    by_text: RefCell<HashMap<String, Arc<Formula>>>,
    reads: RefCell<HashSet<Arc<PartsRead>>>,
}

impl Formulas {
    pub fn parse(&self, origin: &str, text: &str) -> Result<Arc<Formula>, String> {
        let (mut known, mut all_reads) = (self.by_text.borrow_mut(), self.reads.borrow_mut());
        if let Some(formula) = known.get(text) {
            formula.is_shared.store(true, Relaxed);
            return Ok(formula.clone());
        }
        let expression = Expression::parse_with(origin, text, FUNCTIONS)
            .map_err(|error| format!("is not valid JsFlow:\n{error}"))?;
        let [request, imp, features, _] = FIELDS.map(|it| expression.reads(it));
        let reads = Arc::new(PartsRead { request, imp, features });
        let reads = all_reads.get(&reads).cloned().unwrap_or(reads);
        all_reads.insert(reads.clone());
        let (models, has_calls) =
            (models_of(&expression)?, !expression.supplied_calls().is_empty());
        let is_shared = AtomicBool::new(false);
        let formula =
            Formula { number: known.len(), is_shared, expression, reads, has_calls, models };
        Ok(known.entry(text.into()).or_insert(formula.into()).clone())
    }
}

/// Both are spelt out, so that they can be checked before any bid.
fn models_of(expression: &Expression) -> Result<Vec<(String, Vec<String>)>, String> {
    let calls = expression.supplied_calls().into_iter().filter(|(function, _)| *function == MODEL);
    let read = |(_, arguments): (_, Vec<Argument>)| {
        match &arguments[..] {
        [Argument::Text(name), Argument::Object(inputs)] => Ok((name.clone(), inputs.clone())),
        _ => Err(r#"must name a model and each of its inputs, as in `model("ctr", {hour: hour($.time)})`"#.into()),
    }
    };
    calls.map(read).collect()
}
