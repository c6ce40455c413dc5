//! Turns a message into an event.

use roost_config::{EventFields, Pick};
use roost_model::limits::MAX_MESSAGE_BYTES;
use roost_model::{Event, EventError, UserId, parse_user};
use roost_text::replace_lone_surrogates;
use serde_json::{Map, Value};

use crate::Message;

/// Why a message is set aside. It quotes none of its values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

impl From<String> for Unusable {
    fn from(cause: String) -> Self {
        Self(cause)
    }
}

impl From<&str> for Unusable {
    fn from(cause: &str) -> Self {
        Self(cause.into())
    }
}

impl From<EventError> for Unusable {
    fn from(error: EventError) -> Self {
        Self(match error {
            EventError::TimeUnit(unit) => {
                let unit = unit.split(';').next().unwrap_or(unit);
                format!(
                    "the time looks like {unit}: give the source a `time_unit` or another `time`"
                )
            }
            EventError::BadUser => format!("{error}: give the source another `user`"),
            other => other.to_string(),
        })
    }
}

/// How one source reads its messages.
pub struct Events(pub EventFields);

impl Events {
    /// The event has no id yet.
    pub fn read(&self, message: &Message, now_ms: u64) -> Result<Event, Unusable> {
        let text = message.value_text()?.ok_or("the message has no value")?;
        let (json, time_ms) = (text.trim_ascii(), message.time_ms(now_ms));
        let key = || if self.0.user == Pick::Usual { user_in_key(message) } else { Ok(None) };
        // What is no JSON object is refused there, with its cause.
        let is_plain = self.0 == EventFields::default() || json.len() > MAX_MESSAGE_BYTES;
        match (!is_plain).then(|| serde_json::from_str(&replace_lone_surrogates(json))) {
            Some(Ok(fields)) => {
                let json = Value::Object(self.rearranged(fields, message, time_ms)?).to_string();
                Event::from_foreign(&json, key, time_ms, now_ms)
            }
            _ => Event::from_foreign(json, key, time_ms, now_ms),
        }
    }

    /// The user of a message that is no event, so that their erasure reaches its note.
    pub fn user_of(&self, message: &Message) -> Option<UserId> {
        let in_field = |path| {
            let fields = serde_json::from_str(&message.value_text().ok()??).ok()?;
            parse_user(field_at(&fields, path)?).ok()?
        };
        match &self.0.user {
            Pick::Usual => in_field("user").or_else(|| user_in_key(message).ok()?),
            Pick::Message => user_in_key(message).ok()?,
            Pick::Field(path) => in_field(path),
        }
    }

    /// Puts the user and the time where tasks look for them.
    fn rearranged(
        &self,
        mut fields: Map<String, Value>,
        message: &Message,
        time_ms: u64,
    ) -> Result<Map<String, Value>, Unusable> {
        let user = match &self.0.user {
            Pick::Usual => None,
            Pick::Message => {
                Some(user_in_key(message)?.map_or(Value::Null, |it| it.as_str().into()))
            }
            Pick::Field(path) => Some(field_at(&fields, path).cloned().unwrap_or_default()),
        };
        let time = match &self.0.time {
            Pick::Usual => fields.get("ts").map(|time| self.in_milliseconds(time)),
            Pick::Message => Some(time_ms.into()),
            Pick::Field(path) => match field_at(&fields, path).filter(|time| !time.is_null()) {
                Some(time) => Some(self.in_milliseconds(time)),
                None => return Err(format!("the message has no time in the field `{path}`").into()),
            },
        };
        for (name, value) in [("user", user), ("ts", time)] {
            let Some(value) = value.filter(|value| fields.get(name) != Some(value)) else {
                continue;
            };
            if let Some(displaced) = fields.insert(name.into(), value) {
                fields.entry(format!("original_{name}")).or_insert(displaced);
            }
        }
        Ok(fields)
    }

    fn in_milliseconds(&self, time: &Value) -> Value {
        let converted = self.0.units_per_second.and_then(|per_second| {
            let count = match time {
                Value::String(digits) => digits.trim().parse().ok()?,
                other => other.as_number()?.clone(),
            };
            // A float has too few digits for nanoseconds.
            let exact = count.as_i128().map(|it| (it * 1000 / i128::from(per_second)) as f64);
            Some(exact.unwrap_or((count.as_f64()? * 1000.0 / per_second as f64).round()) as i64)
        });
        converted.map_or_else(|| time.clone(), Value::from)
    }
}

/// A name that holds a dot itself comes before nested fields.
fn field_at<'f>(fields: &'f Map<String, Value>, path: &str) -> Option<&'f Value> {
    fields.get(path).or_else(|| {
        let (name, rest) = path.split_once('.')?;
        field_at(fields.get(name)?.as_object()?, rest)
    })
}

/// The digest of a binary or structured key would name a user whom no request could find.
fn user_in_key(message: &Message) -> Result<Option<UserId>, Unusable> {
    let refusal = || Unusable::from("the key is no user's id: give the source `user=FIELD`");
    match message.key_text().map_err(|_| refusal())? {
        None => Ok(None),
        Some(key) if key.starts_with('"') => {
            let text: Value = serde_json::from_str(&key).map_err(|_| refusal())?;
            parse_user(&text).map_err(|_| refusal())
        }
        Some(key) if key.starts_with('{') || key.contains(char::is_control) => Err(refusal()),
        Some(key) => Ok(UserId::from_foreign(&key)),
    }
}
