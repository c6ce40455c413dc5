//! The names that values give to users, to a feature's entries and to `tokey` keys.

use roost_model::UserId;

use crate::value::number::Num;
use crate::value::{Text, Value};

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
    pub(crate) fn entry_name(&self) -> Option<Text> {
        match self {
            Value::Text(text) => Some(text.clone()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
            _ => Some(self.canonical().to_string().into()),
        }
    }
}
