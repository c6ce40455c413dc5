//! A subscription's `pushConfig` and `cloudStorageConfig`.

use hyper::Uri;
use roost_config::KafkaTopic;
use roost_model::directory::{Delivery, FileFormat, Files, Push, Wrapping};
use serde_json::{Value, json};

use super::fields::{Fields, duration, without_blanks};
use crate::error::{Result, invalid};

const MAX_ENDPOINT_BYTES: usize = 2048;
/// With what Roost adds, a file's name stays within the 255 bytes that file systems allow.
const MAX_PART_BYTES: usize = 100;
const MAX_SUFFIX_BYTES: usize = 32;
const MAX_PATH_BYTES: usize = 512;

pub fn read(fields: &mut Fields) -> Result<Delivery> {
    let push = fields.nested("pushConfig", read_push)?.flatten();
    match (push, fields.nested("cloudStorageConfig", read_files)?.flatten()) {
        (Some(_), Some(_)) => Err(invalid("give `pushConfig` or `cloudStorageConfig`, not both")),
        (Some(push), None) => Ok(push),
        (None, Some(files)) => Ok(Delivery::Files(files)),
        (None, None) => Ok(Delivery::Pull),
    }
}

fn read_push(config: &mut Fields) -> Result<Option<Delivery>> {
    config.refuse(&["oidcToken"])?;
    // The only attribute chooses between versions of the API.
    config.ignore(&["attributes", "pubsubWrapper"]);
    let wrapping = match config.nested("noWrapper", |bare| bare.flag("writeMetadata"))? {
        None => Wrapping::Json,
        Some(false) => Wrapping::Bare,
        Some(true) => Wrapping::Headers,
    };
    let Some(endpoint) = config.text("pushEndpoint")? else { return Ok(None) };
    if KafkaTopic::is_url(&endpoint) && endpoint.len() <= MAX_ENDPOINT_BYTES {
        let topic = KafkaTopic::parse(&endpoint).map_err(|it| config.wrong("pushEndpoint", &it))?;
        return Ok(Some(Delivery::Kafka(topic.to_string())));
    }
    let is_fit = |url: Uri| {
        let has_host = |it: &hyper::http::uri::Authority| {
            let has_bad_port = it.port().is_none() && it.as_str() != it.host();
            !it.host().is_empty() && !it.as_str().contains('@') && !has_bad_port
        };
        matches!(url.scheme_str(), Some("http" | "https")) && url.authority().is_some_and(has_host)
    };
    match endpoint.len() <= MAX_ENDPOINT_BYTES && endpoint.parse().is_ok_and(is_fit) {
        true => Ok(Some(Delivery::Push(Push { endpoint, wrapping }))),
        false => {
            Err(config.wrong("pushEndpoint", "must be an http, https or kafka URL without a login"))
        }
    }
}

fn read_files(config: &mut Fields) -> Result<Option<Files>> {
    if config.is_empty() {
        return Ok(None);
    }
    config.ignore(&["state"]);
    config.refuse(&["filenameDatetimeFormat", "serviceAccountEmail"])?;
    if config.take("avroConfig").is_some() {
        return Err(crate::error::unsupported("Avro: end `filenameSuffix` in .parquet or .jsonl"));
    }
    let folder = config.required_text("bucket")?;
    let prefix = config.text("filenamePrefix")?.unwrap_or_default();
    let suffix = config.text("filenameSuffix")?.unwrap_or_default();
    let paths = [("bucket", folder.clone()), ("filenamePrefix", format!("{prefix}x"))];
    if let Some((name, _)) = paths.iter().find(|(_, path)| !is_plain_path(path)) {
        let rule = "must be a relative path of letters, digits and -_.=, and no part may start \
                    with a dot or pass 100 bytes";
        return Err(config.wrong(name, rule));
    }
    if suffix.len() > MAX_SUFFIX_BYTES || !suffix.bytes().all(is_plain) {
        return Err(config.wrong("filenameSuffix", "must be up to 32 letters, digits and -_.="));
    }
    let is_text = config.nested("textConfig", |_| Ok(()))?.is_some();
    let format = match format_of(&suffix) {
        FileFormat::Parquet if is_text => {
            return Err(config.wrong("textConfig", "writes no Parquet"));
        }
        _ if is_text => FileFormat::Text,
        named => named,
    };
    Ok(Some(Files {
        folder,
        prefix,
        suffix,
        format,
        max_duration_ms: config.duration_ms("maxDuration", 1..=3600)?.unwrap_or(60_000),
        max_bytes: config.number("maxBytes", 1000..=10 << 30)?.unwrap_or(128 << 20),
        max_messages: config.number("maxMessages", 1..=i64::MAX as u64)?,
    }))
}

fn format_of(suffix: &str) -> FileFormat {
    match suffix.to_ascii_lowercase().rsplit_once('.').map(|(_, ending)| ending) {
        Some("parquet") => FileFormat::Parquet,
        Some("jsonl" | "ndjson") => FileFormat::Rows,
        _ => FileFormat::Text,
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte)
}

fn is_plain_path(path: &str) -> bool {
    let is_plain_part = |part: &str| {
        (1..=MAX_PART_BYTES).contains(&part.len())
            && !part.starts_with('.')
            && part.bytes().all(is_plain)
    };
    path.len() <= MAX_PATH_BYTES && path.split('/').all(is_plain_part)
}

/// Returns `pushConfig` and `cloudStorageConfig`.
pub fn write(delivery: &Delivery) -> (Value, Value) {
    match delivery {
        Delivery::Pull => (json!({}), Value::Null),
        Delivery::Push(Push { endpoint, wrapping }) => {
            let mut push = json!({ "pushEndpoint": endpoint });
            if *wrapping != Wrapping::Json {
                push["noWrapper"] = json!({ "writeMetadata": *wrapping == Wrapping::Headers });
            }
            (push, Value::Null)
        }
        Delivery::Kafka(url) => (json!({ "pushEndpoint": url }), Value::Null),
        Delivery::Files(files) => {
            let config = json!({
                "bucket": files.folder,
                "filenamePrefix": files.prefix,
                "filenameSuffix": files.suffix,
                "textConfig": (files.format != format_of(&files.suffix)).then(|| json!({})),
                "maxDuration": duration(files.max_duration_ms),
                "maxBytes": files.max_bytes.to_string(),
                "maxMessages": files.max_messages.map(|most| most.to_string()),
                "state": "ACTIVE",
            });
            (json!({}), without_blanks(config))
        }
    }
}
