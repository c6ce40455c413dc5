//! What formulas may see of a request, by its privacy signals.

use roost_jsflow::Value;

/// What a formula sees of a device whose user has opted out. None of it tells one person from many.
const CONTEXTUAL_DEVICE_FIELDS: &[&str] = &[
    "ua",
    "sua",
    "geo",
    "devicetype",
    "make",
    "model",
    "os",
    "osv",
    "hwv",
    "w",
    "h",
    "ppi",
    "pxratio",
    "js",
    "language",
    "langb",
    "carrier",
    "mccmnc",
    "connectiontype",
    "dnt",
    "lmt",
];
const CONTEXTUAL_GEO_FIELDS: &[&str] = &["country", "region", "metro", "city", "utcoffset"];
/// What a `geo` says without its coordinates. An exchange's `ext` may repeat those in any form.
const COARSE_GEO_FIELDS: &[&str] = &[
    "country",
    "region",
    "regionfips104",
    "metro",
    "city",
    "zip",
    "utcoffset",
    "type",
    "ipservice",
    "lastfix",
];

#[derive(Clone, Copy)]
pub(crate) enum Visibility<'a> {
    /// The user has opted out.
    ContextOnly,
    /// The profile may be used. The callback runs only once a formula reads an object with a `geo`.
    Profile { permits_precise_location: &'a dyn Fn() -> bool },
}

impl Visibility<'_> {
    /// Whether it may hide any part of a request.
    pub fn restricts(self) -> bool {
        match self {
            Self::ContextOnly => true,
            Self::Profile { permits_precise_location } => !permits_precise_location(),
        }
    }

    /// A field of the request or of an impression, as formulas see it. `None` if they do not.
    pub fn restrict(self, name: &str, value: Value) -> Option<Value> {
        let has_geo = || name == "geo" || has_geo(&value);
        Some(match self {
            Self::ContextOnly if name == "user" => return None,
            Self::ContextOnly if name == "device" => {
                let geo = only(value.field("geo"), CONTEXTUAL_GEO_FIELDS);
                only(&value, CONTEXTUAL_DEVICE_FIELDS).with("geo", geo)
            }
            Self::ContextOnly if has_geo() => restrict_geos(name, &value, CONTEXTUAL_GEO_FIELDS),
            Self::Profile { permits_precise_location }
                if has_geo() && !permits_precise_location() =>
            {
                restrict_geos(name, &value, COARSE_GEO_FIELDS)
            }
            _ => value,
        })
    }
}

fn only(object: &Value, names: &[&str]) -> Value {
    Value::object(object.fields().iter().filter(|(name, _)| names.contains(&&**name)).cloned())
}

/// OpenRTB has a `geo` in `device` and in `user`, and exchanges put more in an `ext`.
fn has_geo(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_geo),
        _ => value.fields().iter().any(|(name, value)| name == "geo" || has_geo(value)),
    }
}

/// The field's value, with only `kept` left of each `geo` in it.
fn restrict_geos(name: &str, value: &Value, kept: &[&str]) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| restrict_geos(name, item, kept)).collect(),
        Value::Object(_) if name == "geo" => only(value, kept),
        Value::Object(fields) => Value::object(
            fields.iter().map(|(name, value)| (name.clone(), restrict_geos(name, value, kept))),
        ),
        _ if name == "geo" => Value::Null,
        _ => value.clone(),
    }
}
