//! Resource names, and lists of them. All projects share one set of topics and subscriptions.

use percent_encoding::percent_decode_str;
use roost_model::TopicName;
use serde_json::{Map, Value};

use crate::error::{Result, invalid};

const MAX_NAME_BYTES: usize = 255;
const MAX_PAGE: usize = 1000;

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

/// Of a subscription or a snapshot. It needs no escape in a metric's label.
pub fn resource_name(kind: &str, name: &str) -> Result<String> {
    checked(kind, name, "-_.~+%")
}

fn checked(kind: &str, name: &str, marks: &str) -> Result<String> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || marks.contains(character);
    match (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed) {
        true => Ok(name.into()),
        false => Err(invalid(format_args!(
            "a {kind}'s name is 1 to {MAX_NAME_BYTES} ASCII letters, digits and any of {marks}"
        ))),
    }
}

/// The last part of `projects/PROJECT/COLLECTION/NAME`.
pub fn named_in<'p>(collection: &str, path: &'p str) -> Result<&'p str> {
    match Vec::from_iter(path.split('/'))[..] {
        ["projects", _, found, name] if found == collection => Ok(name),
        _ => Err(invalid(format_args!("{path:?} is not like projects/PROJECT/{collection}/NAME"))),
    }
}

#[derive(Default)]
pub struct Query(pub String);

impl Query {
    pub fn get(&self, camel_case_name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.0.as_bytes());
        let pair = pairs.find(|(key, _)| super::fields::camel_case(key) == camel_case_name);
        pair.map(|(_, value)| value.into_owned()).filter(|value| !value.is_empty())
    }

    /// `items` come with their names, and in their order.
    pub fn page<'n>(
        &self,
        collection: &str,
        items: impl Iterator<Item = (&'n str, Value)>,
    ) -> Result<Value> {
        let size = self.get("pageSize").map_or(Ok(0), |size| size.parse());
        let size = match size.map_err(|_| invalid("`pageSize` must be a whole number"))? {
            0 => MAX_PAGE,
            size => MAX_PAGE.min(size),
        };
        let after = self.get("pageToken").unwrap_or_default();
        let mut items = items.filter(|(name, _)| **name > *after);
        let (names, values): (Vec<&str>, Vec<Value>) = items.by_ref().take(size).unzip();
        let mut page = Map::new();
        if let Some(&last) = names.last() {
            page.insert(collection.into(), values.into());
            page.extend(items.next().map(|_| ("nextPageToken".into(), last.into())));
        }
        Ok(page.into())
    }
}
