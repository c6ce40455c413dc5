//! Bounds the time and memory that one expression takes for one record.

use std::cell::Cell;

use crate::fault::Fault;
use crate::value::Value;

const MAX_MIB: usize = 64;
/// What a value costs apart from its text.
pub(crate) const ITEM_BYTES: usize = size_of::<Value>();

/// Bytes that may still be read or made. Work that does not grow with the data is free.
pub(crate) struct Quota(Cell<usize>);

impl Quota {
    #[inline]
    pub fn full() -> Self {
        Self(Cell::new(MAX_MIB << 20))
    }

    #[inline]
    pub fn spent(&self) -> usize {
        (MAX_MIB << 20) - self.0.get()
    }

    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<(), Fault> {
        let left = self.0.get().checked_sub(bytes);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(exhausted)
    }

    #[inline]
    pub fn spend_on(&self, value: &Value) -> Result<(), Fault> {
        match value {
            Value::Text(text) => self.spend(text.len()),
            Value::Array(_) | Value::Object(_) => self.spend_inside(value),
            _ => Ok(()),
        }
    }

    fn spend_inside(&self, container: &Value) -> Result<(), Fault> {
        if let Value::Array(items) = container {
            self.spend(items.len() * ITEM_BYTES)?;
            return items.iter().try_for_each(|item| self.spend_on(item));
        }
        container.fields().iter().try_for_each(|(name, value)| {
            self.spend(2 * ITEM_BYTES + name.len())?;
            self.spend_on(value)
        })
    }
}

#[cold]
fn exhausted() -> Fault {
    Fault::new(format!("the expression goes through more than {MAX_MIB} MiB for this record"))
}
