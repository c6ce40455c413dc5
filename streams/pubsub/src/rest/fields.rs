//! Protobuf's JSON, read and written. A request may use either spelling of a name, numbers in
//! strings, and zero for absent. A field that nothing takes is an error.

use std::ops::RangeInclusive;

use roost_model::directory::Labels;
use serde_json::{Map, Value};

use crate::error::{ApiError, Result, invalid, unsupported};

/// Their keys are the user's own.
const MAPS: [&str; 3] = ["labels", "attributes", "tags"];
const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 255;

#[derive(Default)]
pub struct Fields {
    /// The path to this object is empty, or ends in a dot.
    path: String,
    left: Map<String, Value>,
}

impl Fields {
    pub fn parse(body: &str) -> Result<Self> {
        if body.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let value = serde_json::from_str(body);
        Self::of(value.map_err(|error| invalid(format_args!("the body is not JSON: {error}")))?)
    }

    pub fn of(value: Value) -> Result<Self> {
        match in_camel_case(value) {
            Value::Object(left) => Ok(Self { path: String::new(), left }),
            _ => Err(invalid("the body must be a JSON object")),
        }
    }

    pub fn wrong(&self, name: &str, rule: impl std::fmt::Display) -> ApiError {
        invalid(format_args!("`{}{name}` {rule}", self.path))
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.left.remove(name).filter(|value| !value.is_null())
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text).filter(|text| !text.is_empty())),
            Some(_) => Err(self.wrong(name, "must be a string")),
        }
    }

    pub fn required_text(&mut self, name: &str) -> Result<String> {
        self.text(name)?.ok_or_else(|| self.wrong(name, "is missing"))
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        let flag = self.take(name).map_or(Some(false), |value| value.as_bool());
        flag.ok_or_else(|| self.wrong(name, "must be true or false"))
    }

    pub fn number(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let whole =
            || value.as_f64().filter(|it| it.fract() == 0.0 && *it >= 0.0).map(|it| it as u64);
        match value.as_u64().or_else(whole).or_else(|| value.as_str()?.parse().ok()) {
            Some(0) => Ok(None),
            Some(number) if range.contains(&number) => Ok(Some(number)),
            _ => {
                let (least, most) = range.into_inner();
                Err(self.wrong(name, format_args!("must be a whole number from {least} to {most}")))
            }
        }
    }

    pub fn duration_ms(&mut self, name: &str, seconds: RangeInclusive<u64>) -> Result<Option<u64>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let (least, most) = seconds.into_inner();
        let given = value.as_str().and_then(|text| text.strip_suffix('s')?.parse::<f64>().ok());
        match given.filter(|given| (least as f64..=most as f64).contains(given)) {
            Some(given) => Ok(Some((given * 1000.0).round() as u64)),
            None => Err(self.wrong(name, format_args!("must be from \"{least}s\" to \"{most}s\""))),
        }
    }

    pub fn labels(&mut self) -> Result<Labels> {
        let Some(value) = self.take("labels") else { return Ok(Labels::new()) };
        let fits = |(key, value): (&String, &String)| {
            (1..=MAX_LABEL_BYTES).contains(&key.len()) && value.len() <= MAX_LABEL_BYTES
        };
        let labels = serde_json::from_value::<Labels>(value).ok();
        labels.filter(|it| it.len() <= MAX_LABELS && it.iter().all(fits)).ok_or_else(|| {
            let rule =
                format!("must be up to {MAX_LABELS} strings of up to {MAX_LABEL_BYTES} bytes");
            self.wrong("labels", rule)
        })
    }

    /// Reads a nested object to its end.
    pub fn nested<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let Value::Object(left) = value else { return Err(self.wrong(name, "must be an object")) };
        let mut inner = Self { path: format!("{}{name}.", self.path), left };
        let read = read(&mut inner)?;
        inner.finish().map(|()| Some(read))
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    /// Skips fields that only the server sets. Clients send it back with what they have read.
    pub fn ignore(&mut self, names: &[&str]) {
        names.iter().for_each(|name| drop(self.take(name)));
    }

    pub fn refuse(&mut self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.take(name).is_some_and(|value| !is_blank(&value))) {
            Some(name) => Err(unsupported(format_args!("`{}{name}`", self.path))),
            None => Ok(()),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.left.keys().next() {
            Some(name) => Err(self.wrong(name, "is not a field of this request")),
            None => Ok(()),
        }
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

pub fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut joined = String::from(words.next().unwrap_or_default());
    for word in words {
        let mut characters = word.chars();
        joined.extend(characters.next().map(|first| first.to_ascii_uppercase()));
        joined.extend(characters);
    }
    joined
}

fn in_camel_case(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let respell = |(name, value): (String, Value)| match MAPS.contains(&name.as_str()) {
        true => (name, value),
        false => (camel_case(&name), in_camel_case(value)),
    };
    Value::Object(fields.into_iter().map(respell).collect())
}

pub fn duration(millis: u64) -> String {
    match millis % 1000 {
        0 => format!("{}s", millis / 1000),
        fraction => format!("{}.{fraction:03}s", millis / 1000),
    }
}

/// Protobuf's JSON leaves out what is not set.
pub fn without_blanks(mut resource: Value) -> Value {
    if let Value::Object(fields) = &mut resource {
        // These mean something by being there.
        let is_marker = |name: &str| name.ends_with("Config") || name.ends_with("Policy");
        fields.retain(|name, value| !is_blank(value) || value.is_object() && is_marker(name));
    }
    resource
}
