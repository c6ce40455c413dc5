//! The limits that the operating system holds the child to.

use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};

use crate::wire::MAX_MESSAGE_BYTES;

/// Against a busy serving thread, this niceness gives the child a seventh of the core.
const NICENESS: i32 = 8;
/// The child may have only standard input, output and error open.
const OPEN_FILES: u64 = 3;

/// Call it from the thread that runs JavaScript: on Linux, each thread has its own priority.
pub fn this_process(memory_bytes: usize) -> io::Result<()> {
    nice(NICENESS)?;
    // The engine counts its own heap, and this is the backstop. It allows for fragmentation and
    // messages, on top of what the program's allocator has already reserved.
    let growth = memory_bytes.saturating_mul(2).saturating_add(8 * MAX_MESSAGE_BYTES);
    lower(Resource::Data, data_bytes()?.saturating_add(growth as u64))?;
    lower(Resource::Core, 0)?;
    lower(Resource::Fsize, 0)?;
    // This also keeps the C library from reading the host's time zone, so dates are in UTC.
    lower(Resource::Nofile, OPEN_FILES)
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

fn data_bytes() -> io::Result<u64> {
    let sizes = fs::read_to_string("/proc/self/statm")?;
    let pages = sizes.split(' ').nth(5).and_then(|pages| pages.parse::<u64>().ok());
    let pages = pages.ok_or_else(|| io::Error::other("/proc/self/statm has no data size"))?;
    Ok(pages * rustix::param::page_size() as u64)
}
