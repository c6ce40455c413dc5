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
    /// A banner that scales. Its ratio is in lowest terms.
    Flexible(Size),
    Video,
    Audio,
    Native,
}

impl Format {
    pub fn flexible(Size { width, height }: Size) -> Self {
        let (mut divisor, mut rest) = (width, height);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self::Flexible(Size { width: width / divisor.max(1), height: height / divisor.max(1) })
    }
}

/// A `format` entry that gives a ratio.
struct FlexibleSize {
    /// As the request spells it.
    ratio: Size,
    least_width: u32,
}

/// What one kind of media asks of a creative. An empty list restricts nothing, except `apis`.
pub(crate) struct Media<'a> {
    pub formats: Vec<Format>,
    flexible_sizes: Vec<FlexibleSize>,
    pub mimes: List<'a>,
    pub blocked_attributes: Vec<u32>,
    pub blocked_types: Vec<u32>,
    pub apis: Vec<u32>,
    pub protocols: Vec<u32>,
    pub linearity: Option<u32>,
    /// The allowed durations in seconds, or `None` if a limit cannot be read.
    durations: Option<RangeInclusive<u32>>,
    exact_durations: Vec<u32>,
    /// In kilobits a second, or `None` if a limit cannot be read.
    pub bitrates: Option<RangeInclusive<u32>>,
    /// The floors in the impression's currency, or `None` if one cannot be read.
    pub floors: Option<Floors>,
    pub native: Option<NativeRequest>,
}

fields! {
    struct MediaFields {
        w, h, format, mimes, battr, btype, api, protocols, protocol, linearity, minduration,
        maxduration, poddur, rqddurs, mincpmpersec, durfloors, minbitrate, maxbitrate, request,
        request_native,
    }
    struct SizeFields { w, h, wratio, hratio, wmin }
}

impl<'a> Media<'a> {
    pub(super) fn offered_in(impression: &ImpressionFields<'a>) -> Vec<Self> {
        let of_one = |field: Field<'a>, format| Some(Self::read(&field.object()?, vec![format]));
        let banner = impression.banner.object().map(|fields| {
            let (formats, flexible_sizes) = sizes_of(&fields);
            Self { flexible_sizes, ..Self::read(&fields, formats) }
        });
        let native = impression.native.object().map(|fields: MediaFields| Self {
            native: [fields.request, fields.request_native]
                .into_iter()
                .find(|it| !it.is_blank())
                .and_then(NativeRequest::read),
            ..Self::read(&fields, vec![Format::Native])
        });
        let played = [(impression.video, Format::Video), (impression.audio, Format::Audio)];
        let played = played.into_iter().filter_map(|(field, format)| of_one(field, format));
        banner.into_iter().chain(played).chain(native).collect()
    }

    fn read(fields: &MediaFields<'a>, formats: Vec<Format>) -> Self {
        Self {
            formats,
            flexible_sizes: Vec::new(),
            mimes: List::in_lower_case(fields.mimes),
            blocked_attributes: fields.battr.codes(),
            blocked_types: fields.btype.codes(),
            apis: fields.api.codes(),
            // OpenRTB 2.5 still has the single one.
            protocols: [fields.protocols.codes(), fields.protocol.codes()].concat(),
            linearity: fields.linearity.whole_number().filter(|code| *code > 0),
            durations: range_of(fields.minduration, &[fields.maxduration, fields.poddur]),
            bitrates: range_of(fields.minbitrate, &[fields.maxbitrate]),
            exact_durations: fields.rqddurs.codes(),
            floors: Floors::read(Field::default(), fields.mincpmpersec, fields.durfloors),
            native: None,
        }
    }

    pub fn takes(&self, format: Format) -> bool {
        self.formats.contains(&format) || self.ratio_for(format).is_some()
    }

    /// The request's ratio that a banner fills, unless it has a size that the request lists.
    pub fn ratio_for(&self, format: Format) -> Option<Size> {
        let fits = |it: &&FlexibleSize| match format {
            Format::Banner(size) => {
                Format::flexible(size) == Format::flexible(it.ratio)
                    && size.width >= it.least_width
                    && !self.formats.contains(&format)
            }
            _ => format == Format::flexible(it.ratio),
        };
        Some(self.flexible_sizes.iter().find(fits)?.ratio)
    }

    pub fn allows_duration(&self, seconds: u32) -> bool {
        self.durations.as_ref().is_some_and(|range| range.contains(&seconds))
            && (self.exact_durations.is_empty() || self.exact_durations.contains(&seconds))
    }
}

fn sizes_of(banner: &MediaFields<'_>) -> (Vec<Format>, Vec<FlexibleSize>) {
    let listed = banner.format.items().take(MAX_SIZES).filter_map(Field::object::<SizeFields>);
    let own = SizeFields { w: banner.w, h: banner.h, ..SizeFields::default() };
    let size = |w: Field<'_>, h: Field<'_>| {
        let side = |field: Field<'_>| field.whole_number().filter(|it| *it > 0);
        Some(Size { width: side(w)?, height: side(h)? })
    };
    let (mut formats, mut flexible) = (Vec::new(), Vec::new());
    for entry in [own].into_iter().chain(listed) {
        let least_width = if entry.wmin.is_off() { Some(0) } else { entry.wmin.whole_number() };
        let ratio = size(entry.wratio, entry.hratio).zip(least_width);
        flexible.extend(ratio.map(|(ratio, least_width)| FlexibleSize { ratio, least_width }));
        let offered =
            [size(entry.w, entry.h).map(Format::Banner), ratio.map(|it| Format::flexible(it.0))];
        for format in offered.into_iter().flatten() {
            formats.extend(Some(format).filter(|format| !formats.contains(format)));
        }
    }
    (formats, flexible)
}

/// `None` if a limit cannot be read.
fn range_of(least: Field<'_>, mosts: &[Field<'_>]) -> Option<RangeInclusive<u32>> {
    // Exchanges send 0 for no limit.
    let limit = |field: Field<'_>, none: f64| match field.is_off() {
        true => Some(none),
        false => field.text()?.trim().parse().ok().filter(|limit: &f64| *limit > 0.0),
    };
    let most = mosts.iter().try_fold(f64::MAX, |most, it| Some(most.min(limit(*it, f64::MAX)?)))?;
    Some(limit(least, 0.0)?.ceil() as u32..=most as u32)
}
