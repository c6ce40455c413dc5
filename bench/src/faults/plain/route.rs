//! The app's route for plain keys, and how a client calls it and reads its answer.
//!
//! `/plain/KEY/COMMAND` runs one command on the node's socket. The answer names the node, and holds
//! the store's last word or the value that it gave.

use anyhow::{Context, Result, bail};
use hyper::Request;
use hyper::http::request::Builder;
use roost_history::{Command, Outcome, Reply};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;

use crate::memcached::{ask, ask_line};

/// Says that a `cas` failed although its key may be unchanged, as a move also changes the token.
const TOKEN_CHANGED: &str = "TOKEN_CHANGED";

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub node: String,
    pub reply: String,
}

pub fn request(key: &str, command: Command) -> Builder {
    let words = match command {
        Command::Get => return Request::get(format!("/plain/{key}/get")),
        Command::Set(new) => format!("set/{new}"),
        Command::Add(new) => format!("add/{new}"),
        Command::Delete => "delete".into(),
        Command::Incr(by) => format!("incr/{by}"),
        Command::Cas { expected, new } => format!("cas/{expected}/{new}"),
    };
    Request::post(format!("/plain/{key}/{words}"))
}

/// Runs the command that the rest of a path names, and returns the reply for an [`Answer`].
pub async fn run(store: &mut UnixStream, key: &str, words: &[&str]) -> Result<String> {
    let request = match *words {
        ["get"] => {
            let lines = ask(store, &format!("get {key}\r\n"), "END").await?;
            return Ok(lines.into_iter().nth(1).unwrap_or("NOT_FOUND".into()));
        }
        [verb @ ("set" | "add"), new] => format!("{verb} {key} 0 0 {}\r\n{new}\r\n", new.len()),
        ["delete"] => format!("delete {key}\r\n"),
        ["incr", by] => format!("incr {key} {by}\r\n"),
        ["cas", expected, new] => return compare_and_set(store, key, expected, new).await,
        _ => bail!("no such command"),
    };
    ask_line(store, &request).await
}

async fn compare_and_set(
    store: &mut UnixStream,
    key: &str,
    expected: &str,
    new: &str,
) -> Result<String> {
    let lines = ask(store, &format!("gets {key}\r\n"), "END").await?;
    let [head, value] = &lines[..] else { return Ok("NOT_FOUND".into()) };
    if value != expected {
        return Ok("EXISTS".into());
    }
    let token = head.split(' ').nth(4).context("a value came without its token")?;
    let reply =
        ask_line(store, &format!("cas {key} 0 0 {} {token}\r\n{new}\r\n", new.len())).await?;
    Ok(if reply == "EXISTS" { TOKEN_CHANGED.into() } else { reply })
}

impl Answer {
    /// Returns `None` for a reply that no store should give.
    pub fn outcome(&self) -> Option<Outcome> {
        Some(Outcome::Ok(match self.reply.as_str() {
            "STORED" => Reply::Stored,
            "NOT_STORED" => Reply::NotStored,
            "DELETED" => Reply::Deleted,
            "NOT_FOUND" => Reply::NotFound,
            "EXISTS" => Reply::Exists,
            TOKEN_CHANGED => return Some(Outcome::Refused),
            line if line.starts_with("SERVER_ERROR refused") => return Some(Outcome::Refused),
            line if line.starts_with("SERVER_ERROR") => return Some(Outcome::Unknown),
            value => Reply::Value(value.parse().ok()?),
        }))
    }

    /// Returns what the store said, if that is an error.
    pub fn error(&self) -> Option<&str> {
        self.reply.starts_with("SERVER_ERROR").then_some(&self.reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_says_refused_is_sure_to_have_no_effect() {
        let outcome = |reply: &str| Answer { node: "a".into(), reply: reply.into() }.outcome();
        assert_eq!(outcome("SERVER_ERROR refused: no owner"), Some(Outcome::Refused));
        assert_eq!(outcome("SERVER_ERROR unknown: timed out"), Some(Outcome::Unknown));
        assert_eq!(outcome("SERVER_ERROR out of memory"), Some(Outcome::Unknown));
        assert_eq!(outcome("17"), Some(Outcome::Ok(Reply::Value(17))));
        assert_eq!(outcome("CLIENT_ERROR cannot increment"), None);
    }
}
