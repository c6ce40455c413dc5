//! A connection that asks for one key every millisecond, to see the longest that a server stalls.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::lab::{Core, Lab, sched_stat};
use crate::launch::STEP_TIMEOUT;

const PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, Default)]
pub struct Stall {
    pub longest: Duration,
    /// The part of the stall in which the probe itself waited for its core.
    pub own_wait: Duration,
}

type NextKey = Box<dyn Fn() -> String + Send>;

/// The probe's thread, which stops when this is dropped.
pub struct Probe {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<Stall>>,
}

impl Probe {
    /// Probes a server with keys that must be absent. A miss takes the same locks as a hit.
    pub fn start(socket: &str, key: NextKey) -> Result<Self> {
        Self::start_on(UnixStream::connect(socket)?, key)
    }

    /// Probes an idle thread on the server's core, to show the machine's own stalls.
    pub fn baseline(lab: &Lab) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let answer = move || {
            BufReader::new(&theirs)
                .lines()
                .try_for_each(|line| line.and((&theirs).write_all(b"END\r\n")))
        };
        lab.start_on(Core::Server, || Ok(std::thread::Builder::new().spawn(answer)?))?;
        Self::start_on(ours, Box::new(String::new))
    }

    fn start_on(stream: UnixStream, key: NextKey) -> Result<Self> {
        stream.set_read_timeout(Some(STEP_TIMEOUT))?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let own_wait =
                || sched_stat(Path::new("/proc/thread-self")).map(|s| s.waiting_for_core);
            let (mut replies, mut worst) = (BufReader::new(&stream), Stall::default());
            loop {
                let (request, mut reply) = (format!("get {}\r\n", key()), String::new());
                let (waited, sent) = (own_wait()?, Instant::now());
                (&stream).write_all(request.as_bytes())?;
                replies.by_ref().take(4096).read_line(&mut reply)?;
                let longest = sent.elapsed();
                ensure!(reply == "END\r\n", "the probe got {reply:?}");
                if longest > worst.longest {
                    worst = Stall { longest, own_wait: (own_wait()? - waited).min(longest) };
                }
                if stopped.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
                    return Ok(worst);
                }
            }
        })?;
        Ok(Self { stop, thread })
    }

    pub fn finish(self) -> Result<Stall> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("the probe panicked"))?
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    fn probe_with_third_reply(delay: Duration, reply: &str) -> Result<Stall> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        let probe = Probe::start(path.to_str().unwrap(), Box::new(|| "key".into()))?;
        let (stream, _) = listener.accept()?;
        let mut requests = BufReader::new(stream.try_clone()?).lines();
        for (delay, reply) in [(PAUSE, "END\r\n"), (PAUSE, "END\r\n"), (delay, reply)] {
            assert_eq!(requests.next().unwrap()?, "get key");
            std::thread::sleep(delay);
            (&stream).write_all(reply.as_bytes())?;
        }
        std::thread::spawn(move || requests.for_each(|_| drop((&stream).write_all(b"END\r\n"))));
        probe.finish()
    }

    #[test]
    fn a_planted_stall_or_refusal_is_seen() {
        let stall = Duration::from_millis(30);
        assert!(probe_with_third_reply(stall, "END\r\n").unwrap().longest >= stall);
        let error = probe_with_third_reply(PAUSE, "SERVER_ERROR busy\r\n").unwrap_err();
        assert!(error.to_string().contains("busy"), "{error}");
    }
}
