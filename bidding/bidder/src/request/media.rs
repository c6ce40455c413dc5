//! What an impression's `banner`, `video`, `audio` and `native` objects ask of a creative.

use std::ops::RangeInclusive;

use roost_openrtb::{Field, fields};

use super::ImpressionFields;
use super::blocks::List;
use super::native::NativeRequest;
use super::terms::Floors;

/// A banner's sizes past this many are ignored.
const MAX_SIZES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    pub width: u32,
    pub height: u32,
}

/// Players scale video, so only a banner's size must match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Banner(Size),
    Video,
    Audio,
    Native,
}

/// What one kind of media asks of a creative. An empty list restricts nothing, except `apis`.
pub(crate) struct Media<'a> {
    pub formats: Vec<Format>,
    pub mimes: List<'a>,
    pub blocked_attributes: Vec<u32>,
    pub blocked_types: Vec<u32>,
    pub apis: Vec<u32>,
    pub protocols: Vec<u32>,
    pub linearity: Option<u32>,
    /// The allowed durations in seconds, or `None` if a limit cannot be read.
    durations: Option<RangeInclusive<u32>>,
    exact_durations: Vec<u32>,
    /// The floors in the impression's currency, or `None` if one cannot be read.
    pub floors: Option<Floors>,
    pub native: Option<NativeRequest>,
}

fields! {
    struct MediaFields {
        w, h, format, mimes, battr, btype, api, protocols, protocol, linearity, minduration,
        maxduration, poddur, rqddurs, mincpmpersec, durfloors, request,
    }
    struct SizeFields { w, h }
}

impl<'a> Media<'a> {
    pub(super) fn offered_in(impression: &ImpressionFields<'a>) -> Vec<Self> {
        let of_one = |field: Field<'a>, format| Some(Self::read(&field.object()?, vec![format]));
        let banner = impression.banner.object().map(|it| Self::read(&it, sizes_of(&it)));
        let native = impression.native.object().map(|fields: MediaFields| Self {
            native: NativeRequest::read(fields.request),
            ..Self::read(&fields, vec![Format::Native])
        });
        let played = [(impression.video, Format::Video), (impression.audio, Format::Audio)];
        let played = played.into_iter().filter_map(|(field, format)| of_one(field, format));
        banner.into_iter().chain(played).chain(native).collect()
    }

    fn read(fields: &MediaFields<'a>, formats: Vec<Format>) -> Self {
        Self {
            formats,
            mimes: List::in_lower_case(fields.mimes),
            blocked_attributes: fields.battr.codes(),
            blocked_types: fields.btype.codes(),
            apis: fields.api.codes(),
            // OpenRTB 2.5 still has the single one.
            protocols: [fields.protocols.codes(), fields.protocol.codes()].concat(),
            linearity: fields.linearity.whole_number().filter(|code| *code > 0),
            durations: durations_of(fields),
            exact_durations: fields.rqddurs.codes(),
            floors: Floors::read(Field::default(), fields.mincpmpersec, fields.durfloors),
            native: None,
        }
    }

    pub fn allows_duration(&self, seconds: u32) -> bool {
        self.durations.as_ref().is_some_and(|range| range.contains(&seconds))
            && (self.exact_durations.is_empty() || self.exact_durations.contains(&seconds))
    }
}

fn sizes_of(banner: &MediaFields<'_>) -> Vec<Format> {
    let listed = banner.format.items().take(MAX_SIZES).filter_map(Field::object::<SizeFields>);
    let mut formats = Vec::new();
    for (w, h) in [(banner.w, banner.h)].into_iter().chain(listed.map(|it| (it.w, it.h))) {
        let size = w.whole_number().zip(h.whole_number());
        let format = size.map(|(width, height)| Format::Banner(Size { width, height }));
        formats.extend(format.filter(|format| !formats.contains(format)));
    }
    formats
}

fn durations_of(fields: &MediaFields<'_>) -> Option<RangeInclusive<u32>> {
    // Exchanges send 0 for no limit.
    let limit = |field: Field<'_>, none: f64| match field.is_off() {
        true => Some(none),
        false => field.text()?.trim().parse().ok().filter(|seconds: &f64| *seconds > 0.0),
    };
    let most = limit(fields.maxduration, f64::MAX)?.min(limit(fields.poddur, f64::MAX)?);
    Some(limit(fields.minduration, 0.0)?.ceil() as u32..=most as u32)
}
