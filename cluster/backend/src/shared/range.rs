//! Runs of keys in byte order.

/// From `start`, up to and without `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Vec<u8>,
    /// `None` is the end of all keys.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// The keys that start with `prefix` and follow `after`.
    pub fn new(prefix: &[u8], after: Option<&[u8]>) -> Self {
        let last = prefix.iter().rposition(|&byte| byte != u8::MAX);
        let end = last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        let mut start = prefix.to_vec();
        if let Some(after) = after {
            start = start.max([after, &[0]].concat());
        }
        // An inverted range makes `BTreeMap` panic.
        if let Some(end) = end.as_ref().filter(|&end| *end < start) {
            start.clone_from(end);
        }
        Self { start, end }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_ends_where_its_prefix_does() {
        let range = |start: &[u8], end: Option<&[u8]>| KeyRange {
            start: start.to_vec(),
            end: end.map(<[u8]>::to_vec),
        };
        assert_eq!(KeyRange::new(&[1, 255], None), range(&[1, 255], Some(&[2])));
        assert_eq!(KeyRange::new(&[255, 255], Some(&[3])), range(&[255, 255], None));
        assert_eq!(KeyRange::new(&[1], Some(&[1, 7])), range(&[1, 7, 0], Some(&[2])));
        assert_eq!(KeyRange::new(&[1], Some(&[9])), range(&[2], Some(&[2])));
    }
}
