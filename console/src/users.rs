//! Shows or erases one user's keys and features, through their owner.

use base64::prelude::{BASE64_STANDARD, Engine};
use roost_client::{Target, headers};
use roost_failure::{Failure, Kind};
use roost_model::wire::{Call, Keys};
use roost_model::{Stored, UserId, feature_name};
use roost_streams_model::StreamsCall;
use serde_json::{Map, Value, json};

use crate::features::feature_json;
use crate::{Answer, Console, ok_json};

impl Console {
    pub(crate) async fn user(&self, name: &[u8]) -> Answer {
        let user = self.user_named(name)?;
        let target = Target::Slot(self.cluster.layout().slot_of(&user));
        let call = Call::ReadUser { user: user.clone() };
        let reply = self.cluster.call(target, &call, self.timeouts()).await?;
        let held = Keys::decode(reply.body())
            .map_err(|error| Failure::refused(Kind::BadGateway, error.to_string()))?;
        let (mut keys, mut features) = (Map::new(), Map::new());
        for pair in &held.keys {
            let feature =
                |name| Some((name, serde_json::from_str(&feature_json(&pair.value)?).ok()?));
            match feature_name(&pair.key).and_then(feature) {
                Some((name, value)) => features.insert(name.into(), value),
                None => keys.insert(key_text(&pair.key), value_json(&pair.value)),
            };
        }
        let node = reply.headers().get(headers::NODE).and_then(|name| name.to_str().ok());
        let mut view = json!({ "user": user, "node": node, "keys": keys, "features": features });
        if held.truncated {
            view["truncated"] = true.into();
        }
        ok_json(view)
    }

    /// Devices show their advertising id in upper case, and bids know it in lower.
    pub(crate) async fn erase_user(&self, name: &[u8]) -> Answer {
        let mut users = vec![self.user_named(name)?];
        if name.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-') {
            users.push(self.user_named(&name.to_ascii_lowercase())?);
            users.dedup();
        }
        for (done, user) in users.iter().enumerate() {
            let target = Target::Slot(self.cluster.layout().slot_of(user));
            let call = StreamsCall::Erase { user: user.clone() };
            let erased = self.cluster.call(target, &call, self.timeouts()).await;
            erased.map_err(|failure| if done > 0 { failure.after_an_effect() } else { failure })?;
        }
        ok_json(json!({ "erased": users }))
    }

    /// An exchange that passes on a request to see or erase a user knows only their alias.
    pub(crate) fn user_named(&self, name: &[u8]) -> Result<UserId, Failure> {
        let by_alias =
            str::from_utf8(name).ok().and_then(|it| self.cluster.secret().user_behind(it));
        let user = by_alias.or_else(|| UserId::from_foreign_bytes(name));
        user.ok_or(Failure::bad_request("the user is blank"))
    }
}

fn key_text(key: &[u8]) -> String {
    std::str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), Into::into)
}

fn value_json(value: &[u8]) -> Value {
    std::str::from_utf8(value)
        .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(value) }), Into::into)
}
