//! The offers that need something of one value, or of a field within it.

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};
use roost_jsflow::{Need, Text, Value};

use super::Offer;

#[derive(Debug, Default)]
pub(super) struct Branch {
    if_present: Vec<Offer>,
    if_equal: HashMap<Value, Vec<Offer>>,
    if_item: HashMap<Value, Vec<Offer>>,
    /// The patterns of `finder`. Each is also a key of `if_item`, whose offers it shares.
    texts: Vec<Value>,
    finder: Option<AhoCorasick>,
    within: HashMap<Text, Branch>,
}

impl Branch {
    pub fn descend(&mut self, names: &[String]) -> &mut Self {
        names.iter().fold(self, |branch, name| branch.within.entry(name.into()).or_default())
    }

    pub fn add(&mut self, offer: Offer, need: &Need) {
        let file = |lists: &mut HashMap<_, Vec<_>>, value: &Value| {
            lists.entry(value.clone()).or_default().push(offer)
        };
        match need {
            Need::NotNull => self.if_present.push(offer),
            Need::OneOf(values) => values.iter().for_each(|value| file(&mut self.if_equal, value)),
            Need::Item(value) => file(&mut self.if_item, value),
            Need::Part(value) => {
                file(&mut self.if_item, value);
                match value.as_str().is_some_and(|text| !text.is_empty()) {
                    true => self.texts.push(value.clone()),
                    false => self.if_present.push(offer),
                }
            }
        }
    }

    pub fn finish(&mut self) {
        self.within.values_mut().for_each(Self::finish);
        if self.texts.is_empty() {
            return;
        }
        self.texts.sort_unstable();
        self.texts.dedup();
        self.finder = AhoCorasick::new(self.texts.iter().filter_map(Value::as_str)).ok();
        // They are too many for it, so each is asked.
        if self.finder.is_none() {
            self.if_present.extend(self.texts.iter().flat_map(|text| &self.if_item[text]));
            self.if_present.sort_unstable();
        }
    }

    pub fn find<'a>(&'a self, value: &Value, found: &mut Vec<&'a [Offer]>) {
        match value {
            Value::Null => return,
            Value::Array(items) if !self.if_item.is_empty() => {
                found.extend(items.iter().filter_map(|it| self.if_item.get(it)).map(Vec::as_slice));
            }
            Value::Text(text) => {
                let matches =
                    self.finder.iter().flat_map(|it| it.find_overlapping_iter(text.as_str()));
                let patterns = HashSet::from_iter(matches.map(|found| found.pattern().as_usize()));
                found.extend(
                    patterns.into_iter().map(|at| self.if_item[&self.texts[at]].as_slice()),
                );
            }
            Value::Object(fields) if !self.within.is_empty() => {
                for (name, inner) in fields.iter() {
                    self.within.get(name).into_iter().for_each(|branch| branch.find(inner, found));
                }
            }
            _ => {}
        }
        found.push(&self.if_present);
        found.extend(self.if_equal.get(value).map(Vec::as_slice));
    }
}
