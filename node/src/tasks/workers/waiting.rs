//! The rows that a query has made and its worker has yet to ask for.

use std::collections::VecDeque;

use parking_lot::Mutex;
use roost_model::workers::QueryRow;

/// With this much waiting, the query takes no further event.
pub(in crate::tasks) const PAGE_BYTES: usize = 1 << 20;

pub(in crate::tasks) struct WaitingRows {
    /// With their bytes.
    rows: Mutex<(VecDeque<QueryRow>, usize)>,
    /// A run cannot be stopped halfway.
    max_bytes: usize,
}

impl WaitingRows {
    pub fn new(max_bytes: usize) -> Self {
        Self { rows: Mutex::default(), max_bytes: max_bytes.saturating_add(PAGE_BYTES) }
    }

    pub fn bytes(&self) -> usize {
        self.rows.lock().1
    }

    pub fn add(&self, row: QueryRow) -> Result<(), String> {
        let (rows, bytes) = &mut *self.rows.lock();
        if *bytes >= self.max_bytes {
            return Err("the query gave more rows at once than `flow.memory` holds".into());
        }
        *bytes += size_of_row(&row);
        rows.push_back(row);
        Ok(())
    }

    /// With the time of the first row that is left.
    pub fn take_page(&self) -> (Vec<QueryRow>, Option<i64>) {
        let (rows, bytes) = &mut *self.rows.lock();
        let (mut page, before) = (Vec::new(), *bytes);
        while let Some(row) = rows.pop_front_if(|_| before - *bytes < PAGE_BYTES) {
            *bytes -= size_of_row(&row);
            page.push(row);
        }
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
    fn rows_leave_in_pages_and_are_refused_past_the_limit() {
        let row = |time_ms| QueryRow { time_ms, id: "a".into(), json: "x".repeat(PAGE_BYTES / 2) };
        let waiting = WaitingRows::new(PAGE_BYTES);
        assert_eq!(
            [1, 2, 3, 4, 5].map(|time| waiting.add(row(time)).is_ok()),
            [true, true, true, true, false]
        );
        assert_eq!(waiting.take_page(), (vec![row(1), row(2)], Some(3)));
        assert_eq!(waiting.take_page(), (vec![row(3), row(4)], None));
        assert_eq!(waiting.bytes(), 0);
    }
}
