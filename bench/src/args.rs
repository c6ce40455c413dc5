//! Parsers for arguments that several commands take.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use hyper::http::uri::Authority;

/// Parses a command's options from a line, so that another command can start from its defaults.
pub fn parse<T: clap::Args>(line: &str) -> Result<T, clap::Error> {
    let command = T::augment_args(clap::Command::new("bench"));
    T::from_arg_matches(&command.try_get_matches_from(line.split(' '))?)
}

/// Returns the name that a value has on the command line.
pub fn flag_value(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

pub fn one_to(max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=max)
}

pub fn duration(text: &str) -> Result<Duration> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(7 * 24 * 3600);
    let duration = humantime::parse_duration(text)?;
    ensure!(allowed.contains(&duration), "must be between 1ms and 7d");
    Ok(duration)
}

pub fn scale(text: &str) -> Result<f64> {
    let scale = text.parse().ok().filter(|scale| (0.0001..=1.0).contains(scale));
    scale.context("expected a number from 0.0001 to 1, such as 0.1")
}

pub fn scaled(count: usize, scale: f64) -> usize {
    ((count as f64 * scale).round() as usize).max(1)
}

pub fn variable(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).context("expected NAME=VALUE")
}

/// Parses `host:port`, also in the form of a URL. Of the schemes, only `https://` is kept.
pub fn http_address(text: &str) -> Result<String> {
    let address = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
    let authority = address.strip_prefix("https://").unwrap_or(address).parse::<Authority>();
    let has_port = authority.is_ok_and(|authority| authority.port_u16().is_some());
    ensure!(has_port, "expected host:port, such as 127.0.0.1:8080");
    Ok(address.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_port_and_may_be_a_url() {
        assert_eq!(http_address("http://localhost:80/").unwrap(), "localhost:80");
        assert_eq!(http_address("[::1]:80").unwrap(), "[::1]:80");
        assert_eq!(http_address("https://a:443/").unwrap(), "https://a:443");
        for text in ["localhost", "https://localhost", "localhost:80/bid", ""] {
            assert!(http_address(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_has_a_unit_and_a_bound() {
        assert_eq!(duration("1m 30s").unwrap(), Duration::from_secs(90));
        for text in ["10", "0s", "100y"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
