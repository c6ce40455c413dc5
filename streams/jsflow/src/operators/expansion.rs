//! Bounds all that one record becomes, from its first `expand` to the end of its steps.

use foldhash::HashMap;

use crate::eval::{Formula, Frame};
use crate::fault::Fault;
use crate::row::Row;
use crate::value::{Evaluated, Value};

const MAX_ROWS: usize = 100_000;
const MAX_PAIRS: usize = 100_000;
const MAX_MIB: usize = 16;
const MAX_WORK_MIB: usize = 256;

/// What the record has used so far.
#[derive(Default)]
pub(super) struct Expansion {
    rows: usize,
    /// The size of the rows that have come through.
    bytes: usize,
    work: usize,
    pairs: usize,
}

impl Expansion {
    #[inline]
    pub fn evaluate(&mut self, formula: &Formula, frame: &Frame) -> Evaluated {
        let (value, work) = formula.value_and_work(frame);
        self.work += work;
        value
    }

    /// Evaluates a value that is kept, and so must be within a record's limits.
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

    /// Counts the pairs of its rows that share a key. Any two records that are within the limit
    /// make no more than that with each other.
    pub fn add_pairs(&mut self, key: &[Formula], rows: &[Row]) {
        if rows.len() <= MAX_PAIRS.isqrt() {
            return;
        }
        let mut counts = HashMap::<Vec<Value>, usize>::default();
        for row in rows {
            if self.is_past_a_limit() {
                return;
            }
            let frame = Frame::of(&row.record);
            // A null joins nothing, and the join reports a key that fails.
            let parts =
                key.iter().map(|part| self.make(part, &frame).ok().filter(|it| !it.is_null()));
            if let Some(parts) = parts.collect() {
                let count = counts.entry(parts).or_default();
                self.pairs += 2 * *count + 1;
                *count += 1;
            }
        }
    }

    #[inline]
    pub fn is_past_a_limit(&self) -> bool {
        self.rows > MAX_ROWS
            || self.pairs > MAX_PAIRS
            || self.bytes > MAX_MIB << 20
            || self.work > MAX_WORK_MIB << 20
    }

    pub fn fault(&self) -> Fault {
        Fault::new(if self.rows > MAX_ROWS {
            format!("one record would become over {MAX_ROWS} rows")
        } else if self.pairs > MAX_PAIRS {
            format!("the rows of one record would make over {MAX_PAIRS} pairs in the join")
        } else if self.bytes > MAX_MIB << 20 {
            format!("one record would become over {MAX_MIB} MiB of rows")
        } else {
            format!("the rows of one record go through more than {MAX_WORK_MIB} MiB")
        })
    }
}
