//! The words of a command line.

/// Yields the runs of bytes between spaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Words<'a>(pub &'a [u8]);

impl<'a> Words<'a> {
    /// As `next`, and faster for a word as long as most keys.
    #[inline]
    pub fn next_key(&mut self) -> Option<&'a [u8]> {
        self.split(|rest| memchr::memchr(b' ', rest))
    }

    #[inline]
    pub fn end_in_noreply(mut self) -> bool {
        self.next_back() == Some(b"noreply")
    }

    #[inline]
    fn split(&mut self, find_space: impl FnOnce(&[u8]) -> Option<usize>) -> Option<&'a [u8]> {
        let rest = &self.0[self.0.iter().position(|&byte| byte != b' ')?..];
        let word;
        (word, self.0) = rest.split_at(find_space(rest).unwrap_or(rest.len()));
        Some(word)
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.split(|rest| rest.iter().position(|&byte| byte == b' '))
    }
}

impl DoubleEndedIterator for Words<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let rest = &self.0[..=self.0.iter().rposition(|&byte| byte != b' ')?];
        let start = rest.iter().rposition(|&byte| byte == b' ').map_or(0, |space| space + 1);
        self.0 = &rest[..start];
        Some(&rest[start..])
    }
}
