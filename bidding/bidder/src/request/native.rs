//! The assets that a request in the form of OpenRTB Native asks for.

use std::borrow::Cow;

use roost_openrtb::{Field, fields};

/// A request with more assets than this gets no native bid.
const MAX_ASSETS: usize = 64;
/// The `event` and the `method` of an event tracker that is an image, loaded at the impression.
pub(crate) const IMPRESSION_EVENT: u32 = 1;
pub(crate) const IMAGE_METHOD: u32 = 1;

pub(crate) struct NativeRequest {
    /// Native 1.0 puts request and response in an object named `native`.
    pub is_wrapped: bool,
    pub assets: Vec<RequestedAsset>,
    /// The request offers an image event tracker, which in Native 1.2 replaces `imptrackers`.
    pub has_event_tracker: bool,
}

pub(crate) struct RequestedAsset {
    pub id: u32,
    pub is_required: bool,
    pub asset: Asset,
}

/// Lengths are in characters, and `None` restricts nothing.
pub(crate) enum Asset {
    Title { most: Option<u32> },
    Image { kind: Option<u32>, width: Dimension, height: Dimension, mimes: Vec<String> },
    Data { kind: Option<u32>, most: Option<u32> },
    Other,
}

pub(crate) struct Dimension {
    exact: Option<u32>,
    least: Option<u32>,
}

fields! {
    struct RootFields { native, assets, eventtrackers }
    struct TrackerFields { event, methods }
    struct AssetFields { id, required, title, img, data }
    struct PartFields { #[serde(rename = "type")] kind, len, w, h, wmin, hmin, mimes }
}

impl NativeRequest {
    /// The field is JSON in a string, though some exchanges send the object itself.
    pub(super) fn read(field: Field<'_>) -> Option<Self> {
        let json = field.text().unwrap_or(Cow::Borrowed(field.json()));
        let outer: RootFields = serde_json::from_str::<Field>(&json).ok()?.object()?;
        let inner = outer.native.object::<RootFields>();
        let is_wrapped = inner.is_some();
        let root = inner.unwrap_or(outer);
        let mut trackers = root.eventtrackers.items().filter_map(Field::object::<TrackerFields>);
        let has_event_tracker = trackers.any(|it| {
            it.event.whole_number() == Some(IMPRESSION_EVENT)
                && it.methods.codes().contains(&IMAGE_METHOD)
        });
        let assets = root.assets.items().take(MAX_ASSETS + 1);
        let assets = (0..).zip(assets).map(|(index, asset)| RequestedAsset::read(index, asset));
        let assets = assets.collect::<Option<Vec<_>>>().filter(|all| all.len() <= MAX_ASSETS)?;
        Some(Self { is_wrapped, assets, has_event_tracker })
    }
}

impl RequestedAsset {
    /// Reads an asset. One without an id takes its index as the id.
    fn read(index: u32, field: Field<'_>) -> Option<Self> {
        let fields: AssetFields = field.object()?;
        let limit = |field: Field<'_>| field.whole_number().filter(|number| *number > 0);
        let side = |exact, least| Dimension { exact: limit(exact), least: limit(least) };
        let asset = match [fields.title, fields.img, fields.data].map(Field::object::<PartFields>) {
            [Some(title), ..] => Asset::Title { most: limit(title.len) },
            [_, Some(image), _] => Asset::Image {
                kind: limit(image.kind),
                width: side(image.w, image.wmin),
                height: side(image.h, image.hmin),
                mimes: image.mimes.words().map(|mime| mime.to_ascii_lowercase()).collect(),
            },
            [.., Some(data)] => Asset::Data { kind: limit(data.kind), most: limit(data.len) },
            _ => Asset::Other,
        };
        let id = if fields.id.is_absent() { index } else { fields.id.whole_number()? };
        Some(Self { id, is_required: !fields.required.is_off(), asset })
    }
}

impl Dimension {
    /// Beside a minimum, the exact size is only a wish.
    pub fn allows(&self, pixels: u32) -> bool {
        match self.least {
            Some(least) => pixels >= least,
            None => self.exact.is_none_or(|exact| pixels == exact),
        }
    }
}
