//! Keeps the cores from sleeping while tail latencies are measured.
//!
//! A virtual machine's sleeping core can take several milliseconds to wake, whatever runs on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Result, ensure};

use super::machine::{Core, Lab, command};

/// One spinning thread of idle priority on each of some cores. They end when this is dropped.
pub struct Spinners(Arc<AtomicBool>);

impl Drop for Spinners {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

impl Lab {
    pub fn keep_awake(&self) -> Result<Spinners> {
        self.spin_on(&[Core::Server, Core::Client])
    }

    pub fn spin_on(&self, cores: &[Core]) -> Result<Spinners> {
        let spinners = Spinners(Arc::new(AtomicBool::new(true)));
        for &core in cores {
            let (keep_going, (send_id, thread_id)) = (spinners.0.clone(), mpsc::sync_channel(1));
            let spin = move || {
                let _ = send_id.send(rustix::thread::gettid().as_raw_nonzero().get());
                while keep_going.load(Ordering::Relaxed) {
                    std::thread::yield_now();
                }
            };
            self.start_on(core, || Ok(std::thread::Builder::new().spawn(spin)?))?;
            run_only_when_idle(&["--pid", "0", &thread_id.recv()?.to_string()])?;
        }
        Ok(spinners)
    }
}

pub fn set_idle_priority(process: u32) -> Result<()> {
    run_only_when_idle(&["--all-tasks", "--pid", "0", &process.to_string()])
}

fn run_only_when_idle(target: &[&str]) -> Result<()> {
    let status = command("chrt")?.arg("--idle").args(target).status()?;
    ensure!(status.success(), "chrt ended with {status}");
    Ok(())
}
