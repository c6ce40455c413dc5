//! User ids and their hash.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::limits::MAX_USER_BYTES;

/// A user id that is safe to place in a key, a header, a URL and a log line.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct UserId(Arc<str>);

impl UserId {
    /// Accepts 1 to 128 ASCII letters, digits and `-_.~@+=/*|`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::is_valid(text).then(|| Self(text.into()))
    }

    pub fn is_valid(text: &str) -> bool {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~@+=/*|".contains(&byte);
        (1..=MAX_USER_BYTES).contains(&text.len()) && text.bytes().all(allowed)
    }

    /// Takes an id that another system chose. One that [`parse`](Self::parse) refuses is replaced
    /// by its digest, so it still names one user. Only blank text names nobody.
    pub fn from_foreign(text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            return None;
        }
        Self::parse(text).or_else(|| {
            Some(Self(format!("h-{}", &blake3::hash(text.as_bytes()).to_hex()[..32]).into()))
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> UserHash {
        UserHash::of(self.0.as_bytes())
    }
}

/// By hand, to spare each event a string of its own on the way.
impl<'de> Deserialize<'de> for UserId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = UserId;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a user id")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<UserId, E> {
                UserId::parse(text).ok_or_else(|| E::custom("not a user id"))
            }
        }

        deserializer.deserialize_str(Text)
    }
}

impl fmt::Display for UserId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// XXH3-64 of a user id. Part of the stored format: it decides where the user's keys are filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UserHash(pub u64);

impl UserHash {
    #[inline]
    pub fn of(user: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(user))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_could_break_a_key_is_not_an_id() {
        for text in ["", "a b", "a}b", "{a", "a:b", "a\r\nset", "é", &"x".repeat(129)] {
            assert_eq!(UserId::parse(text), None, "{text:?}");
        }
    }

    #[test]
    fn foreign_ids_map_to_stable_safe_ids() {
        let mapped = UserId::from_foreign("Jane Doe}\r\n").unwrap();
        assert_eq!(UserId::from_foreign(mapped.as_str()), Some(mapped.clone()));
        assert_ne!(UserId::from_foreign("Jane Doe"), Some(mapped));
        assert_eq!(UserId::from_foreign("ID5*a+b/c=").unwrap().as_str(), "ID5*a+b/c=");
        assert_eq!(UserId::from_foreign(" "), None);
    }
}
