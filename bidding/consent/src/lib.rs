//! Decides from a request's privacy strings whether the bidder may use the user's profile, and
//! their precise location.
//! `docs/consent.md` has the rules. Nothing here allocates, and time is linear in the input.
//!
//! Each reader's `permits` returns `None` for a string that it cannot read.

mod bits;
mod gpp;
mod tcf;
mod us_privacy;
mod us_sections;

use gpp::{Applicable, Gpp};

#[derive(Clone, Copy, Debug, Default)]
pub struct Signals<'a> {
    /// Every GDPR flag in the request, as they may conflict. Pass an unreadable one as true.
    pub gdpr: &'a [bool],
    /// Every TCF string in the request.
    pub tcf: &'a [&'a str],
    pub us_privacy: &'a [&'a str],
    pub gpp: &'a [&'a str],
    /// The ids of the GPP sections that apply. It is empty if the request names none.
    pub gpp_sections: &'a [i64],
}

/// The first rule, in this order, that forbids using the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    Gdpr,
    UsPrivacy,
    Gpp,
}

/// Returns why the profile may not be used, if so. `vendor` is our id in the Global Vendor List.
pub fn objection(signals: &Signals<'_>, vendor: Option<u16>) -> Option<Objection> {
    let applicable = Applicable::new(signals.gpp_sections);
    if gdpr_applies(signals, applicable) && !has_gdpr_consent(signals, vendor) {
        Some(Objection::Gdpr)
    } else if present(signals.us_privacy).any(|text| us_privacy::permits(text) != Some(true)) {
        Some(Objection::UsPrivacy)
    } else if !gpp_permits(signals, applicable) {
        Some(Objection::Gpp)
    } else {
        None
    }
}

/// Whether a user without an [`objection`] may also be told apart by where exactly they are.
pub fn permits_precise_location(signals: &Signals<'_>) -> bool {
    let applicable = Applicable::new(signals.gpp_sections);
    let is_opted_in = |text| tcf::has_precise_location(text) == Some(true);
    let is_permitted = |gpp: Gpp<'_>| gpp.permits_precise_location(applicable);
    (!gdpr_applies(signals, applicable) || all_tcf_strings(signals, is_opted_in))
        && present(signals.gpp).all(|text| Gpp::parse(text).is_some_and(is_permitted))
}

fn gdpr_applies(signals: &Signals<'_>, applicable: Applicable) -> bool {
    if signals.gdpr.contains(&true) || applicable.names_tcf_eu() {
        return true;
    }
    signals.gdpr.is_empty()
        && (present(signals.tcf).next().is_some()
            || applicable == Applicable::AllPresent && tcf_inside_gpp(signals).next().is_some())
}

fn has_gdpr_consent(signals: &Signals<'_>, vendor: Option<u16>) -> bool {
    all_tcf_strings(signals, |text| tcf::permits(text, vendor) == Some(true))
}

/// Whether there is a TCF string, and each of them `passes`.
fn all_tcf_strings<'a>(signals: &Signals<'a>, passes: impl Fn(&'a str) -> bool) -> bool {
    let mut strings = present(signals.tcf).chain(tcf_inside_gpp(signals)).peekable();
    strings.peek().is_some() && strings.all(passes)
}

fn tcf_inside_gpp<'a>(signals: &Signals<'a>) -> impl Iterator<Item = &'a str> {
    present(signals.gpp).filter_map(|text| Gpp::parse(text)?.tcf_eu())
}

fn gpp_permits(signals: &Signals<'_>, applicable: Applicable) -> bool {
    if present(signals.gpp).next().is_none() {
        return !applicable.names_any();
    }
    present(signals.gpp).all(|text| Gpp::parse(text).is_some_and(|gpp| gpp.permits(applicable)))
}

fn present<'a>(strings: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    strings.iter().map(|text| text.trim()).filter(|text| !text.is_empty())
}
