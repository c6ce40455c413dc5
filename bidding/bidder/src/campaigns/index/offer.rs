//! What the index lists.

/// One creative of one campaign. Offers sort by the campaign's rank, so by falling price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Offer {
    rank: u32,
    creative: u32,
}

impl Offer {
    pub fn new(rank: usize, creative: usize) -> Self {
        Self { rank: rank as u32, creative: creative as u32 }
    }

    pub fn rank(self) -> usize {
        self.rank as usize
    }

    pub fn creative(self) -> usize {
        self.creative as usize
    }
}
