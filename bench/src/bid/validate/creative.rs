//! Checks that a creative fits its placement.

use serde_json::Value;

use super::bid::Bid;
use super::lenient::{Lenient, allows};
use super::markup;

pub fn media_type(bid: &Bid) -> Option<String> {
    bid.medium().is_none().then(|| format!("the mtype {} names nothing on offer", bid["mtype"]))
}

pub fn size(bid: &Bid) -> Option<String> {
    let banner = (bid.medium()? == "banner").then(|| bid.placement())?;
    let pair = |object: &Value, w: &str, h: &str| {
        object[w].number().zip(object[h].number()).filter(|&(w, h)| w > 0.0 && h > 0.0)
    };
    let ours = bid["w"].as_f64().zip(bid["h"].as_f64());
    let fits = |format: &Value| match pair(format, "w", "h") {
        Some(exact) => Some(ours == Some(exact)),
        None => pair(format, "wratio", "hratio").map(|(wide, high)| {
            let narrowest = format["wmin"].number().unwrap_or(0.0);
            let scales = || {
                bid["wratio"]
                    .as_f64()
                    .zip(bid["hratio"].as_f64())
                    .is_some_and(|(w, h)| w * high == h * wide)
            };
            ours.map_or_else(scales, |(w, h)| w * high == h * wide && w >= narrowest)
        }),
    };
    let verdicts: Vec<bool> = banner["format"].items().chain([banner]).filter_map(fits).collect();
    (!allows(&verdicts, |fits| *fits)).then(|| format!("{}x{} is not on offer", bid["w"], bid["h"]))
}

pub fn duration(bid: &Bid) -> Option<String> {
    let terms = bid.is_timed().then(|| bid.placement())?;
    let limit = |name: &str| terms[name].number().filter(|seconds| *seconds > 0.0);
    let (min, max, exact) =
        (limit("minduration"), limit("maxduration"), terms["rqddurs"].numbers());
    let Some(seconds) = bid["dur"].as_u64().map(|seconds| seconds as f64) else {
        let sets_floor = |it: &&Value| !it["mincpmpersec"].is_null() || !it["durfloors"].is_null();
        let matters =
            min.or(max).is_some() || !exact.is_empty() || [terms, bid.deal].iter().any(sets_floor);
        return matters.then(|| "the bid has no dur".into());
    };
    let fits = min.is_none_or(|min| seconds >= min)
        && max.is_none_or(|max| seconds <= max)
        && allows(&exact, |exact| seconds == *exact);
    (!fits).then(|| format!("a dur of {seconds} is not on offer"))
}

pub fn protocol(bid: &Bid) -> Option<String> {
    let ours = bid["protocol"].as_f64().filter(|_| bid.is_timed())?;
    // `protocol` is the older form of the list.
    let offered = ["protocols", "protocol"].map(|name| bid.placement()[name].numbers()).concat();
    (!allows(&offered, |it| *it == ours)).then(|| format!("the protocol {ours} is not on offer"))
}

pub fn secure(bid: &Bid) -> Option<String> {
    let adm = bid["adm"].as_str().filter(|_| bid.imp["secure"].is_set())?;
    let url = markup::urls(adm).into_iter().find(|url| markup::is_plain_http(url))?;
    Some(format!("a secure impression gets {url}"))
}
