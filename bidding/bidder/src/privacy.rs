//! What formulas may see of a request, by its privacy signals.

use roost_jsflow::Value;

/// What a formula sees of a device whose user has opted out. None of it tells one person from many.
const CONTEXT_OF_DEVICE: &[&str] = &[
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
const CONTEXT_OF_PLACE: &[&str] = &["country", "region", "metro", "city", "utcoffset"];
/// What a `geo` says without its coordinates. An exchange's `ext` may repeat those in any form.
const ROUGH_PLACE: &[&str] = &[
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
    /// This is asked only once a formula reads an object that has a `geo`.
    Profile { permits_precise_location: &'a dyn Fn() -> bool },
}

impl Visibility<'_> {
    /// A field of the request or of an impression, as formulas see it. `None` if they do not.
    pub fn restrict(self, name: &str, value: Value) -> Option<Value> {
        let has_place = || name == "geo" || has_place(&value);
        Some(match self {
            Self::ContextOnly if name == "user" => return None,
            Self::ContextOnly if name == "device" => {
                let place = only(value.field("geo"), CONTEXT_OF_PLACE);
                only(&value, CONTEXT_OF_DEVICE).with("geo", place)
            }
            Self::ContextOnly if has_place() => with_places(name, &value, CONTEXT_OF_PLACE),
            Self::Profile { permits_precise_location }
                if has_place() && !permits_precise_location() =>
            {
                with_places(name, &value, ROUGH_PLACE)
            }
            _ => value,
        })
    }
}

fn only(object: &Value, names: &[&str]) -> Value {
    Value::object(object.fields().iter().filter(|(name, _)| names.contains(&&**name)).cloned())
}

/// OpenRTB has a `geo` in `device` and in `user`, and exchanges put more in an `ext`.
fn has_place(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_place),
        _ => value.fields().iter().any(|(name, value)| name == "geo" || has_place(value)),
    }
}

/// The field's value, with only `kept` left of each `geo` in it.
fn with_places(name: &str, value: &Value, kept: &[&str]) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| with_places(name, item, kept)).collect(),
        Value::Object(_) if name == "geo" => only(value, kept),
        Value::Object(fields) => Value::object(
            fields.iter().map(|(name, value)| (name.clone(), with_places(name, value, kept))),
        ),
        _ if name == "geo" => Value::Null,
        _ => value.clone(),
    }
}
