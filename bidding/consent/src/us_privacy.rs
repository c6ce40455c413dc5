//! The US Privacy string: version, notice given, opted out of sale, and covered by the LSPA.

pub fn permits(text: &str) -> Option<bool> {
    match text.as_bytes() {
        // Only here, where the law does not apply, may the opt-out be a hyphen.
        b"1---" => Some(true),
        [b'1', b'Y' | b'N' | b'-', opted_out @ (b'Y' | b'N'), b'Y' | b'N' | b'-'] => {
            Some(*opted_out == b'N')
        }
        _ => None,
    }
}
