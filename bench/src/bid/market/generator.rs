//! Varied bid requests. They are written as text, which costs the generator least.

use std::time::Duration;

use fastrand::Rng;

use super::{
    COUNTRIES, DEALS, Purpose, SEATS, SITES, SIZES, SYSTEMS, advertiser, category, list, percent,
    random_for, site, skewed, weighted,
};

/// Each way to opt out, as the text that it adds to `device` and to `regs`.
const OPT_OUTS: [(&str, &str); 5] = [
    (r#""lmt":1,"#, ""),
    (r#""dnt":1,"#, ""),
    ("", r#""coppa":1"#),
    ("", r#""us_privacy":"1YYN""#),
    ("", r#""ext":{"gdpr":1}"#),
];
const NATIVE_REQUEST: &str = concat!(
    r#"{"ver":"1.2","assets":[{"id":1,"required":1,"title":{"len":90}},"#,
    r#"{"id":2,"required":1,"img":{"type":3,"wmin":600,"hmin":300}},"#,
    r#"{"id":3,"required":1,"data":{"type":1,"len":25}},{"id":4,"data":{"type":2,"len":20}}]}"#
);

#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    Known(usize),
    OptedOut(usize),
    Anonymous,
}

#[derive(Clone, Copy)]
pub struct Traits {
    pub identity: Identity,
    pub is_test: bool,
}

pub struct Generator {
    pub seed: u64,
    pub users: usize,
    pub user_prefix: String,
    pub tmax: Duration,
}

impl Generator {
    pub fn user(&self, number: usize) -> String {
        format!("{}{number:010}", self.user_prefix)
    }

    pub fn traits(&self, number: u64) -> Traits {
        self.draw(&mut random_for(self.seed, Purpose::Request, number))
    }

    fn draw(&self, random: &mut Rng) -> Traits {
        let user = skewed(random, self.users);
        let identities =
            [(Identity::Known(user), 87), (Identity::Anonymous, 8), (Identity::OptedOut(user), 5)];
        Traits { identity: weighted(random, &identities), is_test: percent(random, 2) }
    }

    pub fn request(&self, number: u64) -> String {
        let random = &mut random_for(self.seed, Purpose::Request, number);
        let Traits { identity, is_test } = self.draw(random);
        let user = match identity {
            Identity::Known(user) | Identity::OptedOut(user) => {
                format!(r#""buyeruid":"{}""#, self.user(user))
            }
            Identity::Anonymous => String::new(),
        };
        let (device, regs) = match identity {
            Identity::OptedOut(_) => OPT_OUTS[random.usize(..OPT_OUTS.len())],
            _ => ("", ""),
        };
        let mut imps = impression(1, random);
        if percent(random, 10) {
            imps = format!("{imps},{}", impression(2, random));
        }
        format!(
            concat!(
                r#"{{"id":"bench-{number}","at":2,"test":{test},"tmax":{tmax},"cur":["USD"],"#,
                r#""imp":[{imps}],{blocks}"site":{{"domain":"{site}","cat":["{category}"],"#,
                r#""page":"https://{site}/stories/{story}","publisher":{{"id":"press"}}}},"#,
                r#""device":{{{device}"ua":"Mozilla/5.0 ({os}) AppleWebKit/537.36 (KHTML, like "#,
                r#"Gecko) Chrome/120.0 Safari/537.36","os":"{os}","ip":"192.0.2.1","#,
                r#""language":"en","geo":{{"country":"{country}"}}}},"#,
                r#""user":{{{user}}},"regs":{{{regs}}}}}"#
            ),
            number = number,
            test = u8::from(is_test),
            tmax = self.tmax.as_millis(),
            imps = imps,
            blocks = blocks(random),
            site = site(skewed(random, SITES)),
            category = category(random),
            story = random.u32(..10_000),
            device = device,
            os = weighted(random, &SYSTEMS),
            country = weighted(random, &COUNTRIES),
            user = user,
            regs = regs,
        )
    }
}

fn blocks(random: &mut Rng) -> String {
    let mut fields = String::new();
    if percent(random, 40) {
        fields += &format!(r#""bcat":{},"#, list(random.usize(1..=8), || category(random)));
    }
    if percent(random, 25) {
        fields += &format!(r#""badv":{},"#, list(random.usize(1..=12), || advertiser(random)));
    }
    if percent(random, 3) {
        fields += &format!(r#""bseat":["seat-{}"],"#, random.usize(..SEATS));
    }
    fields
}

fn impression(id: u32, random: &mut Rng) -> String {
    let cents = match random.u32(..100) {
        0..25 => 0,
        25..95 => random.u32(5..150),
        _ => random.u32(500..2000),
    };
    let (floor, secure) = (f64::from(cents) / 100.0, u8::from(percent(random, 80)));
    let (placement, pmp) =
        (placement(random), if percent(random, 5) { pmp(random) } else { String::new() });
    format!(r#"{{"id":"{id}",{placement},{pmp}"bidfloor":{floor},"secure":{secure}}}"#)
}

fn placement(random: &mut Rng) -> String {
    let timed = |kind: &str, more: &str, longest: u32| {
        format!(
            r#""{kind}":{{{more}"mimes":["{kind}/mp4"],"maxduration":{longest},"protocols":[3,7]}}"#
        )
    };
    let size = |random: &mut Rng| {
        let (w, h) = weighted(random, &SIZES);
        format!(r#""w":{w},"h":{h}"#)
    };
    match random.u32(..100) {
        0..60 => format!(r#""banner":{{{},"pos":1}}"#, size(random)),
        60..87 => format!(r#""banner":{{"format":[{{{}}},{{{}}}]}}"#, size(random), size(random)),
        87..94 => timed("video", r#""w":640,"h":360,"#, random.u32(1..=2) * 15),
        94 => timed("audio", "", 30),
        _ => format!(r#""native":{{"ver":"1.2","request":{NATIVE_REQUEST:?}}}"#),
    }
}

fn pmp(random: &mut Rng) -> String {
    let (private, deal) = (u8::from(percent(random, 40)), random.usize(..DEALS));
    let (floor, at) = (f64::from(random.u32(50..250)) / 100.0, random.u32(2..=3));
    let deal = format!(r#"{{"id":"deal-{deal}","bidfloor":{floor},"at":{at}}}"#);
    format!(r#""pmp":{{"private_auction":{private},"deals":[{deal}]}},"#)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_request_is_json_that_agrees_with_its_offer() {
        let generator =
            Generator { seed: 1, users: 9, user_prefix: "u".into(), tmax: Duration::ZERO };
        for number in 0..2000 {
            let request: Value = serde_json::from_str(&generator.request(number)).unwrap();
            let Traits { identity, is_test } = generator.traits(number);
            let signals = [&request["device"]["lmt"], &request["device"]["dnt"]];
            let opts_out = request["regs"] != serde_json::json!({}) || signals.contains(&&1.into());
            let named = request["user"]["buyeruid"].as_str().map(String::from);
            let expected = match identity {
                Identity::Known(user) => (Some(generator.user(user)), false),
                Identity::OptedOut(user) => (Some(generator.user(user)), true),
                Identity::Anonymous => (None, false),
            };
            assert_eq!(((named, opts_out), request["test"] == 1), (expected, is_test));
        }
    }
}
