//! Walks a TOML file, keeping the place of each setting.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::Origin;
use crate::definitions::{find, is_section};
use crate::load::Loader;
use crate::values::{Given, Written};

struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

impl File<'_> {
    fn origin(&self, offset: usize) -> Origin {
        let before = self.text[..self.text.floor_char_boundary(offset)].split('\n');
        let column = before.clone().next_back().map_or(0, |line| line.chars().count()) + 1;
        Origin::Line { file: self.path.to_owned(), line: before.count(), column }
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
        let file = File { path, text: &text };
        match DeTable::parse(&text) {
            Ok(table) => self.read_table(&file, "", table.get_ref()),
            // The error's own `Display` quotes the line, which may hold a password.
            Err(error) => self.fault(
                file.origin(error.span().map_or(0, |span| span.start)),
                format!("invalid TOML: {}", error.message()),
            ),
        }
    }

    fn read_table(&mut self, file: &File<'_>, prefix: &str, table: &DeTable<'_>) {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        for (name, value) in entries {
            let key = format!("{prefix}{}", name.get_ref());
            let at_key = file.origin(name.span().start);
            match (find(&key), value.get_ref()) {
                (Some(definition), found) => match written(found) {
                    Some(written) => {
                        let folder = file.path.parent().unwrap_or(Path::new(""));
                        let given = Given { value: written, folder };
                        self.set(definition, &given, file.origin(value.span().start));
                    }
                    None => self.fault(at_key, format!("`{key}` takes a value, as in {key} = …")),
                },
                (None, DeValue::Table(inner)) if is_section(&key) || !inner.is_empty() => {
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

fn written(value: &DeValue<'_>) -> Option<Written> {
    match value {
        DeValue::Array(items) => items
            .iter()
            .map(|item| scalar(item.get_ref()))
            .collect::<Option<_>>()
            .map(Written::List),
        other => scalar(other).map(Written::One),
    }
}

/// A value as a variable would spell it, so that one reader serves every source.
fn scalar(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(_) | DeValue::Table(_) => return None,
    })
}
