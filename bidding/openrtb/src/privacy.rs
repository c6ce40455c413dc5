//! The signals by which a user opts out. The strictest wins, and one that is unreadable is strict.

use std::borrow::Cow;

use roost_consent::{Objection, Signals, objection, permits_precise_location};
use serde::Deserialize;

use crate::{Field, fields};

/// The values of Apple's tracking status that mean restricted and denied.
const TRACKING_REFUSED: [u32; 2] = [1, 2];
/// No section has this number, so the GPP string will not have it.
const UNREADABLE_SECTION: i64 = i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptOut {
    Coppa,
    LimitTracking,
    DoNotTrack,
    GlobalPrivacyControl,
    Gdpr,
    UsPrivacy,
    Gpp,
    /// An object that may hold a signal cannot be read.
    Unreadable,
}

impl OptOut {
    pub fn name(self) -> &'static str {
        match self {
            Self::Coppa => "coppa",
            Self::LimitTracking => "lmt",
            Self::DoNotTrack => "dnt",
            Self::GlobalPrivacyControl => "gpc",
            Self::Gdpr => "gdpr",
            Self::UsPrivacy => "us_privacy",
            Self::Gpp => "gpp",
            Self::Unreadable => "unreadable",
        }
    }
}

fields! {
    struct UserFields { id, buyeruid, eids, consent, ext }
    struct DeviceFields { ifa, lmt, dnt, atts, ext }
    struct RegulationFields { coppa, gdpr, us_privacy, gpp, gpp_sid, gpc, ext }
}

/// Each object and its `ext`, where OpenRTB 2.5 keeps some of the same fields.
pub(super) struct Parts<'a> {
    pub user: [UserFields<'a>; 2],
    pub device: [DeviceFields<'a>; 2],
    regulations: [RegulationFields<'a>; 2],
}

impl<'a> Parts<'a> {
    pub fn read(user: Field<'a>, device: Field<'a>, regs: Field<'a>) -> Option<Self> {
        Some(Self {
            user: with_extension(user, |it: &UserFields| it.ext)?,
            device: with_extension(device, |it: &DeviceFields| it.ext)?,
            regulations: with_extension(regs, |it: &RegulationFields| it.ext)?,
        })
    }

    pub fn opt_out(&self, vendor: Option<u16>) -> Option<OptOut> {
        let (devices, regulations) = (self.device.iter(), self.regulations.iter());
        let is_refused = |it: &DeviceFields| {
            it.atts.whole_number().is_some_and(|status| TRACKING_REFUSED.contains(&status))
        };
        let flags = [
            (regulations.clone().any(|it| !it.coppa.is_off()), OptOut::Coppa),
            (devices.clone().any(|it| !it.lmt.is_off() || is_refused(it)), OptOut::LimitTracking),
            (devices.clone().any(|it| !it.dnt.is_off()), OptOut::DoNotTrack),
            (regulations.clone().any(|it| !it.gpc.is_off()), OptOut::GlobalPrivacyControl),
        ];
        let flagged = flags.into_iter().find_map(|(is_set, opt_out)| is_set.then_some(opt_out));
        flagged.or_else(|| self.strings().opt_out(vendor))
    }

    pub fn permits_precise_location(&self) -> bool {
        self.strings().judge(permits_precise_location)
    }

    fn strings(&self) -> Strings<'a> {
        let regulations = self.regulations.iter();
        let sections = regulations.clone().flat_map(|it| it.gpp_sid.words());
        let gdpr = regulations.clone().map(|it| it.gdpr).filter(|flag| !flag.is_blank());
        Strings {
            gdpr: gdpr.map(|flag| !flag.is_off()).collect(),
            tcf: texts(self.user.iter().map(|it| it.consent)),
            us_privacy: texts(regulations.clone().map(|it| it.us_privacy)),
            gpp: texts(regulations.clone().map(|it| it.gpp)),
            sections: sections.map(|it| section(&it)).collect(),
        }
    }
}

/// Finds an opt-out in the parameters that the TCF, US Privacy and GPP define for URLs.
pub fn opt_out_in_query(query: &str, vendor: Option<u16>) -> Option<OptOut> {
    let mut strings = Strings::default();
    for (name, value) in form_urlencoded::parse(query.as_bytes()).filter(|(_, it)| !it.is_empty()) {
        match &*name {
            "coppa" if value != "0" => return Some(OptOut::Coppa),
            "gdpr" => strings.gdpr.push(value != "0"),
            "gdpr_consent" => strings.tcf.push(value),
            "us_privacy" => strings.us_privacy.push(value),
            "gpp" => strings.gpp.push(value),
            "gpp_sid" => strings.sections.extend(value.split(',').map(section)),
            _ => {}
        }
    }
    strings.opt_out(vendor)
}

#[derive(Default)]
struct Strings<'a> {
    gdpr: Vec<bool>,
    tcf: Vec<Cow<'a, str>>,
    us_privacy: Vec<Cow<'a, str>>,
    gpp: Vec<Cow<'a, str>>,
    sections: Vec<i64>,
}

impl Strings<'_> {
    fn judge<T>(&self, rule: impl FnOnce(&Signals<'_>) -> T) -> T {
        let [tcf, us_privacy, gpp] = &[&self.tcf, &self.us_privacy, &self.gpp]
            .map(|texts| Vec::from_iter(texts.iter().map(|text| &**text)));
        rule(&Signals { gdpr: &self.gdpr, tcf, us_privacy, gpp, gpp_sections: &self.sections })
    }

    fn opt_out(&self, vendor: Option<u16>) -> Option<OptOut> {
        self.judge(|signals| objection(signals, vendor)).map(|objection| match objection {
            Objection::Gdpr => OptOut::Gdpr,
            Objection::UsPrivacy => OptOut::UsPrivacy,
            Objection::Gpp => OptOut::Gpp,
        })
    }
}

fn with_extension<'a, T: Default + Deserialize<'a>>(
    field: Field<'a>,
    extension: impl Fn(&T) -> Field<'a>,
) -> Option<[T; 2]> {
    // Only what holds an object, such as an array or JSON in a string, could hide a signal.
    let read = |field: Field<'a>| {
        field.object().or_else(|| (!field.json().contains('{')).then(T::default))
    };
    let own = read(field)?;
    let more = read(extension(&own))?;
    Some([own, more])
}

/// A value that is no string stays as its JSON, which no decoder takes for consent.
fn texts<'a>(fields: impl Iterator<Item = Field<'a>>) -> Vec<Cow<'a, str>> {
    let given = fields.filter(|field| !field.is_blank());
    given.map(|field| field.text().unwrap_or(field.json().trim_matches('"').into())).collect()
}

fn section(text: &str) -> i64 {
    text.trim().parse().unwrap_or(UNREADABLE_SECTION)
}
