//! An update: some fields of a resource, and a mask that says which.

use serde_json::{Value, json};

use super::fields::{Fields, camel_case};
use crate::error::{Result, invalid};

pub struct Patch {
    given: Value,
    paths: Vec<Vec<String>>,
}

impl Patch {
    /// `changeable` lists the top-level fields that a mask may name.
    pub fn read(
        mut body: Fields,
        kind: &str,
        mask_in_query: Option<String>,
        changeable: &[&str],
    ) -> Result<Self> {
        let given = body.take(kind).filter(Value::is_object);
        let given = given.ok_or_else(|| body.wrong(kind, "must be an object"))?;
        let mask = body.text("updateMask")?.or(mask_in_query);
        let mask = mask.ok_or_else(|| body.wrong("updateMask", "is missing"))?;
        body.finish()?;
        let steps = |path: &str| Vec::from_iter(path.trim().splitn(3, '.').map(camel_case));
        let paths = Vec::from_iter(mask.split(',').map(steps));
        let is_fixed = |path: &&Vec<String>| {
            !changeable.contains(&path[0].as_str()) || path[0] == "labels" && path.len() > 1
        };
        match paths.iter().find(is_fixed) {
            Some(path) => Err(invalid(format_args!(
                "`updateMask` names {:?}, which an update cannot change",
                path.join(".")
            ))),
            None => Ok(Self { given, paths }),
        }
    }

    /// Makes the patch for `:modifyPushConfig`, whose body is one field.
    pub fn of_field(name: &str, value: Value) -> Self {
        Self { given: json!({ name: value }), paths: vec![vec![name.into()]] }
    }

    pub fn apply(&self, mut resource: Value) -> Result<Fields> {
        for path in &self.paths {
            let (mut from, mut to) = (&self.given, &mut resource);
            for step in path {
                if !to.is_object() {
                    *to = json!({});
                }
                (from, to) = (&from[step], &mut to[step]);
            }
            *to = from.clone();
        }
        Fields::of(resource)
    }
}
