//! The functions that only a campaign's formulas have.

use std::cell::RefCell;

use foldhash::HashMap;
use roost_jsflow::{CallId, Fault, SuppliedFunction, Supplier, Text, Value, key_of_entry};
use roost_model::UserId;
use xxhash_rust::xxh3::xxh3_64;

use crate::models::Models;

pub(crate) const MODEL: &str = "model";
pub(crate) const FUNCTIONS: &[SuppliedFunction] = &[
    SuppliedFunction::new("model(name, inputs)"),
    SuppliedFunction::new("key(name, key?)"),
    SuppliedFunction::new("user_hash(salt)"),
];

type Evaluated = Result<Value, Fault>;

/// Answers one request's calls. Each key is read once, and each model evaluated once for its inputs.
pub(crate) struct Functions<'a> {
    models: &'a Models,
    read_key: &'a dyn Fn(&str) -> Option<Value>,
    user: Option<&'a UserId>,
    by_call: RefCell<HashMap<CallId, Evaluated>>,
    keys: RefCell<HashMap<String, Value>>,
    /// By the model's name and the bits of its inputs.
    predictions: RefCell<HashMap<(&'a str, Vec<u64>), f64>>,
    trace: RefCell<Option<Trace>>,
}

/// The keys that some formulas read, and the models that they called.
#[derive(Default)]
pub(crate) struct Trace {
    pub keys: Vec<(Text, Value)>,
    pub models: Vec<(Text, Value)>,
}

impl<'a> Functions<'a> {
    pub fn new(
        models: &'a Models,
        read_key: &'a dyn Fn(&str) -> Option<Value>,
        user: Option<&'a UserId>,
    ) -> Self {
        let (by_call, keys, predictions, trace) = Default::default();
        Self { models, read_key, user, by_call, keys, predictions, trace }
    }

    /// Call it when the same text may come to other arguments.
    pub fn forget_calls(&mut self) {
        self.by_call.get_mut().clear();
    }

    pub fn start_trace(&mut self) {
        self.forget_calls();
        *self.trace.get_mut() = Some(Trace::default());
    }

    pub fn end_trace(&mut self) -> Trace {
        self.trace.get_mut().take().unwrap_or_default()
    }

    fn model(&self, name: &Value, inputs: &Value) -> Evaluated {
        let name = name.as_str().unwrap_or_default();
        let found = self.models.get_key_value(name);
        let (name, model) =
            found.ok_or_else(|| Fault::new(format!("there is no model {name:?}")))?;
        let row = model.row(inputs)?;
        let bits = row.iter().map(|it| it.to_bits()).collect();
        let prediction = *self
            .predictions
            .borrow_mut()
            .entry((name, bits))
            .or_insert_with(|| model.predict(&row));
        if !prediction.is_finite() {
            return Err(Fault::new(format!("the model {name:?} gives no finite number")));
        }
        if let Some(Trace { models, .. }) = &mut *self.trace.borrow_mut() {
            let call = [("inputs", inputs.clone()), ("prediction", Value::Float(prediction))];
            let call = Value::object(call.map(|(field, value)| (field.into(), value)));
            let earlier = models.iter().filter(|(own, _)| own.split('#').next() == Some(name));
            match earlier.count() {
                0 => models.push((name.into(), call)),
                count => models.push((format!("{name}#{}", count + 1).into(), call)),
            }
        }
        Ok(Value::Float(prediction))
    }

    fn key(&self, name: &Value, entry: Option<&Value>) -> Evaluated {
        if name.is_null() || entry.is_some_and(Value::is_null) {
            return Ok(Value::Null);
        }
        let name = name.as_str().ok_or_else(|| name.wrong_type("`key` needs a string"))?;
        let key = match entry {
            None => name.to_owned(),
            Some(entry) => key_of_entry(name, &text_of(entry, "key")?),
        };
        let keys = &mut *self.keys.borrow_mut();
        let traced = self.trace.borrow().as_ref().map(|_| Text::from(&key));
        let value =
            keys.entry(key).or_insert_with_key(|key| (self.read_key)(key).unwrap_or_default());
        if let Some((trace, key)) = self.trace.borrow_mut().as_mut().zip(traced) {
            trace.keys.push((key, value.clone()));
        }
        Ok(value.clone())
    }

    /// It uses no secret, so that an analysis can work the groups out again.
    fn user_hash(&self, salt: &Value) -> Evaluated {
        let Some(user) = self.user.filter(|_| !salt.is_null()) else { return Ok(Value::Null) };
        let hash = xxh3_64(format!("{}:{user}", text_of(salt, "user_hash")?).as_bytes());
        Ok(Value::Float((hash >> 11) as f64 / (1u64 << 53) as f64))
    }
}

impl Supplier for Functions<'_> {
    fn recall(&self, id: CallId) -> Option<Evaluated> {
        self.by_call.borrow().get(&id).cloned()
    }

    fn call(&self, id: CallId, function: &str, arguments: &[Value]) -> Evaluated {
        let value = match (function, arguments) {
            (MODEL, [name, inputs]) => self.model(name, inputs),
            ("key", [name, entry @ ..]) => self.key(name, entry.first()),
            ("user_hash", [salt]) => self.user_hash(salt),
            _ => Err(Fault::new(format!("`{function}` is given the wrong arguments"))),
        };
        self.by_call.borrow_mut().insert(id, value.clone());
        value
    }
}

fn text_of(value: &Value, function: &str) -> Result<Text, Fault> {
    let wrong = || value.wrong_type(&format!("`{function}` needs a string, a number or a boolean"));
    value.entry_name().ok_or_else(wrong)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Model;
    use crate::formula::Formulas;

    #[test]
    fn a_model_is_evaluated_once_for_the_same_inputs_however_they_are_spelt() {
        let model = Model::parse(include_str!("../tests/bidder/tiny_model.txt")).unwrap();
        let (models, formulas) = (Models::from([("m".into(), model.into())]), Formulas::default());
        let functions = Functions::new(&models, &|_| None, None);
        let cases = [
            (r#"2 * model("m", {site: "a", views: 2})"#, (1, 1)),
            (r#"3 * model( 'm', { site: "a", views: 2 })"#, (1, 1)),
            (r#"model("m", {views: 1 + 1.0, site: "a", unused: 1})"#, (2, 1)),
            (r#"model("m", {site: "a", views: 3})"#, (3, 2)),
        ];
        for (text, expected) in cases {
            formulas
                .parse("price", text)
                .unwrap()
                .expression
                .value_with(&Value::Null, &functions)
                .unwrap();
            assert_eq!(
                (functions.by_call.borrow().len(), functions.predictions.borrow().len()),
                expected,
                "{text}"
            );
        }
    }
}
