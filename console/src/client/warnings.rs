//! `roost flow check` on a running cluster, and the warnings in a reply about tasks.

use std::io::{self, Write};

use hyper::Method;

use super::{Client, Result, terminal};

#[derive(serde::Deserialize)]
pub(super) struct Warned {
    #[serde(default)]
    warnings: Vec<String>,
}

impl Warned {
    pub fn print(&self) {
        for warning in &self.warnings {
            // The change is made, so a closed standard error is no failure.
            let _ = writeln!(io::stderr(), "warning: {}", terminal::lines(warning));
        }
    }
}

impl Client {
    /// Refuses and warns as [`submit_tasks`](Self::submit_tasks) would, and changes nothing.
    pub fn check_tasks(&self, files: &[(String, String)]) -> Result<()> {
        let body = serde_json::json!(files).to_string();
        super::tasks::check_size(&body)?;
        self.ask(Method::POST, "/v1/tasks?files&check", body.into()).map(|it: Warned| it.print())
    }
}
