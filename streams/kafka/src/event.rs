//! Turns a message into an event.

use roost_config::{EventFields, Pick};
use roost_model::limits::MAX_MESSAGE_BYTES;
use roost_model::{Event, EventError, UserId, parse_user};
use roost_text::replace_lone_surrogates;
use serde_json::Value;
use serde_json::value::to_raw_value;

use crate::fields::{Fields, value_at};
use crate::{Message, Origin};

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
        let key = message.key.as_deref().and_then(|key| UserId::parse(str::from_utf8(key).ok()?));
        let is_plain = self.0 == EventFields::default() && key.is_some() == message.key.is_some();
        // What is too large or no JSON object is refused below, with its cause.
        let rearranges = !is_plain && json.len() <= MAX_MESSAGE_BYTES;
        match rearranges.then(|| serde_json::from_str(&replace_lone_surrogates(json))) {
            Some(Ok(fields)) => {
                let json = self.rearranged(fields, message, time_ms)?;
                Ok(Event::from_foreign(&json, None, time_ms, now_ms)?)
            }
            _ => Ok(Event::from_foreign(json, key, time_ms, now_ms)?),
        }
    }

    pub fn origin_of(&self, message: &Message, now_ms: u64) -> Origin {
        let fields =
            message.value_text().ok().flatten().and_then(|it| serde_json::from_str(&it).ok());
        let user = self.user_in(&fields.unwrap_or_default(), message).ok();
        Origin { user: user.and_then(|it| parse_user(&it).ok()?), time_ms: message.time_ms(now_ms) }
    }

    fn user_in(&self, fields: &Fields, message: &Message) -> Result<Value, Unusable> {
        match &self.0.user {
            Pick::Usual => match value_at(fields, "user") {
                None | Some(Value::Null) => user_in_key(message),
                Some(user) => Ok(user),
            },
            Pick::Message => user_in_key(message),
            Pick::Field(path) => Ok(value_at(fields, path).unwrap_or_default()),
        }
    }

    /// Puts the user and the time where tasks look for them.
    fn rearranged(
        &self,
        mut fields: Fields,
        message: &Message,
        time_ms: u64,
    ) -> Result<String, Unusable> {
        let time_at = |path| value_at(&fields, path).filter(|time| !time.is_null());
        let time = match &self.0.time {
            Pick::Usual => time_at("ts").map_or(time_ms.into(), |time| self.in_milliseconds(&time)),
            Pick::Message => self.in_milliseconds(&time_ms.into()),
            Pick::Field(path) => self.in_milliseconds(
                &time_at(path)
                    .ok_or_else(|| format!("the message has no time in the field `{path}`"))?,
            ),
        };
        for (name, value) in [("user", self.user_in(&fields, message)?), ("ts", time)] {
            let held = value_at(&fields, name).unwrap_or_default();
            if held == value {
                continue;
            }
            let displaced =
                fields.insert(name.into(), to_raw_value(&value).map_err(|it| it.to_string())?);
            if let Some(displaced) = displaced.filter(|_| !held.is_null()) {
                fields.entry(format!("original_{name}")).or_insert(displaced);
            }
        }
        Ok(serde_json::to_string(&fields).map_err(|error| error.to_string())?)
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

/// The digest of a binary or structured key would name a user whom no request could find.
fn user_in_key(message: &Message) -> Result<Value, Unusable> {
    let refusal = || Unusable::from("the key is no user's id: give the source `user=FIELD`");
    match message.key_text().map_err(|_| refusal())?.filter(|key| !key.trim().is_empty()) {
        None => Ok(Value::Null),
        Some(key) if key.starts_with('"') => serde_json::from_str(&key).map_err(|_| refusal()),
        Some(key) if key.starts_with('{') || key.contains(char::is_control) => Err(refusal()),
        Some(key) => Ok(key.into()),
    }
}
