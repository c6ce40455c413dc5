//! Tails a topic.

use roost_failure::Failure;
use roost_http::{Upload, response};
use roost_model::TopicName;

use crate::text::text_of;
use crate::{Answer, Console};

/// A cursor has a number for each slot.
const MAX_TAIL_REQUEST_BYTES: usize = 2 << 20;

impl Console {
    pub(crate) async fn tail(&self, topic: &str, body: Upload) -> Answer {
        let topic = TopicName::parse(topic).map_err(Failure::bad_request)?;
        let body = text_of("the body", &body.read(MAX_TAIL_REQUEST_BYTES).await?)?;
        let from = serde_json::from_str(&body).map_err(|error| {
            Failure::bad_request(format_args!("the body must say where to start: {error}"))
        })?;
        Ok(response("application/json", self.pubsub.tail(topic, from).await?))
    }
}
