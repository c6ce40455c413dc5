//! Bounds all that one record becomes, from its first `expand` to the end of its steps.

use crate::eval::{Evaluated, Formula, Frame};
use crate::fault::Fault;
use crate::value::Value;

const MAX_ROWS: usize = 100_000;
const MAX_MIB: usize = 16;
const MAX_WORK_MIB: usize = 256;

/// What the record has used so far.
#[derive(Default)]
pub(super) struct Expansion {
    rows: usize,
    /// Of the rows that have come through.
    bytes: usize,
    work: usize,
}

impl Expansion {
    #[inline]
    pub fn evaluate(&mut self, formula: &Formula, frame: &Frame) -> Evaluated {
        let (value, work) = formula.value_and_work(frame);
        self.work += work;
        value
    }

    /// For a value that is kept, and so must be within a record's limits.
    #[inline]
    pub fn make(&mut self, formula: &Formula, frame: &Frame) -> Evaluated {
        let value = self.evaluate(formula, frame)?;
        let (checked, bytes) = value.checked_size();
        self.work += bytes;
        checked.map(|()| value)
    }

    pub fn add_items(&mut self, count: usize) {
        self.rows += count;
    }

    pub fn add_result(&mut self, record: &Value) {
        self.bytes += record.checked_size().1;
    }

    #[inline]
    pub fn is_past_a_limit(&self) -> bool {
        self.rows > MAX_ROWS || self.bytes > MAX_MIB << 20 || self.work > MAX_WORK_MIB << 20
    }

    pub fn fault(&self) -> Fault {
        Fault::new(if self.rows > MAX_ROWS {
            format!("one record would become over {MAX_ROWS} rows")
        } else if self.bytes > MAX_MIB << 20 {
            format!("one record would become over {MAX_MIB} MiB of rows")
        } else {
            format!("the rows of one record go through more than {MAX_WORK_MIB} MiB")
        })
    }
}
