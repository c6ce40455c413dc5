//! The built-in counter: the smallest app, for trying Roost and for checking its promises.

use hyper::header::{self, HeaderValue};
use hyper::{Method, Response, StatusCode};
use roost_model::UserId;
use roost_net::{Body, Failure, response};
use roost_store::Item;

use super::Front;

impl Front {
    pub(super) async fn count(
        &self,
        method: &Method,
        user: &UserId,
    ) -> Result<Response<Body>, Failure> {
        let (core, store) = (&self.core, &self.core.store);
        let place = core.layout().place(user.hash());
        let ticket = core.admit(place)?;
        let key = ["{", user.as_str(), "}:count"].concat();
        let count = core.attempt(|now_ms| match *method {
            Method::POST => store.add_one(key.as_bytes(), place, now_ms),
            _ => store.read(key.as_bytes(), Some(place), now_ms, number_in),
        });
        let count = count.await?.ok_or_else(|| {
            Failure::refused(StatusCode::CONFLICT, format!("{key} does not hold a number"))
        })?;
        core.note_write();
        ticket.pass().await?;
        // Neither a user id nor a node's name holds a character that JSON would escape.
        let node = &core.options.name;
        let json = format!("{{\"user\":\"{user}\",\"count\":{count},\"node\":\"{node}\"}}\n");
        let mut reply = response("application/json", json);
        reply.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(reply)
    }
}

fn number_in(item: Option<Item<'_>>) -> Option<u64> {
    item.map_or(Some(0), |item| std::str::from_utf8(item.value).ok()?.trim().parse().ok())
}
