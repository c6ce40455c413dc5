//! `roost bench publish` and `roost bench subscribe`.

mod api;
pub mod publish;
pub mod subscribe;
