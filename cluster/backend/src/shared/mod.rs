//! Rules and encodings that both backends follow. Only they use these.

pub mod accounts;
pub mod bundle;
pub mod checks;
pub mod entries;
pub mod erasure;
pub mod range;
