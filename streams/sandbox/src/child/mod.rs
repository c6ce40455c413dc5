//! The child's side.

mod confine;
mod engine;

mod loaded_worker;
mod outgoing;
mod realm;
mod rejections;
mod source;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};

use self::engine::Engine;
use self::loaded_worker::LoadedWorker;
use crate::failure::{Cause, Fault};
use crate::wire::{self, Reply, Request, Start};

/// The child's main: serves requests on standard input and output until the parent goes.
pub fn serve() -> ExitCode {
    let engine_thread = thread::Builder::new().stack_size(2 * realm::STACK_BYTES).spawn(|| {
        // The parent must learn of a panic too, and the main thread would wait on.
        let served = std::panic::catch_unwind(answer_requests);
        let parent_left = matches!(served, Ok(Err(end)) if end.kind() == ErrorKind::UnexpectedEof);
        std::process::exit(i32::from(!parent_left))
    });
    match engine_thread.and_then(|_| wait_for_parent_to_go()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

/// Standard input hangs up however the parent ends. `PR_SET_PDEATHSIG` would fire too early: when
/// the parent's thread that started this child ends.
fn wait_for_parent_to_go() -> io::Result<()> {
    let input = io::stdin();
    let mut hang_up = [PollFd::new(&input, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut hang_up, None))?;
    Ok(())
}

fn answer_requests() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let mut buffer = Vec::new();
    let Start { memory_bytes, is_worker } = wire::receive(&mut input, &mut buffer)?;
    let confined = confine::this_process(memory_bytes)
        .map_err(|error| Fault::new(Cause::Crashed, &format!("cannot set its limits: {error}")));
    wire::send(&mut output, &Reply(confined.clone().map(|()| Vec::new())))?;
    if is_worker && confined.is_ok() {
        let mut worker = LoadedWorker::new(memory_bytes).map_err(io::Error::other)?;
        loop {
            wire::send(&mut output, &worker.handle(wire::receive(&mut input, &mut buffer)?))?;
        }
    }
    while confined.is_ok() {
        // Each batch has an engine of its own, made before the parent starts to wait.
        let engine = Engine::new(memory_bytes).map_err(io::Error::other)?;
        let request: Request = wire::receive(&mut input, &mut buffer)?;
        wire::send(&mut output, &Reply(engine.run(&request)))?;
    }
    Ok(())
}
