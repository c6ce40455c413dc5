//! Reads many users' features, in one call to each owner.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use roost_failure::{Failure, Kind, Outcome};
use roost_http::{Upload, response};
use roost_model::limits::MAX_KEY_BYTES;
use roost_model::wire::{Call, Features};
use roost_model::{Slot, Stored, UserId, parse_user};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::text::{check_label, text_of};
use crate::{Answer, Console};

const MAX_USERS: usize = 1000;
const MAX_NAMES: usize = 256;
const MAX_BODY_BYTES: usize = 1 << 20;
const FORM: &str = r#"{"users":[USER,...],"features":[NAME,...]}"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Request<'r> {
    #[serde(borrow)]
    users: Vec<&'r RawValue>,
    features: Option<Vec<String>>,
}

/// Each user's features by name.
type Found = HashMap<UserId, BTreeMap<String, Vec<u8>>>;

impl Console {
    pub(crate) async fn read_features(&self, body: Upload) -> Answer {
        let text = text_of("the body", &body.read(MAX_BODY_BYTES).await?)?;
        let text = roost_text::replace_lone_surrogates(&text);
        let Request { users, features: mut names } =
            serde_json::from_str(&text).map_err(|error| {
                Failure::bad_request(format_args!("the body must be {FORM}: {error}"))
            })?;
        check_count("users", users.len(), MAX_USERS)?;
        if let Some(names) = &mut names {
            check_count("features", names.len(), MAX_NAMES)?;
            names.iter().try_for_each(|it| check_label("a feature's name", it, MAX_KEY_BYTES))?;
            let mut seen = HashSet::new();
            names.retain(|name| seen.insert(name.clone()));
        }
        let users = users.into_iter().zip(1..).map(|(json, number)| {
            self.user_in(json).ok_or_else(|| {
                let rule = "must be an integer, or a string that is not blank";
                Failure::bad_request(format_args!("user {number} of `users` {rule}"))
            })
        });
        let (mut users, mut seen) = (users.collect::<Result<Vec<_>, _>>()?, HashSet::new());
        users.retain(|(asked, _)| seen.insert(asked.clone()));
        // A read changes nothing, whatever became of a call.
        let found = self.gather(&users, names.as_deref()).await;
        let found = found.map_err(|failure| Failure { outcome: Outcome::Refused, ..failure })?;
        Ok(response("application/json", reply(&users, names.as_deref(), &found)?))
    }

    /// Returns the user as they were asked for, and their id.
    fn user_in(&self, json: &RawValue) -> Option<(String, UserId)> {
        match serde_json::from_str(json.get()).ok()? {
            Value::String(text) => self.user_named(text.as_bytes()).ok().map(|id| (text, id)),
            other => Some((json.get().into(), parse_user(&other).ok()??)),
        }
    }

    async fn gather(
        &self,
        users: &[(String, UserId)],
        names: Option<&[String]>,
    ) -> Result<Found, Failure> {
        let ids: HashSet<&UserId> = users.iter().map(|(_, id)| id).collect();
        let placed = ids.into_iter().map(|id| (self.cluster.layout().slot_of(id), id.clone()));
        let call = |users: &[(Slot, UserId)]| Call::ReadFeatures {
            users: users.iter().map(|(_, id)| id.clone()).collect(),
            names: names.map(<[_]>::to_vec),
        };
        let mut found = Found::new();
        let take = |sent, reply: Result<bytes::Bytes, Failure>| {
            let reply = match reply {
                // The owner broke off, so the next one is asked.
                Err(failure) if failure.kind == Kind::BadGateway => return Ok(sent),
                reply => reply?,
            };
            let Features(users) = Features::decode(&reply)
                .map_err(|error| Failure::refused(Kind::BadGateway, error.to_string()))?;
            for (user, values) in users {
                found.insert(
                    user,
                    values.into_iter().map(|(name, it)| (name, it.into_vec())).collect(),
                );
            }
            Ok(Vec::new())
        };
        self.cluster.scatter(placed.collect(), self.timeouts(), call, take).await?;
        Ok(found)
    }
}

fn check_count(field: &str, count: usize, most: usize) -> Result<(), Failure> {
    match count <= most {
        true => Ok(()),
        false => Err(Failure::bad_request(format_args!(
            "`{field}` may list up to {most}, not {count}; send several requests"
        ))),
    }
}

/// Values are copied as they are stored, so that no number is rounded.
fn reply(
    users: &[(String, UserId)],
    names: Option<&[String]>,
    found: &Found,
) -> Result<String, Failure> {
    let (mut out, none) = (String::from(r#"{"users":{"#), BTreeMap::new());
    let begin_member = |out: &mut String, index: usize, name: &str| {
        *out += &format!("{}{}:", if index == 0 { "" } else { "," }, json!(name));
    };
    for (index, (asked, id)) in users.iter().enumerate() {
        let values = found.get(id).unwrap_or(&none);
        let names = names.map_or_else(|| Vec::from_iter(values.keys()), Vec::from_iter);
        begin_member(&mut out, index, asked);
        out.push('{');
        for (index, name) in names.into_iter().enumerate() {
            begin_member(&mut out, index, name);
            out += values.get(name).and_then(|it| feature_json(it)).as_deref().unwrap_or("null");
            if out.len() > Features::MAX_BYTES {
                return Err(Failure::refused(Kind::TooLarge, Features::TOO_LARGE));
            }
        }
        out.push('}');
    }
    Ok(out + "}}\n")
}

/// A value that is not JSON, as an import or an app may store, is text. `None` if it is not UTF-8.
pub(crate) fn feature_json(value: &[u8]) -> Option<Cow<'_, str>> {
    let text = str::from_utf8(value).ok()?;
    Some(match serde_json::from_str::<&RawValue>(text) {
        Ok(json) => json.get().into(),
        Err(_) => json!(text).to_string().into(),
    })
}
