//! The state of one `top`.

use std::collections::BTreeMap;

use crate::row::{Changes, Order, Row};

/// The first rows and all the rest, as any of those may move up.
#[derive(Default)]
pub(super) struct Top {
    first: BTreeMap<Order, Row>,
    rest: BTreeMap<Order, Row>,
}

impl Top {
    pub fn apply(&mut self, count: usize, changes: Changes) -> Changes {
        let mut result = Changes::default();
        for row in changes.removed {
            self.rest.remove(&row.order);
            result.removed.extend(self.first.remove(&row.order));
        }
        self.rest.extend(changes.added.into_iter().map(|row| (row.order.clone(), row)));
        while let Some(best) = self.rest.first_entry() {
            let is_full = self.first.len() == count;
            if is_full && self.first.last_key_value().is_some_and(|(worst, _)| worst < best.key()) {
                break;
            }
            let (order, row) = best.remove_entry();
            if is_full && let Some((order, worst)) = self.first.pop_last() {
                result.removed.push(worst.clone());
                self.rest.insert(order, worst);
            }
            result.added.push(row.clone());
            self.first.insert(order, row);
        }
        result
    }
}
