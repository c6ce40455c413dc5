//! Starts servers and watches a cluster, for the commands that bring their own.

mod admin;
mod listener;
mod process;
mod tasks;
mod wait;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::net::TcpSocket;

pub use self::admin::{Admin, Status, has_settled};
pub use self::listener::{Listener, Pending, accept_all, serve_http};
pub use self::process::{Group, Process};
pub use self::wait::{POLL, STEP_TIMEOUT, retry, until, until_within};

/// The default of the setting `cluster.lease`.
pub const DEFAULT_LEASE: Duration = Duration::from_millis(1500);

/// Builds a command that runs `program`, or else this binary.
pub fn roost_command(program: Option<&Path>, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(program.map_or_else(std::env::current_exe, |p| Ok(p.into()))?);
    // The caller's own settings could point these processes at a real cluster.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"ROOST_") {
            command.env_remove(name);
        }
    }
    command.args(arguments);
    Ok(command)
}

pub fn ready_field(ready: &Value, pointer: &str) -> Result<String> {
    let field = ready.pointer(pointer).and_then(Value::as_str);
    Ok(field.with_context(|| format!("the ready line has no {pointer}: {ready}"))?.into())
}

/// A port for a server that cannot pick one itself: Redis takes port 0 to mean no TCP.
pub struct ReservedPort {
    pub number: u16,
    /// It never listens, so a server may bind the port too. The kernel gives it to nobody else.
    _socket: TcpSocket,
}

impl ReservedPort {
    pub fn new() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        Ok(Self { number: socket.local_addr()?.port(), _socket: socket })
    }
}
