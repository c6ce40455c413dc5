//! Starting servers and watching a cluster, for the commands that bring their own.

mod admin;
mod command;
mod listener;
mod process;
mod wait;

pub use self::admin::{Admin, Status, has_settled};
pub use self::command::{free_port, ready_field, roost_command};
pub use self::listener::{accept_all, serve_http};
pub use self::process::{Group, Process};
pub use self::wait::{PATIENCE, POLL, retry, until, until_within};
