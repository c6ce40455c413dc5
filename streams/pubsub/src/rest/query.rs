//! A request's query string, and the page of a list that it asks for.

use serde_json::{Map, Value};

use super::fields::camel_case;
use crate::error::{Result, invalid};

const MAX_PAGE: usize = 1000;

pub struct Query(pub String);

impl Query {
    pub fn get(&self, camel_case_name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.0.as_bytes());
        let pair = pairs.find(|(key, _)| camel_case(key) == camel_case_name);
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
