//! Reads values as exchanges send them: numbers as strings, a lone value for an array, and null
//! for what is absent.

use serde_json::Value;

pub trait Lenient {
    fn items(&self) -> impl Iterator<Item = &Value>;
    /// Reads a string or a number as text. An empty string counts as absent.
    fn text(&self) -> Option<String>;
    fn number(&self) -> Option<f64>;
    fn is_set(&self) -> bool;
    /// Yields the field, and the same field under `ext`, where OpenRTB 2.5 had it.
    fn with_ext(&self, name: &str) -> impl Iterator<Item = &Value>;

    fn texts(&self) -> Vec<String> {
        self.items().filter_map(Value::text).collect()
    }

    fn numbers(&self) -> Vec<f64> {
        self.items().filter_map(Value::number).collect()
    }
}

impl Lenient for Value {
    fn items(&self) -> impl Iterator<Item = &Value> {
        let items = self.as_array().map_or(std::slice::from_ref(self), Vec::as_slice);
        items.iter().filter(|item| !item.is_null())
    }

    fn text(&self) -> Option<String> {
        match self {
            Self::String(text) if !text.is_empty() => Some(text.clone()),
            Self::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn number(&self) -> Option<f64> {
        let number = self.as_f64().or_else(|| self.as_str()?.trim().parse().ok());
        number.filter(|number| number.is_finite())
    }

    fn is_set(&self) -> bool {
        self.number() == Some(1.0) || *self == true || *self == "true"
    }

    fn with_ext(&self, name: &str) -> impl Iterator<Item = &Value> {
        [&self[name], &self["ext"][name]].into_iter()
    }
}

/// An allow list that is empty allows everything.
pub fn allows<T>(list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}
