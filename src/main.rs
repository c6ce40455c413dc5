//! The `roost` binary: arguments and wiring.

mod admin;
mod arguments;
mod certificates;
mod flow;
mod inputs;
mod model;
mod scripts;
mod serve;
mod settings;
mod topic;
mod worker;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use mimalloc::MiMalloc;
use roost_console::ClientError;
use roost_memory::Counting;

use crate::arguments::{Arguments, Command, ConfigCommand};
use crate::serve::Role;

#[global_allocator]
static ALLOCATOR: Counting<MiMalloc> = Counting(MiMalloc);

fn main() -> ExitCode {
    run(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("roost: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    raise_open_file_limit();
    match command {
        Command::Up(flags) => serve::run(Role::Up, flags)?,
        Command::Router(flags) => serve::run(Role::Router, flags)?,
        Command::Node(flags) => serve::run(Role::Node, flags)?,
        Command::MasterSync(flags) => serve::run(Role::MasterSync, flags)?,
        Command::Admin(command) => unless_piped_away(admin::run(command))?,
        Command::Config(ConfigCommand::Check { file }) => inputs::check_config(file)?,
        Command::Flow(command) => unless_piped_away(flow::run(command))?,
        Command::Topic(command) => unless_piped_away(topic::run(command))?,
        Command::Worker(command) => unless_piped_away(worker::run(command))?,
        Command::Model(command) => unless_piped_away(model::run(command))?,
        Command::Completions { shell } => unless_piped_away(print_completions(shell))?,
        Command::RunScripts => return Ok(roost_sandbox::serve()),
        Command::Bench(command) => return roost_bench::run(command),
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "roost", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Ignores a closed pipe, as in `roost export | head`.
fn unless_piped_away(ran: Result<()>) -> Result<()> {
    ran.or_else(|error| {
        let cause = match error.downcast_ref() {
            Some(ClientError::Io(cause)) => Some(cause),
            _ => error.downcast_ref::<io::Error>(),
        };
        if cause.is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) { Ok(()) } else { Err(error) }
    })
}

/// The usual soft limit, 1024, is far below the connections that Roost allows.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
