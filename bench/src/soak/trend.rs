//! Finds growth in a process by comparing the last third of a run with the middle third.

use anyhow::Result;
use serde::Serialize;

use crate::lab::resident_bytes;
use crate::stats::MIB;

/// Allocators and connection pools wander by about this much.
const ALLOWED_SHARE: f64 = 0.05;
const ALLOWED_MIB: f64 = 2.0;
const ALLOWED_FILES: f64 = 6.0;

pub struct Trend {
    role: &'static str,
    process: u32,
    mib: Vec<f64>,
    files: Vec<f64>,
}

#[derive(Debug, Serialize)]
pub struct Growth {
    process: &'static str,
    mib_midway: f64,
    mib_at_the_end: f64,
    files_midway: f64,
    files_at_the_end: f64,
    pub flat: bool,
}

impl Trend {
    pub fn of(role: &'static str, process: u32) -> Self {
        Self { role, process, mib: Vec::new(), files: Vec::new() }
    }

    pub fn sample(&mut self) -> Result<()> {
        self.mib.push(resident_bytes(self.process)? / MIB);
        self.files.push(std::fs::read_dir(format!("/proc/{}/fd", self.process))?.count() as f64);
        Ok(())
    }

    pub fn growth(&self) -> Growth {
        let ([mib_midway, mib_at_the_end], [files_midway, files_at_the_end]) =
            (means_of_later_thirds(&self.mib), means_of_later_thirds(&self.files));
        let flat = mib_at_the_end <= mib_midway * (1.0 + ALLOWED_SHARE) + ALLOWED_MIB
            && files_at_the_end <= files_midway + ALLOWED_FILES;
        let process = self.role;
        Growth { process, mib_midway, mib_at_the_end, files_midway, files_at_the_end, flat }
    }
}

fn means_of_later_thirds(samples: &[f64]) -> [f64; 2] {
    [1, 2].map(|third| {
        let part = &samples[samples.len() * third / 3..samples.len() * (third + 1) / 3];
        (part.iter().sum::<f64>() / part.len() as f64 * 10.0).round() / 10.0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_flat(mib: impl Fn(f64) -> f64, files: impl Fn(f64) -> f64) -> bool {
        let minutes = || (0..30).map(f64::from);
        let (mib, files) = (minutes().map(mib).collect(), minutes().map(files).collect());
        Trend { mib, files, ..Trend::of("node", 0) }.growth().flat
    }

    #[test]
    fn warming_up_and_wandering_are_flat_and_a_planted_leak_is_not() {
        let warming = |minute: f64| 20.0 + minute.min(8.0) * 5.0 + minute % 2.0 * 9.0;
        assert!(is_flat(warming, warming));
        assert!(!is_flat(|minute| warming(minute) + minute, warming));
        assert!(!is_flat(warming, |minute| warming(minute) + minute));
    }
}
