//! The fields of a creative, and their rules.

use super::reader::{Fields, Ids, TableSchema};
use super::values::{self, mime, name, one_of, positive, web_url};
use crate::request::{Format, Size};

/// The macro in a creative's markup that becomes the signed click URL.
pub(crate) const CLICK_MACRO: &str = "${ROOST_CLICK_URL}";
/// The macro in a creative's markup that becomes the signed billing URL.
pub(crate) const BILL_MACRO: &str = "${ROOST_BILL_URL}";

const CREATIVE: TableSchema = TableSchema {
    name: "a creative",
    fields: &[
        "id",
        "kind",
        "w",
        "h",
        "wratio",
        "hratio",
        "markup",
        "landing",
        "mimes",
        "attributes",
        "apis",
        "language",
        "secure",
        "banner_type",
        "duration",
        "bitrates",
        "protocol",
        "linearity",
        "title",
        "images",
        "data",
    ],
};
const IMAGE: TableSchema =
    TableSchema { name: "an image", fields: &["type", "url", "w", "h", "mime"] };
const KINDS: &[(&str, Kind)] = &[
    ("banner", Kind::Banner),
    ("video", Kind::Video),
    ("audio", Kind::Audio),
    ("native", Kind::Native),
];
/// The fields that only some kinds have.
const OWN_FIELDS: &[(&[&str], &[Kind])] = &[
    (&["w", "h"], &[Kind::Banner, Kind::Video]),
    (&["markup", "mimes"], &[Kind::Banner, Kind::Video, Kind::Audio]),
    (&["banner_type", "wratio", "hratio"], &[Kind::Banner]),
    (&["duration", "bitrates", "protocol"], &[Kind::Video, Kind::Audio]),
    (&["linearity"], &[Kind::Video]),
    (&["title", "images", "data"], &[Kind::Native]),
];
/// OpenRTB Native's types of data asset.
const DATA_TYPES: &[(&str, u32)] = &[
    ("sponsored", 1),
    ("desc", 2),
    ("rating", 3),
    ("likes", 4),
    ("downloads", 5),
    ("price", 6),
    ("saleprice", 7),
    ("phone", 8),
    ("address", 9),
    ("desc2", 10),
    ("displayurl", 11),
    ("ctatext", 12),
];
const SIZE: [&str; 2] = ["w", "h"];
const RATIO: [&str; 2] = ["wratio", "hratio"];
const MAIN_IMAGE: u32 = 3;
const LINEAR: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Banner,
    Video,
    Audio,
    Native,
}

#[derive(Clone, Debug)]
pub(crate) struct Creative {
    pub id: String,
    pub format: Format,
    pub size: Option<Size>,
    /// The ad's markup, which is empty for a native ad.
    pub markup: String,
    pub landing: Option<String>,
    pub has_click_url: bool,
    pub has_bill_url: bool,
    pub mimes: Vec<String>,
    pub attributes: Vec<u32>,
    pub apis: Vec<u32>,
    pub language: Option<String>,
    /// Its own URLs use HTTPS.
    pub is_secure: bool,
    pub banner_type: Option<u32>,
    pub duration: Option<u32>,
    /// Of its media files, in kilobits a second.
    pub bitrates: Vec<u32>,
    pub protocol: Option<u32>,
    pub linearity: u32,
    pub assets: Assets,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Assets {
    pub title: Option<String>,
    pub images: Vec<Image>,
    /// Each data asset's type and text.
    pub data: Vec<(u32, String)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub kind: u32,
    pub url: String,
    pub size: Size,
    pub mime: Option<String>,
}

pub(super) fn read_creatives(campaign: &Fields<'_>) -> Vec<Creative> {
    campaign.require("creative");
    let tables = campaign.tables("creative", &CREATIVE, "[[campaign.creative]]");
    if tables.is_empty() && campaign.has("creative") {
        campaign.fault("creative", "must hold at least one creative");
    }
    let mut ids = Ids::default();
    tables.iter().filter_map(|fields| creative(fields, &mut ids)).collect()
}

fn creative(fields: &Fields<'_>, ids: &mut Ids) -> Option<Creative> {
    let id = fields.required("id", name).inspect(|id| ids.insert(fields, id));
    let kind = match fields.has("kind") {
        true => fields.optional("kind", |text| one_of(text, KINDS))?,
        false => Kind::Banner,
    };
    check_fields(fields, kind);
    let (size, ratio) = (size(fields, SIZE), size(fields, RATIO));
    let markup = fields.optional("markup", |text| Ok(text.to_owned())).unwrap_or_default();
    let has_click_url = kind == Kind::Native || markup.contains(CLICK_MACRO);
    match (has_click_url, fields.has("landing")) {
        (true, false) if kind != Kind::Native => {
            fields.fault("markup", &format!("uses {CLICK_MACRO}, which needs `landing`"))
        }
        (false, true) => fields.warn(
            "landing",
            &format!("has no effect, because the markup does not use {CLICK_MACRO}"),
        ),
        _ => {}
    }
    let assets = assets(fields);
    let uses_http = has_http_url(&markup) || assets.images.iter().any(|it| has_http_url(&it.url));
    Some(Creative {
        landing: fields.optional("landing", web_url),
        mimes: fields.list("mimes", mime),
        attributes: fields.list("attributes", positive),
        apis: fields.list("apis", positive),
        language: fields.optional("language", name).map(|code| code.to_ascii_lowercase()),
        is_secure: fields.flag("secure").unwrap_or(!uses_http),
        banner_type: fields.optional("banner_type", positive),
        duration: fields.optional("duration", positive),
        bitrates: fields.list("bitrates", positive),
        protocol: fields.optional("protocol", positive),
        linearity: fields.optional("linearity", positive).unwrap_or(LINEAR),
        format: match kind {
            Kind::Banner => size.map(Format::Banner).or(ratio.map(Format::flexible))?,
            Kind::Video => Format::Video,
            Kind::Audio => Format::Audio,
            Kind::Native => Format::Native,
        },
        id: id?,
        has_bill_url: kind == Kind::Native || markup.contains(BILL_MACRO),
        size,
        markup,
        has_click_url,
        assets,
    })
}

fn check_fields(fields: &Fields<'_>, kind: Kind) {
    let is_flexible = RATIO.iter().any(|side| fields.has(side));
    for side in SIZE.iter().filter(|side| is_flexible && fields.has(side)) {
        fields.fault(side, "cannot go with `wratio` and `hratio`: a banner has a size or a ratio");
    }
    let needed: &[&str] = match kind {
        Kind::Banner if is_flexible => &["wratio", "hratio", "markup"],
        Kind::Banner => &["w", "h", "markup"],
        Kind::Video | Kind::Audio => &["markup", "mimes", "duration"],
        Kind::Native => &["title", "landing"],
    };
    needed.iter().for_each(|field| fields.require(field));
    for (own, kinds) in OWN_FIELDS.iter().filter(|(_, kinds)| !kinds.contains(&kind)) {
        let names = KINDS.iter().filter(|(_, it)| kinds.contains(it)).map(|(name, _)| *name);
        for field in own.iter().filter(|field| fields.has(field)) {
            let names = Vec::from_iter(names.clone()).join(" or ");
            fields.fault(field, &format!("is only for a creative whose `kind` is {names}"));
        }
    }
}

fn size(fields: &Fields<'_>, sides: [&str; 2]) -> Option<Size> {
    let [width, height] = sides.map(|side| fields.optional(side, positive));
    Some(Size { width: width?, height: height? })
}

fn assets(fields: &Fields<'_>) -> Assets {
    let example = r#"[{ url = "https://shop.example/a.png", w = 1200, h = 627 }]"#;
    let image = |image: &Fields<'_>| {
        SIZE.iter().for_each(|side| image.require(side));
        let (url, size) = (image.required("url", web_url), size(image, SIZE));
        let kind = image.optional("type", positive).unwrap_or(MAIN_IMAGE);
        Some(Image { kind, mime: image.optional("mime", values::mime), url: url?, size: size? })
    };
    Assets {
        title: fields.optional("title", |text| Ok(text.to_owned())),
        images: fields.tables("images", &IMAGE, example).iter().filter_map(image).collect(),
        data: fields.entries("data", |kind, text| Ok((one_of(kind, DATA_TYPES)?, text.to_owned()))),
    }
}

/// The name of an XML namespace looks like a URL, and is never fetched.
fn has_http_url(markup: &str) -> bool {
    let markup = markup.to_ascii_lowercase();
    markup.match_indices("http://").any(|(at, _)| {
        let attribute = markup[..at].trim_end_matches(['"', '\'', '=', ' ']);
        !attribute.rsplit(char::is_whitespace).next().is_some_and(|it| it.starts_with("xmlns"))
    })
}
