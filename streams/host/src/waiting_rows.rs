//! The rows that a query has made and its worker has yet to ask for.

use std::collections::VecDeque;

use parking_lot::Mutex;
use roost_memory::Charge;
use roost_streams_model::workers::QueryRow;

/// With this much waiting, the query takes no further event.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

pub(crate) struct WaitingRows {
    /// The rows come with the bytes that they take.
    rows: Mutex<(VecDeque<QueryRow>, usize)>,
    charge: Charge,
}

impl WaitingRows {
    pub fn new(charge: Charge) -> Self {
        Self { rows: Mutex::default(), charge }
    }

    pub fn bytes(&self) -> usize {
        self.rows.lock().1
    }

    pub fn add(&self, row: QueryRow) {
        let (rows, bytes) = &mut *self.rows.lock();
        *bytes += size_of_row(&row);
        self.charge.set(*bytes);
        rows.push_back(row);
    }

    /// Returns a page, and the time of the first row that is left.
    pub fn take_page(&self) -> (Vec<QueryRow>, Option<i64>) {
        let (rows, bytes) = &mut *self.rows.lock();
        let (mut page, before) = (Vec::new(), *bytes);
        while let Some(row) = rows.pop_front_if(|_| before - *bytes < PAGE_BYTES) {
            *bytes -= size_of_row(&row);
            page.push(row);
        }
        self.charge.set(*bytes);
        (page, rows.front().map(|row| row.time_ms))
    }
}

fn size_of_row(row: &QueryRow) -> usize {
    size_of::<QueryRow>() + row.id.len() + row.json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_leave_in_pages_and_count_until_then() {
        let row = |time_ms| QueryRow { time_ms, id: "a".into(), json: "x".repeat(PAGE_BYTES / 2) };
        let budget = roost_memory::Budget::new(usize::MAX);
        let waiting = WaitingRows::new(budget.open_account().charge());
        (1..=4).for_each(|time| waiting.add(row(time)));
        assert!(budget.used() > 2 * PAGE_BYTES);
        assert_eq!(waiting.take_page(), (vec![row(1), row(2)], Some(3)));
        assert_eq!(waiting.take_page(), (vec![row(3), row(4)], None));
        assert_eq!((waiting.bytes(), budget.used()), (0, 0));
    }
}
