//! `roost topic list` and `roost topic tail`.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Method;
use indicatif::HumanBytes;
use roost_model::Attributes;
use roost_pubsub::{Report, SubscriptionReport, TailFrom, TopicReport};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::output::{write_json, write_table};
use super::{Client, Result, encoded, terminal};

const TOPIC_COLUMNS: (&str, usize) = ("TOPIC,TASKS,RETENTION,PUBLISHED,RETAINED,SIZE", 3);
const SUBSCRIPTION_COLUMNS: (&str, usize) =
    ("SUBSCRIPTION,TOPIC,DELIVERY,BACKLOG,OUT,OLDEST,DROPPED,DEAD", 3);

#[derive(Deserialize)]
struct Page {
    messages: Vec<Box<RawValue>>,
    cursor: Vec<u64>,
    more: bool,
}

#[derive(Deserialize)]
struct Row {
    publish_time: String,
    user: Option<String>,
    attributes: Attributes,
    event: Option<Box<RawValue>>,
    data: Option<String>,
}

impl Client {
    pub fn list_topics(&self, as_json: bool, out: &mut dyn Write) -> Result<()> {
        let report: Report = self.get("/v1/topics")?;
        Ok(if as_json { write_json(out, &report) } else { write_report(&report, out) }?)
    }

    pub fn tail_topic(
        &self,
        topic: &str,
        mut from: TailFrom,
        TailOptions { follows, as_json }: TailOptions,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (path, mut out) = (format!("/v1/topics/{}/tail", encoded(topic)), BufWriter::new(out));
        loop {
            let page: Page = self.ask(Method::POST, &path, json!(from).to_string().into())?;
            for json in page.messages.iter().map(|message| message.get()) {
                let line = if as_json { json.to_owned() } else { for_people(json)? };
                writeln!(out, "{}", terminal::line(&line))?;
            }
            out.flush()?;
            from = match (page.more, follows) {
                (true, _) => TailFrom::After(page.cursor),
                (false, true) => TailFrom::Follow(page.cursor),
                (false, false) => return Ok(()),
            };
        }
    }
}

#[derive(Clone, Copy)]
pub struct TailOptions {
    pub follows: bool,
    pub as_json: bool,
}

fn for_people(json: &str) -> io::Result<String> {
    let Row { publish_time, user, attributes, event, data } = serde_json::from_str(json)?;
    let as_text = |data: String| match STANDARD.decode(&data).map(String::from_utf8) {
        Ok(Ok(text)) => json!(text).to_string(),
        _ => format!("base64:{data}"),
    };
    let content = event.map_or_else(|| as_text(data.unwrap_or_default()), |it| it.get().into());
    let mut line = format!("{publish_time}  {}  {content}", user.as_deref().unwrap_or("-"));
    if !attributes.is_empty() {
        line += &format!("  {}", json!(attributes));
    }
    Ok(line)
}

fn write_report(Report { topics, subscriptions }: &Report, out: &mut dyn Write) -> io::Result<()> {
    if topics.is_empty() {
        writeln!(out, "no topics")?;
    } else {
        write_table(out, TOPIC_COLUMNS, topics.iter().map(topic_row))?;
    }
    if !subscriptions.is_empty() {
        writeln!(out)?;
        write_table(out, SUBSCRIPTION_COLUMNS, subscriptions.iter().map(subscription_row))?;
    }
    for SubscriptionReport { name, state, .. } in subscriptions {
        if let Some(error) = &state.error {
            writeln!(out, "{}", terminal::line(&format!("{name}: {error}")))?;
        }
    }
    Ok(())
}

fn span(time_ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(time_ms / 1000)).to_string()
}

fn topic_row(topic: &TopicReport) -> [String; 6] {
    let size_limit = topic.retention_bytes.map(|bytes| format!(", {}", HumanBytes(bytes)));
    [
        topic.name.to_string(),
        if topic.tasks.is_empty() { "-".into() } else { topic.tasks.join(",") },
        span(topic.retention_ms) + &size_limit.unwrap_or_default(),
        topic.published.to_string(),
        topic.retained.to_string(),
        HumanBytes(topic.bytes).to_string(),
    ]
}

fn subscription_row(report: &SubscriptionReport) -> [String; 8] {
    let SubscriptionReport { name, topic, delivery, state } = report;
    [
        name.clone(),
        topic.as_ref().map_or("-".into(), ToString::to_string),
        delivery.clone(),
        state.backlog.to_string(),
        state.outstanding.to_string(),
        if state.backlog == 0 { "-".into() } else { span(state.oldest_age_ms) },
        state.dropped.to_string(),
        state.dead_lettered.to_string(),
    ]
}
