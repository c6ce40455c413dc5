//! A bar on a terminal, and a line now and then anywhere else.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const LOG_EVERY: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: ProgressBar,
    last_logged: Instant,
}

impl Progress {
    pub fn new(unit: &'static str, total: Option<u64>) -> Self {
        let (bar, template) = match total {
            Some(total) => (ProgressBar::new(total), "{wide_bar} {pos}/{len} {msg}, {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {pos} {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        Self { bar: bar.with_style(style).with_message(unit), last_logged: Instant::now() }
    }

    pub fn add(&mut self, count: u64) {
        self.bar.inc(count);
        if self.bar.is_hidden() && self.last_logged.elapsed() >= LOG_EVERY {
            self.last_logged = Instant::now();
            let _ = writeln!(io::stderr(), "{} {} so far", self.bar.position(), self.bar.message());
        }
    }

    pub fn finish(self) -> u64 {
        self.bar.finish_and_clear();
        self.bar.position()
    }
}
