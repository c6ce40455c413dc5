//! The child process of this crate's tests. Roost runs its own executable instead.

use std::process::ExitCode;

use roost_sandbox::{Limits, Sandbox};

fn main() -> ExitCode {
    // Given a source, it plays a parent, for a test to kill.
    let Some(source) = std::env::args().nth(1) else { return roost_sandbox::serve() };
    let limits = Limits { time: std::time::Duration::from_secs(30), ..Limits::default() };
    let sandbox = Sandbox::new(vec!["/proc/self/exe".into()], limits);
    sandbox.check(&source).map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}
