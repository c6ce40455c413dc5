//! Walks a TOML file, keeping the place of each setting.

use std::path::Path;

use roost_text::toml::{Document, Table, Value, text_of};

use crate::Origin;
use crate::definitions::{find, is_section};
use crate::load::Loader;
use crate::values::{RawSetting, RawValue};

struct File<'a> {
    path: &'a Path,
    document: Document<'a>,
}

impl File<'_> {
    fn origin(&self, offset: usize) -> Origin {
        let (line, column) = self.document.position(offset);
        Origin::Line { file: self.path.to_owned(), line, column }
    }
}

impl Loader {
    pub fn read_file(&mut self, path: &Path) {
        let text = match roost_text::read(path) {
            Ok(text) => text,
            Err(error) => {
                return self.fault(Origin::File(path.into()), format!("cannot be read: {error}"));
            }
        };
        let file = File { path, document: Document::new(&text) };
        match file.document.parse() {
            Ok(table) => self.read_table(&file, "", &table),
            Err(error) => self.fault(file.origin(error.offset), error.to_string()),
        }
    }

    fn read_table(&mut self, file: &File<'_>, prefix: &str, table: &Table<'_>) {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        for (name, value) in entries {
            let key = format!("{prefix}{}", name.get_ref());
            let at_key = file.origin(name.span().start);
            match (find(&key), value.get_ref()) {
                (Some(definition), found) => match raw_value(found) {
                    Some(raw_value) => {
                        let folder = file.path.parent().unwrap_or(Path::new(""));
                        let raw = RawSetting { value: raw_value, folder };
                        self.set(definition, &raw, file.origin(value.span().start));
                    }
                    None => self.fault(at_key, format!("`{key}` takes a value, as in {key} = …")),
                },
                (None, Value::Table(inner)) if is_section(&key) || !inner.is_empty() => {
                    self.read_table(file, &format!("{key}."), inner);
                }
                (None, _) if is_section(&key) => {
                    self.fault(at_key, format!("`{key}` is a section: write [{key}]"));
                }
                (None, _) => self.unknown_key(&key, at_key),
            }
        }
    }
}

fn raw_value(value: &Value<'_>) -> Option<RawValue> {
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| scalar(item.get_ref()))
            .collect::<Option<_>>()
            .map(RawValue::List),
        other => scalar(other).map(RawValue::One),
    }
}

/// Spells a value as a variable would, so that one parser serves every source.
fn scalar(value: &Value<'_>) -> Option<String> {
    if let Value::Integer(number) = value
        && let Ok(number) = i64::from_str_radix(number.as_str(), number.radix())
    {
        return Some(number.to_string());
    }
    value.as_bool().map(|truth| truth.to_string()).or_else(|| text_of(value))
}
