//! What a process uses of its machine, from Linux's `/proc`.

use std::{fs, io};

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use crate::Exposition;

pub struct ProcessUsage {
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    /// 0 for a process that hides them.
    pub open_files: usize,
}

impl ProcessUsage {
    pub fn of(process: u32) -> io::Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
        // The second field is the program's name, which may hold spaces and brackets.
        let after_name = stat.rsplit_once(')').map_or("", |(_, rest)| rest);
        let field = |number: usize| {
            let text = after_name.split_whitespace().nth(number - 3);
            text.and_then(|text| text.parse::<u64>().ok()).ok_or(io::ErrorKind::InvalidData)
        };
        Ok(Self {
            cpu_seconds: (field(14)? + field(15)?) as f64 / clock_ticks_per_second() as f64,
            resident_bytes: field(24)? * page_size() as u64,
            open_files: fs::read_dir(format!("/proc/{process}/fd")).map_or(0, Iterator::count),
        })
    }

    /// Reports this process's usage under the names that every Prometheus client uses.
    pub fn measure(&self, metrics: &mut Exposition) {
        metrics.counter("process_cpu_seconds_total", "CPU time used.", &[], self.cpu_seconds);
        metrics.gauge("process_resident_memory_bytes", "Memory in RAM.", &[], self.resident_bytes);
        metrics.gauge("process_open_fds", "Open files and sockets.", &[], self.open_files);
        if let Some(limit) = getrlimit(Resource::Nofile).current {
            metrics.gauge("process_max_fds", "The limit on open files and sockets.", &[], limit);
        }
    }
}
