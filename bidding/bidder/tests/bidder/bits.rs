//! Builds consent strings. The end-to-end tests share this file.

/// Packs fields, each a value and its width in bits, into URL-safe base64.
pub fn encode(fields: &[(u64, usize)]) -> String {
    let bits =
        fields.iter().flat_map(|&(value, width)| (0..width).rev().map(move |at| value >> at & 1));
    let letter = |bits: &[u64]| {
        let index = (0..6).fold(0, |all, at| all * 2 + bits.get(at).unwrap_or(&0)) as usize;
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"[index] as char
    };
    Vec::from_iter(bits).chunks(6).map(letter).collect()
}
