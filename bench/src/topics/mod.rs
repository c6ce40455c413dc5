//! `roost bench publish` and `roost bench subscribe`.

mod api;
pub mod rate;
pub mod survival;
