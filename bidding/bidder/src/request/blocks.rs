//! The publisher's lists of who and what may be shown.

use std::borrow::Cow;

use foldhash::HashSet;
use roost_openrtb::{BadRequest, Field, Outline};

/// The `cattax` of IAB Content Taxonomy 1.0, which campaigns use.
const IAB_1_0: u32 = 1;

/// A publisher's list of names or codes. An empty one restricts nothing.
#[derive(Default)]
pub(crate) struct List<'a>(HashSet<Cow<'a, str>>);

impl<'a> List<'a> {
    /// Seats are told apart by case, and may hold commas.
    pub(super) fn of_seats(field: Field<'a>) -> Self {
        Self(field.items().filter_map(Field::text).collect())
    }

    pub(super) fn in_lower_case(field: Field<'a>) -> Self {
        Self(field.words().map(lower_case).collect())
    }

    pub(super) fn of_domains(field: Field<'a>) -> Self {
        let domain = |entry: Cow<'a, str>| match domain_in(&entry) {
            domain if domain.len() < entry.len() => domain.to_owned().into(),
            _ => entry,
        };
        Self(field.words().map(domain).map(lower_case).collect())
    }

    fn of_categories(field: Field<'a>) -> Self {
        let upper_case = |code: Cow<'a, str>| match code.contains(char::is_lowercase) {
            true => code.to_ascii_uppercase().into(),
            false => code,
        };
        Self(field.words().map(upper_case).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, entry: &str) -> bool {
        !self.is_empty() && self.0.contains(entry)
    }

    pub fn allows(&self, entry: Option<&str>) -> bool {
        self.is_empty() || entry.is_some_and(|entry| self.has(entry))
    }

    /// shop.example covers eu.shop.example, but not myshop.example.
    pub fn covers_domain(&self, domain: &str) -> bool {
        let mut names = std::iter::successors(Some(domain), |name| Some(name.split_once('.')?.1));
        !self.is_empty() && names.any(|name| self.has(name))
    }

    /// IAB7 covers IAB7-3 and en covers en-gb, but IAB1 does not cover IAB10.
    fn covers_code(&self, code: &str) -> bool {
        let parent = || code.split_once('-').map(|(parent, _)| parent);
        !self.is_empty() && (self.has(code) || parent().is_some_and(|parent| self.has(parent)))
    }
}

pub(crate) struct Blocks<'a> {
    blocked_categories: List<'a>,
    /// `bcat` has codes that cannot be compared with a campaign's.
    has_foreign_categories: bool,
    allowed_categories: List<'a>,
    pub advertisers: List<'a>,
    pub apps: List<'a>,
    allowed_seats: List<'a>,
    blocked_seats: List<'a>,
    languages: List<'a>,
}

impl<'a> Blocks<'a> {
    pub(super) fn read(outline: &Outline<'a>) -> Result<Self, BadRequest> {
        let [bcat, acat, cattax, badv, bapp] =
            outline.pick(["bcat", "acat", "cattax", "badv", "bapp"])?;
        let [wseat, bseat, wlang, wlangb] = outline.pick(["wseat", "bseat", "wlang", "wlangb"])?;
        let blocked_categories = List::of_categories(bcat);
        let has_foreign_categories = cattax.whole_number().is_some_and(|it| it != IAB_1_0)
            && blocked_categories.0.iter().any(|code| !code.starts_with("IAB"));
        let languages = wlang.words().chain(wlangb.words());
        Ok(Self {
            blocked_categories,
            has_foreign_categories,
            allowed_categories: List::of_categories(acat),
            advertisers: List::of_domains(badv),
            apps: List::in_lower_case(bapp),
            allowed_seats: List::of_seats(wseat),
            blocked_seats: List::of_seats(bseat),
            languages: List(languages.map(lower_case).collect()),
        })
    }

    pub fn blocks_any(&self, categories: &[String]) -> bool {
        let is_blocked = |code: &String| self.blocked_categories.covers_code(code);
        categories.iter().any(|code| self.has_foreign_categories || is_blocked(code))
    }

    pub fn allows_all(&self, categories: &[String]) -> bool {
        let allowed = &self.allowed_categories;
        allowed.is_empty()
            || !categories.is_empty() && categories.iter().all(|code| allowed.covers_code(code))
    }

    pub fn allows_seat(&self, seat: Option<&str>) -> bool {
        self.allowed_seats.allows(seat) && !seat.is_some_and(|it| self.blocked_seats.has(it))
    }

    /// `xx` is OpenRTB's code for a creative without words.
    pub fn allows_language(&self, language: &str) -> bool {
        self.languages.is_empty() || language == "xx" || self.languages.covers_code(language)
    }
}

fn lower_case(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains(char::is_uppercase) { text.to_ascii_lowercase().into() } else { text }
}

/// Publishers also paste whole URLs into their lists.
fn domain_in(entry: &str) -> &str {
    let rest = entry.split_once("://").map_or(entry, |(_, rest)| rest);
    let host = rest.split_once('/').map_or(rest, |(host, _)| host).trim_end_matches('.');
    match host.split_once('.') {
        Some((first, domain)) if first == "*" || first.eq_ignore_ascii_case("www") => domain,
        _ => host,
    }
}
