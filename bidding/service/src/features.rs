//! Reads a user's feature, or a key, for an auction.
//!
//! Its JSON is copied under the store's lock and parsed after that. Many users have the same small
//! objects, such as one impression of one campaign, and one user's come again with each bid. So each
//! thread keeps those that it has parsed, by their text, which can never be out of date.

use std::cell::RefCell;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use roost_jsflow::Value;
use roost_model::feature_key;
use roost_plugin::Blocked;

use crate::Bidding;
use crate::caps::Placed;

const CACHED_FEATURES: usize = 256;
const MAX_CACHED_BYTES: usize = 1 << 10;

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::default();
}

struct Parser {
    json: Vec<u8>,
    /// Each text has one place here, by its hash.
    cache: Vec<(Vec<u8>, Value)>,
}

impl Default for Parser {
    fn default() -> Self {
        Self { json: Vec::new(), cache: vec![Default::default(); CACHED_FEATURES] }
    }
}

impl Parser {
    fn copy(&mut self, json: &[u8]) {
        self.json.clear();
        self.json.extend_from_slice(json);
    }

    fn parse(&mut self) -> Option<Value> {
        if self.json.len() > MAX_CACHED_BYTES {
            return value_of(&std::mem::take(&mut self.json));
        }
        // A number is parsed faster than it is found.
        if !matches!(self.json.first(), Some(b'{' | b'[')) {
            return value_of(&self.json);
        }
        let place = FixedState::default().hash_one(&self.json) as usize % CACHED_FEATURES;
        let (json, value) = &mut self.cache[place];
        if *json != self.json {
            *value = value_of(&self.json)?;
            std::mem::swap(json, &mut self.json);
        }
        Some(value.clone())
    }
}

/// A value that is not JSON, as an import or an app may store, is text.
pub(crate) fn value_of(stored: &[u8]) -> Option<Value> {
    let text = || Some(Value::Text(str::from_utf8(stored).ok()?.into()));
    serde_json::from_slice(stored).ok().or_else(text)
}

impl Bidding {
    pub(crate) fn feature(&self, (user, place): Placed, name: &str, now_ms: u64) -> Option<Value> {
        PARSER.with_borrow_mut(|parser| {
            self.node.peek(&feature_key(user, name), place, now_ms, |json| {
                parser.copy(json);
                Some(())
            })?;
            parser.parse()
        })
    }

    /// Fails unless this process has the key's last state in memory.
    pub(crate) fn local_key(&self, key: &str, now_ms: u64) -> Result<Option<Value>, Blocked> {
        PARSER.with_borrow_mut(|parser| {
            Ok(self
                .node
                .peek_key(key, now_ms, |json| parser.copy(json))?
                .and_then(|()| parser.parse()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_parsed_once_and_never_mistaken_for_another() {
        let mut parser = Parser::default();
        let mut read = |json: &str| {
            parser.copy(json.as_bytes());
            parser.parse()
        };
        for count in 0..4 * CACHED_FEATURES as i64 {
            let json = format!(r#"{{"shoes":{count}}}"#);
            let (first, again) = (read(&json).unwrap(), read(&json).unwrap());
            assert_eq!(*again.field("shoes"), Value::Int(count));
            assert!(std::ptr::eq(first.fields(), again.fields()));
            let cut = &json[..json.len() - 1];
            assert_eq!(read(cut), Some(Value::Text(cut.into())));
        }
        assert_eq!(
            (read("7"), read("gold")),
            (Some(Value::Int(7)), Some(Value::Text("gold".into())))
        );
        assert!(read(&format!("[{}0]", "0,".repeat(MAX_CACHED_BYTES))).is_some());
    }
}
