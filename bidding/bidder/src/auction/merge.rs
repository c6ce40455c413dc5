//! Reads ordered lists of offers as one, only as far as it is asked to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::campaigns::Offer;

pub(super) struct Merged<'a> {
    /// What follows each list's front.
    rests: Vec<&'a [Offer]>,
    fronts: BinaryHeap<Reverse<(Offer, usize)>>,
}

impl<'a> Merged<'a> {
    pub fn of(mut lists: Vec<&'a [Offer]>) -> Self {
        // An array in a request can name one list many times.
        lists.retain(|list| !list.is_empty());
        lists.sort_unstable_by_key(|list| list.as_ptr());
        lists.dedup_by_key(|list| list.as_ptr());
        let mut merged = Self { fronts: BinaryHeap::with_capacity(lists.len()), rests: lists };
        (0..merged.rests.len()).for_each(|list| merged.advance(list));
        merged
    }

    fn advance(&mut self, list: usize) {
        if let Some(offer) = self.rests[list].split_off_first() {
            self.fronts.push(Reverse((*offer, list)));
        }
    }
}

impl Iterator for Merged<'_> {
    type Item = Offer;

    fn next(&mut self) -> Option<Offer> {
        let Reverse((offer, list)) = self.fronts.pop()?;
        self.advance(list);
        Some(offer)
    }
}
