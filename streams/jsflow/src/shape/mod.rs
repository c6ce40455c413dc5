//! Which fields records have, so that a task that reads another gets a warning.

mod files;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use roost_model::TopicName;
use roost_model::limits::{MAX_JSON_DEPTH, MAX_NAME_BYTES};

pub(crate) use self::files::{file_warnings, stored_warnings};
pub use self::walk::field_warnings;
use crate::syntax::suggestion;
use crate::value::{Text, Value};

/// An object with more names than this is a map from data, in which any name may turn up.
const MAX_FIELDS: usize = 1000;
/// A sample adds no more fields and items than this.
const MAX_NODES: usize = 20_000;

/// The fields that any of some values has, and their shapes. The default is a value of which
/// nothing is known, and so may have any field.
#[derive(Clone, Default)]
pub struct Shape(Option<Arc<Node>>);

#[derive(Clone, Default)]
struct Node {
    /// Begins the warning of a missing field, as in "prices.csv has no column".
    lacks: Arc<str>,
    /// The way here from the record, such as `items[*].`.
    path: String,
    fields: BTreeMap<Text, Shape>,
    items: Option<Shape>,
    /// How many levels that a task has built lie below.
    depth: usize,
}

impl Shape {
    /// The shape of these JSON texts. `lacks` begins a warning, which goes on with the field's name.
    pub fn of_sample<'j>(lacks: &str, records: impl IntoIterator<Item = &'j str>) -> Self {
        let (mut shape, mut room) = (Self::empty(lacks.into(), String::new()), MAX_NODES);
        for record in records.into_iter().filter_map(|json| serde_json::from_str(json).ok()) {
            shape.absorb(&record, &mut room);
        }
        shape
    }

    /// Adds fields whose values may be anything, unless it has them.
    pub fn with_fields<'n>(mut self, names: impl IntoIterator<Item = &'n str>) -> Self {
        if let Some(node) = self.0.as_mut().map(Arc::make_mut) {
            names.into_iter().for_each(|name| _ = node.fields.entry(name.into()).or_default());
        }
        self
    }

    fn empty(lacks: Arc<str>, path: String) -> Self {
        Self(Some(Arc::new(Node { lacks, path, ..Node::default() })))
    }

    fn absorb(&mut self, value: &Value, room: &mut usize) {
        let Some(Node { lacks, path, fields, items, .. }) = self.0.as_mut().map(Arc::make_mut)
        else {
            return;
        };
        let child = |path, room: &mut usize| {
            *room = room.saturating_sub(1);
            if *room == 0 { Self::default() } else { Self::empty(lacks.clone(), path) }
        };
        if let Value::Array(values) = value {
            for value in values.iter() {
                let new = || child(format!("{}[*].", path.trim_end_matches('.')), room);
                items.get_or_insert_with(new).absorb(value, room);
            }
        }
        for (name, value) in value.fields() {
            let shown = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
            let new = || child(format!("{path}{shown}."), room);
            fields.entry(name.clone()).or_insert_with(new).absorb(value, room);
        }
        if fields.len() > MAX_FIELDS {
            *self = Self::default();
        }
    }

    /// A value that a task makes. The limits keep a long chain of operators cheap.
    fn built(mut node: Node) -> Self {
        let below = node.fields.values().chain(&node.items).filter_map(|it| it.0.as_ref());
        node.depth = below.map(|it| it.depth + 1).max().unwrap_or(0);
        Self((node.depth <= MAX_JSON_DEPTH && node.fields.len() <= MAX_FIELDS).then(|| node.into()))
    }

    fn array_of(items: Self) -> Self {
        let Some(node) = &items.0 else { return items };
        Self::built(Node { lacks: node.lacks.clone(), items: Some(items), ..Node::default() })
    }

    fn items(&self) -> Self {
        self.0.as_ref().and_then(|node| node.items.clone()).unwrap_or_default()
    }

    /// The shape of a value that is one of the two. It gives up on a field in which they differ.
    fn or(self, other: Self) -> Self {
        let (Some(own), Some(more)) = (self.0, other.0) else { return Self::default() };
        let mut node = Arc::unwrap_or_clone(own);
        node.add_fields(&more);
        if more.items.is_some() {
            node.items = Some(Self::default());
        }
        Self::built(node)
    }
}

impl Node {
    fn add_fields(&mut self, other: &Self) {
        for (name, shape) in &other.fields {
            let own = self.fields.entry(name.clone()).or_insert_with(|| shape.clone());
            own.0.take_if(|own| shape.0.as_ref().is_none_or(|it| !Arc::ptr_eq(own, it)));
        }
    }
}

/// Gives "; did you mean …?" if one of `known` is close to `topic`, and else nothing.
pub fn topic_hint<'t>(topic: &TopicName, known: impl Iterator<Item = &'t TopicName>) -> String {
    hint(topic.as_str(), known.map(TopicName::as_str))
}

fn hint<'n>(wrong: &str, names: impl Iterator<Item = &'n str>) -> String {
    let short = names.filter(|name| name.len() <= MAX_NAME_BYTES);
    suggestion(wrong, short).map(|hint| format!("; {hint}")).unwrap_or_default()
}
