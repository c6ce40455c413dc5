//! Finds a byte in a short text.

/// As `memchr`, which is faster on long texts, but whose call costs more than a key's whole scan.
#[inline]
pub fn find_in_short(byte: u8, text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // The lowest byte that equals `byte` becomes zero, and is the first to borrow.
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        let borrows = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if borrows != 0 {
            return Some(index * 8 + borrows.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|&own| own == byte).map(|at| words.len() * 8 + at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_memchr_beside_every_other_byte() {
        for (other, length) in (0..=255).flat_map(|other| (0..20).map(move |it| (other, it))) {
            for at in 0..=length {
                let text =
                    Vec::from_iter((0..length).map(|it| if it == at { b' ' } else { other }));
                assert_eq!(find_in_short(b' ', &text), memchr::memchr(b' ', &text), "{text:?}");
            }
        }
    }
}
