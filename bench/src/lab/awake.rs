//! Keeps the cores from sleeping while tails are measured.
//!
//! A virtual machine's sleeping core can take several milliseconds to wake, whatever runs on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Result, ensure};

use super::machine::{Core, Lab, command};

/// A spinning thread on each core, which gives way to all others. They end when this is dropped.
pub struct Awake(Arc<AtomicBool>);

impl Drop for Awake {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

impl Lab {
    pub fn keep_awake(&self) -> Result<Awake> {
        let awake = Awake(Arc::new(AtomicBool::new(true)));
        for core in [Core::Server, Core::Client] {
            let (goes_on, (tell, told)) = (awake.0.clone(), mpsc::sync_channel(1));
            let spin = move || {
                let _ = tell.send(rustix::thread::gettid().as_raw_nonzero().get());
                while goes_on.load(Ordering::Relaxed) {
                    std::thread::yield_now();
                }
            };
            self.start_on(core, || Ok(std::thread::Builder::new().spawn(spin)?))?;
            run_only_when_idle(&["--pid", "0", &told.recv()?.to_string()])?;
        }
        Ok(awake)
    }
}

pub fn make_process_give_way(process: u32) -> Result<()> {
    run_only_when_idle(&["--all-tasks", "--pid", "0", &process.to_string()])
}

fn run_only_when_idle(target: &[&str]) -> Result<()> {
    let status = command("chrt")?.arg("--idle").args(target).status()?;
    ensure!(status.success(), "chrt ended with {status}");
    Ok(())
}
