//! A response to a request that opts out must not name its user.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::lenient::Lenient;
use super::markup::strings;

/// Shorter ids are not searched for, as they turn up by chance in sizes, times and signatures.
const SHORTEST_SOUGHT_ID: usize = 8;
const DEVICE_IDS: [&str; 7] =
    ["ifa", "didsha1", "didmd5", "dpidsha1", "dpidmd5", "macsha1", "macmd5"];

/// Names the request's opt-out. Consent strings are not decoded, so only a missing one counts.
fn opt_out(request: &Value) -> Option<&'static str> {
    let (regs, device) = (&request["regs"], &request["device"]);
    let is_set = |object: &Value, name| object.with_ext(name).any(Value::is_set);
    let refuses_sale = |text: String| matches!(text.as_bytes(), [b'1', _, b'Y' | b'y', _]);
    let mut consents = request["user"].with_ext("consent").chain(regs.with_ext("gpp"));
    let signals = [
        ("coppa", is_set(regs, "coppa")),
        ("lmt", is_set(device, "lmt")),
        ("dnt", is_set(device, "dnt")),
        ("us_privacy", regs.with_ext("us_privacy").filter_map(Value::text).any(refuses_sale)),
        ("gdpr", is_set(regs, "gdpr") && consents.all(|consent| consent.text().is_none())),
    ];
    signals.into_iter().find_map(|(name, holds)| holds.then_some(name))
}

fn ids(request: &Value) -> Vec<String> {
    let user = &request["user"];
    let extended = user.with_ext("eids").flat_map(Value::items).flat_map(|it| it["uids"].items());
    let fields = [&user["id"], &user["buyeruid"]]
        .into_iter()
        .chain(DEVICE_IDS.map(|name| &request["device"][name]))
        .chain(extended.map(|uid| &uid["id"]));
    let sought = fields.filter_map(Value::text).filter(|id| id.len() >= SHORTEST_SOUGHT_ID);
    sought.map(|id| id.to_lowercase()).collect()
}

pub fn leak(request: &Value, response: &Value) -> Option<String> {
    let (signal, ids) = (opt_out(request)?, ids(request));
    // The response has to repeat these, whatever they hold.
    let echoes = request["imp"].items().chain([request]).filter_map(|it| it["id"].text());
    let echoes: Vec<String> = echoes.collect();
    let own = strings(response).into_iter().filter(|text| !echoes.iter().any(|echo| echo == text));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    own.flat_map(|text| [text.to_lowercase(), decoded(text)]).find_map(|text| {
        if ["?user=", "&user=", "&amp;user="].iter().any(|name| text.contains(name)) {
            return Some(format!("under {signal}, a URL has user="));
        }
        let id = ids.iter().find(|id| text.contains(*id))?;
        Some(format!("under {signal}, the response holds the id {id}"))
    })
}
