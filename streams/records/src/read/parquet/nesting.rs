//! Puts the values of columns back into their structs, lists and maps.

use std::ops::Range;

use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::damaged;
use super::leaf::Leaf;
use super::scalar::{Scalar, push_text};
use crate::read::{Column, Fault, MAX_COLUMNS};

/// A list takes two levels of a schema, and a record may nest 64 deep.
const MAX_DEPTH: usize = 128;
/// The columns of a subscription's files, whose records are the events in `event`.
const SUBSCRIPTION: [&str; 7] =
    ["message_id", "publish_time", "user", "ts", "attributes", "event", "data"];
/// pandas stores a frame's unnamed index under such a name.
const PANDAS_INDEX: &str = "__index_level_";

pub(super) struct Node {
    shape: Shape,
    /// The columns below it.
    leaves: Range<usize>,
    /// Below this definition level it is null.
    definition: i16,
}

enum Shape {
    Scalar,
    /// Each field comes after its name and a colon.
    Struct(Vec<(String, Node)>),
    List(Levels, Box<Node>),
    Map(Levels, Box<[Node; 2]>),
}

/// The levels of a field that is there, or of an item of a list.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

/// Returns the node of a row, its leaves, and the fields that it has.
pub(super) fn plan(schema: &SchemaDescriptor) -> Result<(Node, Vec<Leaf>, Vec<Column>), Fault> {
    if schema.num_columns() > MAX_COLUMNS {
        return Err(Fault::whole_file(format!("there are more than {MAX_COLUMNS} columns")));
    }
    let mut planner = Planner { schema, leaves: Vec::new() };
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    let all = fields_of(schema.root_schema())?;
    for field in all {
        let node = planner.field(field, Levels::default())?;
        if !field.name().starts_with(PANDAS_INDEX) {
            let scalar = matches!(node.shape, Shape::Scalar)
                .then(|| Scalar::of(&schema.column(node.leaves.start)).ok());
            columns.push(Column::new(field.name(), scalar.flatten().and_then(Scalar::temporal)));
            fields.push((key_of(field), node));
        }
    }
    if columns.iter().map(|column| &column.name).eq(SUBSCRIPTION) {
        let (_, event) = fields.swap_remove(SUBSCRIPTION.len() - 2);
        return Ok((event, planner.leaves, Vec::new()));
    }
    let root = planner.node(0, Levels::default(), Shape::Struct(fields));
    Ok((root, planner.leaves, columns))
}

struct Planner<'s> {
    schema: &'s SchemaDescriptor,
    leaves: Vec<Leaf>,
}

impl Planner<'_> {
    fn node(&self, first: usize, levels: Levels, shape: Shape) -> Node {
        Node { shape, leaves: first..self.leaves.len(), definition: levels.definition }
    }

    fn field(&mut self, field: &Type, above: Levels) -> Result<Node, Fault> {
        let (first, own) = (self.leaves.len(), above.enter(field)?);
        let node = self.content(field, own)?;
        Ok(match own.repetition > above.repetition {
            true => self.node(first, above, Shape::List(own, Box::new(node))),
            false => node,
        })
    }

    /// Plans one value of a field, whether or not that repeats.
    fn content(&mut self, field: &Type, own: Levels) -> Result<Node, Fault> {
        let (first, info) = (self.leaves.len(), field.get_basic_info());
        let unread = |name: &str| {
            let cause = format!("the column `{name}` has a type that is not read: cast it to JSON");
            Fault::whole_file(cause)
        };
        if field.is_primitive() {
            let column = self.schema.columns().get(first).ok_or_else(damaged)?;
            let name = column.path().string();
            let scalar = Scalar::of(column).map_err(|()| unread(&name))?;
            self.leaves.push(Leaf::new(name, scalar));
            return Ok(self.node(first, own, Shape::Scalar));
        }
        if matches!(info.logical_type_ref(), Some(LogicalType::Variant(_))) {
            return Err(unread(field.name()));
        }
        let is_map =
            matches!(info.converted_type(), ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        let shape = match fields_of(field)? {
            [entry]
                if (is_map || info.converted_type() == ConvertedType::LIST)
                    && own.enter(entry)?.repetition > own.repetition =>
            {
                let items = own.enter(entry)?;
                // Old writers left out the group between a list and its items.
                let is_item = entry.name() == "array" || entry.name().ends_with("_tuple");
                match if entry.is_group() { entry.get_fields() } else { &[] } {
                    [key, value] if is_map => Shape::Map(
                        items,
                        [self.field(key, items)?, self.field(value, items)?].into(),
                    ),
                    [item] if !is_item => Shape::List(items, self.field(item, items)?.into()),
                    _ => Shape::List(items, self.content(entry, items)?.into()),
                }
            }
            fields => {
                let fields = fields.iter().map(|it| Ok((key_of(it), self.field(it, own)?)));
                Shape::Struct(fields.collect::<Result<_, Fault>>()?)
            }
        };
        Ok(self.node(first, own, shape))
    }
}

impl Levels {
    fn enter(self, field: &Type) -> Result<Self, Fault> {
        let info = field.get_basic_info();
        if self.depth == MAX_DEPTH || !info.has_repetition() {
            return Err(Fault::whole_file("the columns nest too deeply, or are damaged".into()));
        }
        Ok(Self {
            definition: self.definition + i16::from(info.repetition() != Repetition::REQUIRED),
            repetition: self.repetition + i16::from(info.repetition() == Repetition::REPEATED),
            depth: self.depth + 1,
        })
    }
}

fn fields_of(group: &Type) -> Result<&[std::sync::Arc<Type>], Fault> {
    let fields = Some(group).filter(|it| it.is_group()).map(Type::get_fields);
    let empty = || Fault::whole_file(format!("`{}` has no columns", group.name()));
    fields.filter(|fields| !fields.is_empty()).ok_or_else(empty)
}

fn key_of(field: &Type) -> String {
    let mut key = String::new();
    push_text(field.name(), &mut key);
    key + ":"
}

impl Node {
    /// Adds its next value. `max_bytes` bounds the whole of `out`.
    pub fn push_json(
        &self,
        leaves: &mut [Leaf],
        out: &mut String,
        max_bytes: usize,
    ) -> Result<(), Fault> {
        let first = self.leaves.start;
        let definition = leaves[first].definition();
        let skip = |leaves: &mut [Leaf], out: &mut String, json| {
            leaves[self.leaves.clone()].iter_mut().for_each(Leaf::skip);
            out.push_str(json);
        };
        match &self.shape {
            _ if definition < self.definition => skip(leaves, out, "null"),
            Shape::List(items, _) if definition < items.definition => skip(leaves, out, "[]"),
            Shape::Map(items, _) if definition < items.definition => skip(leaves, out, "{}"),
            Shape::Scalar => out.push_str(leaves[first].take()?),
            Shape::Struct(fields) => {
                out.push('{');
                for (index, (key, field)) in fields.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    out.push_str(key);
                    field.push_json(leaves, out, max_bytes)?;
                }
                out.push('}');
            }
            Shape::List(items, item) => {
                out.push('[');
                item.push_json(leaves, out, max_bytes)?;
                while leaves[first].repetition() == items.repetition {
                    out.push(',');
                    item.push_json(leaves, out, max_bytes)?;
                }
                out.push(']');
            }
            Shape::Map(items, entry) => {
                out.push('{');
                push_entry(entry, leaves, out, max_bytes)?;
                while leaves[first].repetition() == items.repetition {
                    out.push(',');
                    push_entry(entry, leaves, out, max_bytes)?;
                }
                out.push('}');
            }
        }
        if out.len() > max_bytes { Err(Fault::too_large(max_bytes)) } else { Ok(()) }
    }
}

fn push_entry(
    [key, value]: &[Node; 2],
    leaves: &mut [Leaf],
    out: &mut String,
    max_bytes: usize,
) -> Result<(), Fault> {
    let start = out.len();
    key.push_json(leaves, out, max_bytes)?;
    if !out[start..].starts_with('"') {
        let name = out.split_off(start);
        push_text(&name, out);
    }
    out.push(':');
    value.push_json(leaves, out, max_bytes)
}
