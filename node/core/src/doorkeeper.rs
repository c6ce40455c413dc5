//! Tells which keys are read again with no write between, in a bit for each.

use roost_model::Place;

const BITS: usize = 1 << 20;
/// With more bits set than this, too many keys would pass on another's.
const MAX_SET: usize = BITS / 4;

/// It takes no memory until it is used.
#[derive(Default)]
pub(crate) struct Doorkeeper {
    words: Vec<u64>,
    set: usize,
}

impl Doorkeeper {
    /// True each second time that it is asked about a key.
    pub fn admits(&mut self, place: Place) -> bool {
        if self.words.is_empty() || self.set >= MAX_SET {
            *self = Self { words: vec![0; BITS / 64], set: 0 };
        }
        let (word, bit) = bit_of(place);
        let was_set = self.words[word] & bit != 0;
        self.words[word] ^= bit;
        self.set = if was_set { self.set - 1 } else { self.set + 1 };
        was_set
    }

    pub fn forget(&mut self, place: Place) {
        let (word, bit) = bit_of(place);
        if let Some(word) = self.words.get_mut(word).filter(|word| **word & bit != 0) {
            *word ^= bit;
            self.set -= 1;
        }
    }
}

fn bit_of(place: Place) -> (usize, u64) {
    let index = place.tag as usize % BITS;
    (index / 64, 1 << (index % 64))
}
