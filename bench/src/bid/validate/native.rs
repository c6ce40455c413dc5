//! Checks native markup against the assets that were asked for.

use serde_json::Value;

use super::bid::Bid;
use super::lenient::Lenient;

/// Each kind of asset, and the field of a response that fills it.
const KINDS: [(&str, &str); 4] =
    [("title", "text"), ("data", "value"), ("img", "url"), ("video", "vasttag")];

/// Reads a native payload. Version 1.0 wraps it in `native`, and some send it unencoded.
fn payload(field: &Value) -> Option<Value> {
    let mut root = match field {
        Value::String(text) => serde_json::from_str(text).ok()?,
        _ => field.clone(),
    };
    Some(root.get_mut("native").map(Value::take).unwrap_or(root)).filter(Value::is_object)
}

pub fn assets(bid: &Bid) -> Option<String> {
    let native = (bid.medium()? == "native").then(|| bid.placement())?;
    let Some(asked) = payload(&native["request"]).or_else(|| payload(&native["request_native"]))
    else {
        return Some("a bid on an unreadable native request".into());
    };
    let Some(given) = payload(&bid["adm"]).filter(|_| bid["adm"].is_string()) else {
        return Some("the native adm is not a string of JSON".into());
    };
    if given["link"]["url"].text().is_none() {
        return Some("the native adm has no link".into());
    }
    let is_same = |one: &Value, other: &Value| one["id"].number() == other["id"].number();
    let is_asked = |ours: &&Value| asked["assets"].items().any(|asset| is_same(asset, ours));
    if let Some(ours) = given["assets"].items().find(|ours| !is_asked(ours)) {
        return Some(format!("the asset {} was not asked for", ours["id"]));
    }
    asked["assets"].items().find_map(|asset| {
        let fault = match given["assets"].items().find(|ours| is_same(asset, ours)) {
            Some(ours) => asset_fault(asset, ours),
            None => asset["required"].is_set().then_some("is required"),
        };
        Some(format!("the asset {} {}", asset["id"], fault?))
    })
}

fn asset_fault(asked: &Value, ours: &Value) -> Option<&'static str> {
    let (kind, field) = KINDS.into_iter().find(|(kind, _)| asked[kind].is_object())?;
    let Some(content) = ours[kind][field].text() else { return Some("is not filled") };
    let longest = asked[kind]["len"].number().filter(|len| *len > 0.0)?;
    (content.chars().count() as f64 > longest).then_some("is too long")
}
