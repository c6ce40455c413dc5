//! Reads big-endian fields straight from base64 text. A read past the end gives `None`.

/// Bounds the time that one string can take.
pub const MAX_STRING_BYTES: usize = 16 * 1024;

const BITS_PER_CHARACTER: usize = 6;
const NOT_BASE64: u8 = 0xff;

const SEXTETS: [u8; 256] = {
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let mut sextets = [NOT_BASE64; 256];
    let mut value = 0;
    while value < alphabet.len() {
        sextets[alphabet[value] as usize] = value as u8;
        value += 1;
    }
    // The GPP specification asks for URL-safe text, but prints the table with these two.
    sextets[b'+' as usize] = 62;
    sextets[b'/' as usize] = 63;
    sextets
};

/// The longest Fibonacci code that is read, which is enough for any 16-bit number.
const MAX_FIBONACCI_BITS: usize = 24;

#[derive(Clone, Copy)]
pub struct Bits<'a> {
    text: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        let text = text.trim_end_matches('=').as_bytes();
        let union = text.iter().fold(0, |union, &character| union | sextet(character));
        (union != NOT_BASE64).then_some(Self { text, position: 0 })
    }

    pub fn skip(&mut self, width: usize) -> Option<()> {
        self.position += width;
        (self.position.div_ceil(BITS_PER_CHARACTER) <= self.text.len()).then_some(())
    }

    /// Reads an unsigned integer of at most 24 bits.
    pub fn int(&mut self, width: usize) -> Option<u32> {
        let end = self.position + width;
        let characters =
            self.text.get(self.position / BITS_PER_CHARACTER..end.div_ceil(BITS_PER_CHARACTER))?;
        let window = characters
            .iter()
            .fold(0, |window, &next| window << BITS_PER_CHARACTER | u32::from(sextet(next)));
        self.position = end;
        Some(window >> (end.next_multiple_of(BITS_PER_CHARACTER) - end) & ((1 << width) - 1))
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.int(1)? == 1)
    }

    pub fn expect(&mut self, width: usize, value: u32) -> Option<()> {
        (self.int(width)? == value).then_some(())
    }

    pub fn fibonacci(&mut self) -> Option<u32> {
        let (mut sum, mut weight, mut next_weight, mut previous) = (0, 1, 2, false);
        for _ in 0..MAX_FIBONACCI_BITS {
            let bit = self.flag()?;
            if bit && previous {
                return Some(sum);
            }
            sum += weight * u32::from(bit);
            (weight, next_weight, previous) = (next_weight, weight + next_weight, bit);
        }
        None
    }

    pub fn has_set_bit_after(mut self, width: usize) -> bool {
        self.position += width;
        std::iter::from_fn(|| self.flag()).any(|bit| bit)
    }
}

fn sextet(character: u8) -> u8 {
    SEXTETS[usize::from(character)]
}
