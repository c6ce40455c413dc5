//! The part of a task that can run where its events originate: its first filter, and the choice of
//! fields. The task gives the same results from what is left.

use std::collections::BTreeSet;

use roost_model::TopicName;

use super::fields::fields_read_by;
use super::{Action, Input, Task, Window};
use crate::eval::{Formula, Frame};
use crate::syntax::{Expr, ExprKind, to_json};
use crate::value::{Projection, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passes,
    Dropped,
    /// The filter fails on the event. It goes on whole, so that the task sets it aside.
    Fails,
}

pub struct Prefilter {
    /// An event passes if it meets one. A master that is in no window has none.
    conditions: Vec<Formula>,
    tested: Projection,
    kept: Projection,
    /// The time of a dropped event still counts, as it makes a query run.
    pub keeps_times: bool,
    /// A hash that is equal for prefilters that give the same verdicts, in SQL and in JsFlow.
    pub filter_key: u64,
    /// A hash that is equal for prefilters that leave the same events and fields.
    pub key: u64,
}

impl Task {
    pub fn prefilter(&self, topic: &TopicName) -> Prefilter {
        let inputs = || self.inputs.iter().enumerate().filter(|it| it.1.topic() == Some(topic));
        let first_filter =
            |(index, _): (usize, &Input)| match &self.flow_from(index).steps.first()?.action {
                Action::Filter(condition) if self.ignores_filtered_events() => Some(condition),
                _ => None,
            };
        let all_pass = || vec![Formula::new(always())];
        let conditions = inputs().map(first_filter).map(|it| Some(Formula::new(it?.tree.clone())));
        let conditions = conditions.collect::<Option<Vec<_>>>().unwrap_or_else(all_pass);
        let mut kept = Projection::Whole;
        if self.is_query() {
            kept = Projection::NOTHING;
            // What is set aside is filed under its user.
            kept.add("user");
            inputs().for_each(|(_, input)| kept.add_all(&input.projection));
        }
        let has_others = self.inputs.len() > 1 || inputs().next().is_none();
        let keeps_times = self.masters.contains(topic) && has_others;
        let mut spelled = BTreeSet::new();
        spelled.extend(conditions.iter().map(|it| to_json(&it.tree).to_string()));
        let filter_key = key_of(&format!("{spelled:?}"));
        let key = key_of(&format!("{filter_key} {kept:?} {keeps_times}"));
        let tested = fields_read_by(&conditions);
        Prefilter { tested, conditions, kept, keeps_times, filter_key, key }
    }

    /// Whether an event that its first filter drops has no effect. Elsewhere it may count towards a
    /// window, keep a session open, or make the task fire.
    fn ignores_filtered_events(&self) -> bool {
        let all = |is_it: fn(&Window) -> bool| {
            self.inputs.iter().all(|it| it.window().is_some_and(is_it))
        };
        self.is_query()
            || self.lateness_ms == 0 && all(|it| matches!(it, Window::Hopping(_)))
            || all(|it| matches!(it, Window::Rolling { last: None, .. }))
    }
}

impl Prefilter {
    /// Whether [`evaluate`](Self::evaluate) can drop anything.
    pub fn filters(&self) -> bool {
        !matches!(&self.conditions[..], [only] if only.tree == always())
    }

    pub fn evaluate(&self, json: &str) -> Verdict {
        let Ok(record) = self.tested.decode(json) else { return Verdict::Fails };
        let mut verdict = Verdict::Dropped;
        for condition in &self.conditions {
            match condition.holds(&Frame::of(&record)) {
                Ok(true) => verdict = Verdict::Passes,
                Ok(false) => {}
                Err(_) => return Verdict::Fails,
            }
        }
        verdict
    }

    /// Returns the fields that the task reads of an event that passes.
    pub fn project(&self, json: &str) -> String {
        let picked =
            (self.kept != Projection::Whole).then(|| self.kept.decode(json).ok()).flatten();
        let Some(picked) = picked else { return json.into() };
        Value::object(picked.fields().iter().filter(|(_, it)| !it.is_null()).cloned()).to_string()
    }
}

fn always() -> Expr {
    Expr { kind: ExprKind::literal(true), span: 0..0 }
}

fn key_of(text: &str) -> u64 {
    let digest = blake3::hash(text.as_bytes());
    u64::from_be_bytes(std::array::from_fn(|at| digest.as_bytes()[at]))
}
