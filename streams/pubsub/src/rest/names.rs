//! Resource names. All projects share one set of topics and subscriptions.

use percent_encoding::percent_decode_str;
use roost_model::TopicName;

use crate::error::{Result, invalid};

const MAX_NAME_BYTES: usize = 255;

pub struct Project(pub String);

impl Project {
    pub fn parse(segment: &str) -> Result<Self> {
        let name = decoded(segment);
        checked("project", &name, "-_.:").map(Self)
    }

    pub fn path(&self, collection: &str, name: &str) -> String {
        format!("projects/{}/{collection}/{name}", self.0)
    }
}

pub fn decoded(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

pub fn topic_name(name: &str) -> Result<TopicName> {
    TopicName::parse(name).map_err(invalid)
}

/// Checks the name of a subscription or a snapshot, which then needs no escape in a metric's label.
pub fn resource_name(kind: &str, name: &str) -> Result<String> {
    checked(kind, name, "-_.~+%")
}

fn checked(kind: &str, name: &str, punctuation: &str) -> Result<String> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || punctuation.contains(character);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(name.into());
    }
    let rule = format!("1 to {MAX_NAME_BYTES} ASCII letters, digits and any of {punctuation}");
    Err(invalid(format_args!("a {kind}'s name is {rule}")))
}

/// The last part of `projects/PROJECT/COLLECTION/NAME`.
pub fn named_in<'p>(collection: &str, path: &'p str) -> Result<&'p str> {
    match Vec::from_iter(path.split('/'))[..] {
        ["projects", _, found, name] if found == collection => Ok(name),
        _ => Err(invalid(format_args!("{path:?} is not like projects/PROJECT/{collection}/NAME"))),
    }
}
