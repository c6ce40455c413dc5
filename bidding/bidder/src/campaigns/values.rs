//! The kinds of value in a campaign file. An error completes a sentence that starts with the field.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use roost_model::limits::MAX_NAME_BYTES;

use super::reader::{must_be, nearest};
use crate::money::{Currency, Micros, Rates};
use crate::zone::Zone;

const MAX_RATE: f64 = 1e6;

pub fn name(text: &str) -> Result<String, String> {
    if text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
        return Err(format!("must be one line of at most {MAX_NAME_BYTES} bytes"));
    }
    Ok(text.trim().to_owned())
}

pub fn positive(text: &str) -> Result<u32, String> {
    let number = text.trim().parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| must_be("a whole number above 0", text))
}

pub fn amount(text: &str) -> Result<Micros, String> {
    let wanted = "an amount such as 2.50: above 0, at most 1000000000, with up to six decimals";
    Micros::exact(text).filter(|amount| amount.0 > 0).ok_or_else(|| must_be(wanted, text))
}

pub fn domain(text: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    let domain = text.trim().to_ascii_lowercase();
    let is_valid = domain.split('.').all(is_label);
    is_valid.then_some(domain).ok_or_else(|| must_be("a bare domain such as shop.example", text))
}

pub fn category(text: &str) -> Result<String, String> {
    let code = text.trim().to_ascii_uppercase();
    let is_valid = (code.strip_prefix("IAB"))
        .is_some_and(|numbers| numbers.splitn(2, '-').all(|it| it.parse::<u8>().is_ok()));
    let wanted = "codes of IAB Content Taxonomy 1.0, such as IAB18 or IAB18-5";
    is_valid.then_some(code).ok_or_else(|| must_be(wanted, text))
}

/// Reads a URL that can go into a `Location` header as it is.
pub fn web_url(text: &str) -> Result<String, String> {
    let url = text.trim();
    let is_valid = url.bytes().all(|byte| byte.is_ascii_graphic())
        && matches!(url.split_once("://"), Some(("http" | "https", rest)) if !rest.is_empty());
    let wanted = "an http or https URL, with spaces and non-ASCII characters percent-encoded";
    is_valid.then(|| url.to_owned()).ok_or_else(|| must_be(wanted, text))
}

pub fn currency(text: &str) -> Result<Currency, String> {
    Currency::parse(text).ok_or_else(|| must_be("an ISO 4217 code such as USD", text))
}

pub fn rate(code: &str, text: &str) -> Result<(Currency, u64), String> {
    let currency = currency(code)?;
    let dollars = text.trim().parse().ok().filter(|it: &f64| *it <= MAX_RATE);
    let rate = dollars.map(|it| (it * Rates::DOLLAR as f64).round() as u64).filter(|it| *it > 0);
    match rate
        .ok_or_else(|| must_be("the US dollars that one unit is worth, such as 1.08", text))?
    {
        rate if currency == Currency::USD && rate != Rates::DOLLAR => {
            Err("must be 1, as rates are in US dollars".into())
        }
        rate => Ok((currency, rate)),
    }
}

pub fn mime(text: &str) -> Result<String, String> {
    let mime = name(text)?.to_ascii_lowercase();
    let is_valid = mime.contains('/') && !mime.contains([',', ' ']);
    is_valid.then_some(mime).ok_or_else(|| must_be("a MIME type such as video/mp4", text))
}

pub fn one_of<T: Copy>(text: &str, choices: &[(&'static str, T)]) -> Result<T, String> {
    let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, choice)| *choice).ok_or_else(|| match nearest(text, &names) {
        Some(meant) => format!("{text:?} is unknown; did you mean `{meant}`?"),
        None => must_be(&format!("one of {}", names.join(", ")), text),
    })
}

pub fn zone(text: &str) -> Result<Zone, String> {
    Zone::parse(text.trim())
        .ok_or_else(|| must_be("a time zone such as Europe/Paris or +02:00", text))
}

/// Reads the epoch milliseconds that a date covers in the zone. A time starts and ends at once.
pub fn time(text: &str, zone: &Zone) -> Result<Range<u64>, String> {
    let text = text.trim();
    let instant = |time: Timestamp| time.as_millisecond().max(0) as u64;
    let span = match text.len() == "2026-01-31".len() {
        true => text.parse::<Date>().ok().and_then(|date| zone.span_of(date)),
        false => text.parse().ok().map(instant).map(|ms| ms..ms),
    };
    let wanted = "a date such as 2026-01-31, or a time with an offset such as 2026-01-31T09:30:00Z";
    span.ok_or_else(|| must_be(wanted, text))
}
