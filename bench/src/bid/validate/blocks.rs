//! Checks the lists that allow and block seats, advertisers, categories, apps and attributes.

use serde_json::Value;

use super::bid::Bid;
use super::lenient::{Lenient, allows};

const CONTENT_TAXONOMY_1: f64 = 1.0;

fn has_seat_in(list: &Value, bid: &Bid) -> bool {
    allows(&list.texts(), |seat| Some(seat.as_str()) == bid.seat)
}

pub fn seat(bid: &Bid) -> Option<String> {
    let is_blocked = bid.request["bseat"].texts().iter().any(|it| Some(it.as_str()) == bid.seat);
    (is_blocked || !has_seat_in(&bid.request["wseat"], bid))
        .then(|| format!("wseat or bseat shuts out the seat {:?}", bid.seat.unwrap_or_default()))
}

pub fn deal_seat(bid: &Bid) -> Option<String> {
    (!has_seat_in(&bid.deal["wseat"], bid))
        .then(|| format!("the deal's wseat lacks the seat {:?}", bid.seat.unwrap_or_default()))
}

fn is_in_domain(name: &str, domain: &str) -> bool {
    let [name, domain] = [name, domain].map(|it| it.trim().trim_matches('.').to_lowercase());
    name.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn is_in_category(code: &str, category: &str) -> bool {
    let [code, category] = [code, category].map(|it| it.trim().to_uppercase());
    code.strip_prefix(&category).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

type IsIn = fn(&str, &str) -> bool;

fn first_blocked(ours: &Value, list: &Value, is_in: IsIn) -> Option<String> {
    let list = list.texts();
    ours.texts().into_iter().find(|ours| list.iter().any(|entry| is_in(ours, entry)))
}

/// Checks names against an allow list. A bid that names nothing passes only an empty list.
fn are_all_allowed(ours: &[String], list: &Value, is_in: IsIn) -> bool {
    let list = list.texts();
    let is_listed = |ours: &String| list.iter().any(|entry| is_in(ours, entry));
    list.is_empty() || (!ours.is_empty() && ours.iter().all(is_listed))
}

pub fn advertiser(bid: &Bid) -> Option<String> {
    let blocked = first_blocked(&bid["adomain"], &bid.request["badv"], is_in_domain)?;
    Some(format!("badv blocks {blocked}"))
}

pub fn deal_advertiser(bid: &Bid) -> Option<String> {
    (!are_all_allowed(&bid["adomain"].texts(), &bid.deal["wadomain"], is_in_domain))
        .then(|| format!("the deal's wadomain lacks {}", bid["adomain"]))
}

/// Returns the bid's categories, unless the request uses another taxonomy.
fn comparable_categories<'b>(bid: &'b Bid) -> &'b Value {
    let [ours, theirs] = [&bid["cattax"], &bid.request["cattax"]]
        .map(|taxonomy| taxonomy.number().unwrap_or(CONTENT_TAXONOMY_1));
    if ours == theirs { &bid["cat"] } else { &Value::Null }
}

pub fn blocked_category(bid: &Bid) -> Option<String> {
    let blocked = first_blocked(comparable_categories(bid), &bid.request["bcat"], is_in_category)?;
    Some(format!("bcat blocks {blocked}"))
}

pub fn allowed_category(bid: &Bid) -> Option<String> {
    (!are_all_allowed(&comparable_categories(bid).texts(), &bid.request["acat"], is_in_category))
        .then(|| format!("acat does not allow {}", bid["cat"]))
}

pub fn app(bid: &Bid) -> Option<String> {
    let blocked = first_blocked(&bid["bundle"], &bid.request["bapp"], str::eq_ignore_ascii_case)?;
    Some(format!("bapp blocks {blocked}"))
}

pub fn attribute(bid: &Bid) -> Option<String> {
    let list = bid.placement()["battr"].numbers();
    let blocked = bid["attr"].numbers().into_iter().find(|attribute| list.contains(attribute))?;
    Some(format!("battr blocks {blocked}"))
}
