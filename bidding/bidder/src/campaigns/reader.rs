//! Reads the fields of TOML tables, and collects every fault with its line.

use std::cell::RefCell;
use std::collections::HashMap;

use roost_text::toml::{Document, Spanned, Table, Value, text_of};

/// Every fault in a campaign file. Each starts a line with `origin:line:column`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", faults.join("\n"))]
pub struct CampaignError {
    pub faults: Vec<String>,
}

impl CampaignError {
    /// The message, with the first 100 faults.
    pub fn abridged(mut self) -> String {
        self.faults.truncate(100);
        self.to_string()
    }
}

pub(super) struct Reader<'a> {
    origin: &'a str,
    document: Document<'a>,
    faults: RefCell<Vec<(usize, String)>>,
    pub warnings: RefCell<Vec<String>>,
}

impl<'a> Reader<'a> {
    pub fn new(origin: &'a str, text: &'a str) -> Self {
        let (faults, warnings) = Default::default();
        Self { origin, document: Document::new(text), faults, warnings }
    }

    /// Returns the file's top table, or records the syntax error.
    pub fn parse(&self) -> Option<Table<'a>> {
        self.document.parse().map_err(|error| self.fault(error.offset, &error.to_string())).ok()
    }

    pub fn position(&self, offset: usize) -> String {
        let (line, column) = self.document.position(offset);
        format!("{}:{line}:{column}", self.origin)
    }

    pub fn fault(&self, offset: usize, message: &str) {
        self.faults.borrow_mut().push((offset, format!("{}: {message}", self.position(offset))));
    }

    pub fn finish(&self) -> Result<(), CampaignError> {
        let mut faults = self.faults.take();
        faults.sort_by_key(|&(offset, _)| offset);
        let faults: Vec<String> = faults.into_iter().map(|(_, message)| message).collect();
        if faults.is_empty() { Ok(()) } else { Err(CampaignError { faults }) }
    }
}

pub(super) struct TableSchema {
    pub name: &'static str,
    pub fields: &'static [&'static str],
}

/// One table. A method that finds a fault records it, and returns `None` or leaves the item out.
pub(super) struct Fields<'a> {
    reader: &'a Reader<'a>,
    table: &'a Table<'a>,
    start: usize,
    schema: &'static TableSchema,
    /// Fields that are there under a wrong spelling, and so need no second message.
    misspelt: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        table: &'a Table<'a>,
        start: usize,
        schema: &'static TableSchema,
    ) -> Self {
        let mut misspelt = Vec::new();
        for key in table.keys().filter(|key| !schema.fields.contains(&key.get_ref().as_ref())) {
            let meant = nearest(key.get_ref(), schema.fields);
            let advice = match meant {
                Some(field) => format!("did you mean `{field}`?"),
                None => format!("its fields are {}", schema.fields.join(", ")),
            };
            let name = key.get_ref().escape_debug();
            reader.fault(
                key.span().start,
                &format!("{} has no field `{name}`; {advice}", schema.name),
            );
            misspelt.extend(meant);
        }
        Self { reader, table, start, schema, misspelt }
    }

    pub fn has(&self, name: &str) -> bool {
        self.table.contains_key(name)
    }

    pub fn position(&self, name: &str) -> String {
        self.reader.position(self.offset(name))
    }

    pub fn fault(&self, name: &str, cause: &str) {
        self.reader.fault(self.offset(name), &format!("`{name}` {cause}"));
    }

    pub fn warn(&self, name: &str, problem: &str) {
        self.reader
            .warnings
            .borrow_mut()
            .push(format!("{}: `{name}` {problem}", self.position(name)));
    }

    pub fn require(&self, name: &str) {
        if !self.has(name) && !self.misspelt.contains(&name) {
            self.reader.fault(self.start, &format!("{} needs `{name}`", self.schema.name));
        }
    }

    pub fn required<T>(&self, name: &str, read: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        self.require(name);
        self.optional(name, read)
    }

    pub fn optional<T>(&self, name: &str, read: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        self.scalar(name, self.table.get(name)?, &read)
    }

    /// Takes `true` and `false`, also in quotes.
    pub fn flag(&self, name: &str) -> Option<bool> {
        if let Value::Boolean(flag) = self.table.get(name)?.get_ref() {
            return Some(*flag);
        }
        self.optional(name, |text| text.parse().map_err(|_| must_be("true or false", text)))
    }

    /// Every entry of the table `name`, whose keys are not fixed.
    pub fn entries<T>(&self, name: &str, read: impl Fn(&str, &str) -> Result<T, String>) -> Vec<T> {
        let Some(value) = self.table.get(name) else { return Vec::new() };
        let Some(table) = value.get_ref().as_table() else {
            self.fault(name, "must be a table");
            return Vec::new();
        };
        let entries = table.iter().filter_map(|(key, value)| {
            let key = key.get_ref();
            let name = format!("{name}.{}", key.escape_debug());
            self.scalar(&name, value, &|text| read(key, text))
        });
        entries.collect()
    }

    pub fn list<T>(&self, name: &str, read: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
        self.items(name).iter().filter_map(|item| self.scalar(name, item, &read)).collect()
    }

    /// Returns the tables in the field `name`. `example` shows in a message how to write one.
    pub fn tables(&self, name: &str, schema: &'static TableSchema, example: &str) -> Vec<Self> {
        let read = |item: &'a Spanned<Value<'a>>| {
            let table = item.get_ref().as_table();
            if table.is_none() {
                self.fault(name, &format!("must be written as {example}"));
            }
            Some(Self::new(self.reader, table?, item.span().start, schema))
        };
        self.items(name).iter().filter_map(read).collect()
    }

    fn offset(&self, name: &str) -> usize {
        self.table.get(name).map_or(self.start, |value| value.span().start)
    }

    /// A lone value is a list of one.
    fn items(&self, name: &str) -> &'a [Spanned<Value<'a>>] {
        let Some(value) = self.table.get(name) else { return &[] };
        value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items)
    }

    fn scalar<T>(
        &self,
        name: &str,
        value: &Spanned<Value<'_>>,
        read: &dyn Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let kind = value.get_ref().type_str();
        let result = match text_of(value.get_ref()) {
            Some(text) if text.trim().is_empty() => Err("must not be empty".into()),
            Some(text) => read(&text),
            None => Err(format!("takes a string or a number, not this {kind}")),
        };
        result
            .map_err(|cause| self.reader.fault(value.span().start, &format!("`{name}` {cause}")))
            .ok()
    }
}

/// The ids seen so far, each with its position in the file.
#[derive(Default)]
pub(super) struct Ids(HashMap<String, String>);

impl Ids {
    /// Records the table's `id`, and a fault if an earlier table has the same.
    pub fn insert(&mut self, fields: &Fields<'_>, id: &str) {
        if let Some(earlier) = self.0.insert(id.into(), fields.position("id")) {
            fields.fault("id", &format!("{id:?} is already used at {earlier}"));
        }
    }
}

/// The name that `text` misspells, or spells out, as `width` does `w`.
pub(super) fn nearest(text: &str, names: &[&'static str]) -> Option<&'static str> {
    let text = text.to_ascii_lowercase();
    // A tie goes to the name that is first in the alphabet.
    let mut sorted = names.to_vec();
    sorted.sort_unstable();
    if let Some(name) = roost_text::closest(&text, sorted, |length| (length + 1) / 3) {
        return Some(name);
    }
    let spelt_out = |name: &str| matches!((text.as_str(), name), ("width", "w") | ("height", "h"));
    let related = |name: &str| name.len() > 2 && (text.contains(name) || name.contains(&text));
    names.iter().copied().find(|name| spelt_out(name) || related(name))
}

pub fn must_be(wanted: &str, text: &str) -> String {
    format!("must be {wanted}, not {text:?}")
}
