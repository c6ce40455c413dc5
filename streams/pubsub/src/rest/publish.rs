//! `:publish`.

use std::borrow::Cow;
use std::fmt;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use roost_client::PublishReceipt;
use roost_http::after_other_tasks;
use roost_model::wire::AppendResult;
use roost_model::{Attributes, Event, TopicName};
use serde::de::{Deserializer, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Call;
use crate::error::{ApiError, Result, invalid};
use crate::message::message_id;

const MAX_MESSAGES: usize = 10_000;
const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, ANY_PADDING);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, ANY_PADDING);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `messages`")]
#[serde(bound = "M: Deserialize<'de>")]
struct Request<M> {
    #[serde(deserialize_with = "not_too_many")]
    messages: Vec<M>,
    #[serde(rename = "topic")]
    _topic: Option<IgnoredAny>,
}

/// Stops at the limit, as a tiny message takes far more room once it is read.
fn not_too_many<'de, D: Deserializer<'de>, M: Deserialize<'de>>(
    from: D,
) -> Result<Vec<M>, D::Error> {
    struct Messages<M>(Vec<M>);

    impl<'de, M: Deserialize<'de>> Visitor<'de> for Messages<M> {
        type Value = Vec<M>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a list of messages")
        }

        fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<Vec<M>, S::Error> {
            while let Some(message) = list.next_element()? {
                if self.0.len() == MAX_MESSAGES {
                    return Err(Error::custom(format_args!("it has over {MAX_MESSAGES} messages")));
                }
                self.0.push(message);
            }
            Ok(self.0)
        }
    }

    from.deserialize_seq(Messages(Vec::new()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct Given<'b> {
    #[serde(borrow)]
    data: Option<Text<'b>>,
    attributes: Option<Attributes>,
    #[serde(borrow, alias = "ordering_key")]
    ordering_key: Option<Text<'b>>,
    #[serde(rename = "messageId", alias = "message_id")]
    _message_id: Option<IgnoredAny>,
    #[serde(rename = "publishTime", alias = "publish_time")]
    _publish_time: Option<IgnoredAny>,
}

/// Inside an `Option`, a bare `Cow` would be copied.
#[derive(Default, Deserialize)]
struct Text<'b>(#[serde(borrow)] Cow<'b, str>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Published {
    message_ids: Vec<String>,
}

impl Call {
    pub async fn publish(&self, topic: &TopicName) -> Result<Vec<u8>> {
        let exists =
            async { self.broker.require_topic(&*self.broker.directory().await?, topic).await };
        // The question goes out first, so that its wait behind other appends passes meanwhile.
        let read = async {
            after_other_tasks().await;
            read_events(&self.text()?, self.broker.clock.wall_ms())
        };
        let ((), events) = tokio::try_join!(exists, read)?;
        let receipt = self.broker.cluster.publish(topic, events, self.broker.timeouts()).await;
        if let Some(failure) = receipt.failure.clone() {
            return Err(with_account(failure.into(), &receipt));
        }
        let ids = receipt.outcomes.iter().map(|&(slot, outcome)| match outcome {
            AppendResult::Appended(offset @ 1..) | AppendResult::Repeat(offset @ 1..) => {
                message_id(slot, offset)
            }
            _ => "0".into(),
        });
        super::encoded(&Published { message_ids: ids.collect() })
    }
}

fn read_events(body: &str, now_ms: u64) -> Result<Vec<Event>> {
    let request: Request<Given<'_>> =
        serde_json::from_str(body).map_err(|error| find_fault(body, &error))?;
    if request.messages.is_empty() {
        return Err(invalid("`messages` is empty"));
    }
    let mut data = Vec::new();
    let mut events = Vec::with_capacity(request.messages.len());
    for (index, given) in request.messages.into_iter().enumerate() {
        let encoded = given.data.unwrap_or_default().0;
        let decodes = |engine: &GeneralPurpose| {
            data.clear();
            engine.decode_vec(encoded.as_bytes(), &mut data).is_ok()
        };
        if ![&STANDARD, &URL_SAFE].into_iter().any(decodes) {
            return Err(bad_message(index, "`data` is not base64"));
        }
        let (attributes, key) = (given.attributes, given.ordering_key.unwrap_or_default());
        let event = Event::from_message(&data, attributes.unwrap_or_default(), &key.0, now_ms);
        events.push(event.map_err(|cause| bad_message(index, cause))?);
    }
    Ok(events)
}

/// Reads the body again, to say which message is wrong.
fn find_fault(body: &str, error: &serde_json::Error) -> ApiError {
    let messages = serde_json::from_str::<Request<&RawValue>>(body).map(|it| it.messages);
    let is_bad = |message: &&RawValue| serde_json::from_str::<Given<'_>>(message.get()).is_err();
    match messages.unwrap_or_default().iter().position(is_bad) {
        Some(index) => bad_message(index, error),
        None => invalid(format_args!("the body is not a publish request: {error}")),
    }
}

fn bad_message(index: usize, cause: impl fmt::Display) -> ApiError {
    invalid(format_args!("`messages[{index}]`: {cause}; nothing was published"))
}

/// Pub/Sub's reply has no place for a batch that went in part, so the error's details say it.
fn with_account(error: ApiError, receipt: &PublishReceipt) -> ApiError {
    let indexes = |is_listed: fn(AppendResult) -> bool| {
        let runs = receipt.runs(is_listed).into_iter();
        Vec::from_iter(runs.map(|[first, last]| format!("{}-{}", first - 1, last - 1))).join(",")
    };
    let account = [
        (
            "accepted",
            indexes(|outcome| {
                matches!(outcome, AppendResult::Appended(_) | AppendResult::Repeat(_))
            }),
        ),
        (
            "refused",
            indexes(|outcome| matches!(outcome, AppendResult::Refused | AppendResult::Full)),
        ),
        ("unknown", indexes(|outcome| outcome == AppendResult::Unknown)),
    ];
    error.with_info("PUBLISH_INCOMPLETE", account.map(|(name, runs)| (name.into(), runs)).into())
}
