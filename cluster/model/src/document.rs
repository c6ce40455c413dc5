//! Values that the whole cluster shares, and that are replaced whole.

use crate::Stored;

/// Names a document in a backend. Both parts are in the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DocumentKey {
    pub name: &'static str,
    /// On Redis this field of the hash holds the value.
    pub field: &'static str,
}

/// The content of a document. The default is that of a new cluster, and has version 0.
pub trait Versioned:
    for<'a> Stored<'a> + Clone + Default + PartialEq + Send + Sync + 'static
{
    const KEY: DocumentKey;
    /// Messages call it this, as in "cannot read the tasks".
    const NOUN: &'static str;

    /// It grows with each edit, and stays under 2^53.
    fn version(&self) -> u64;
    fn set_version(&mut self, version: u64);
}

/// Implements [`Versioned`] for a type with the field `version`.
#[macro_export]
macro_rules! versioned {
    ($type:ty, noun: $noun:literal, name: $name:literal, field: $field:literal) => {
        impl $crate::Versioned for $type {
            const KEY: $crate::DocumentKey = $crate::DocumentKey { name: $name, field: $field };
            const NOUN: &'static str = $noun;

            fn version(&self) -> u64 {
                self.version
            }

            fn set_version(&mut self, version: u64) {
                self.version = version;
            }
        }
    };
}

/// The version that follows `replaces`. The clock keeps it above all earlier ones even if the
/// backend has lost its data.
pub fn version_after(replaces: u64, now_ms: u64) -> u64 {
    now_ms.max(replaces + 1)
}
