//! The names that values give to users, to a feature's entries and to `tokey` keys.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use roost_model::UserId;

use crate::value::number::Num;
use crate::value::{Text, Value};

/// What the protocol forbids in a key, what would make it a user's, and the escape itself.
const UNSAFE_IN_KEY: &AsciiSet = &CONTROLS.add(b' ').add(b'{').add(b'}').add(b'%');

/// The key under which `tokey(name)` keeps a record whose `key` names this entry.
pub fn key_of_entry(name: &str, entry: &str) -> String {
    format!("{name}:{}", utf8_percent_encode(entry, UNSAFE_IN_KEY))
}

impl Value {
    /// The user that this names as a record's `user`.
    pub fn as_user(&self) -> Option<UserId> {
        match self {
            Value::Text(text) => UserId::from_foreign(text),
            _ => UserId::from_foreign(&Num::of(self)?.whole()?.to_string()),
        }
    }

    /// Returns [`as_user`](Self::as_user) as text, shared with this value where it can be.
    pub(crate) fn user_name(&self) -> Option<Text> {
        match self {
            Value::Text(text) if UserId::is_valid(text) => Some(text.clone()),
            _ => self.as_user().map(|user| user.as_str().into()),
        }
    }

    /// What this names as a record's `key`.
    pub fn entry_name(&self) -> Option<Text> {
        match self {
            Value::Text(text) => Some(text.clone()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
            _ => Some(self.canonical().to_string().into()),
        }
    }
}
