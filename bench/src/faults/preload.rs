//! Users who send no requests. They give nodes something to load, and flushes something to do.

use anyhow::Result;
use serde_json::json;

use super::check::master::Keys;
use crate::launch::{Admin, retry};

const USERS_PER_IMPORT: usize = 2000;

#[derive(Default)]
pub struct IdleUsers {
    pub keys: Keys,
    /// The canaries that reached their slot's next owner, and the keys of stranded copies.
    pub canaries: Keys,
    writes: u64,
}

pub fn user(number: usize) -> String {
    format!("ballast-{number}")
}

pub fn key(user: &str) -> String {
    format!("{{{user}}}:value")
}

impl IdleUsers {
    /// Gives the first `users` users a new value.
    pub async fn write(&mut self, admin: &mut Admin, users: usize) -> Result<()> {
        self.writes += 1;
        let value = self.writes.to_string();
        for first in (0..users).step_by(USERS_PER_IMPORT) {
            let mut lines = String::new();
            for number in first..users.min(first + USERS_PER_IMPORT) {
                let key = key(&user(number));
                lines += &format!("{}\n", json!({"key": key, "value": value}));
                self.keys.insert(key, value.clone());
            }
            retry("an import", async || admin.post("/v1/keys", lines.clone()).await).await?;
        }
        Ok(())
    }
}
