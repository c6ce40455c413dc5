//! Builds strings field by field, as the specifications list them.

use crate::VENDOR;

pub const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

#[derive(Default)]
pub struct Writer(Vec<bool>);

impl Writer {
    pub fn int(&mut self, width: usize, value: u64) -> &mut Self {
        self.0.extend((0..width).rev().map(|bit| value >> bit & 1 == 1));
        self
    }

    pub fn fibonacci(&mut self, mut value: u64) -> &mut Self {
        let pairs = std::iter::successors(Some((1, 2)), |&(low, high)| Some((high, low + high)));
        let weights: Vec<u64> =
            pairs.map(|pair| pair.0).take_while(|&weight| weight <= value).collect();
        let mut code = vec![true];
        for weight in weights.into_iter().rev() {
            code.push(weight <= value);
            value %= weight;
        }
        self.0.extend(code.iter().rev());
        self
    }

    /// Each digit is a two-bit answer. Spaces are for the reader.
    pub fn answers(&mut self, digits: &str) -> &mut Self {
        digits
            .chars()
            .filter_map(|digit| digit.to_digit(4))
            .fold(self, |writer, answer| writer.int(2, answer.into()))
    }

    fn ranges(&mut self, ranges: &[(u16, u16)]) -> &mut Self {
        self.int(12, ranges.len() as u64);
        for &(first, last) in ranges {
            self.int(1, (first != last).into()).int(16, first.into());
            if first != last {
                self.int(16, last.into());
            }
        }
        self
    }

    fn vendors(&mut self, vendors: &Vendors) -> &mut Self {
        match vendors {
            Vendors::Bitfield(ids) => {
                let max = ids.iter().copied().max().unwrap_or(0);
                self.int(16, max.into()).int(1, 0).0.extend((1..=max).map(|id| ids.contains(&id)));
                self
            }
            Vendors::Ranges(ranges) => {
                let max = ranges.iter().map(|range| range.1).max().unwrap_or(0);
                self.int(16, max.into()).int(1, 1).ranges(ranges)
            }
        }
    }

    pub fn text(&self) -> String {
        let sextet = |bits: &[bool]| {
            (0..6).fold(0, |sum, at| sum * 2 + usize::from(bits.get(at) == Some(&true)))
        };
        self.0.chunks(6).map(|bits| char::from(ALPHABET[sextet(bits)])).collect()
    }
}

pub enum Vendors {
    Bitfield(Vec<u16>),
    Ranges(Vec<(u16, u16)>),
}

pub struct Restriction {
    pub purpose: u64,
    pub kind: u64,
    pub vendors: Vec<(u16, u16)>,
}

pub struct Tcf {
    pub version: u64,
    pub policy: u64,
    pub service_specific: bool,
    pub special_features: Vec<u64>,
    pub purposes: Vec<u64>,
    pub legitimate_purposes: Vec<u64>,
    pub purpose_one_treatment: bool,
    pub vendors: Vendors,
    pub legitimate_vendors: Vendors,
    pub restrictions: Vec<Restriction>,
}

/// A core string that gives exactly the consents we need, after `change`.
pub fn tcf(change: impl FnOnce(&mut Tcf)) -> String {
    let mut tcf = Tcf {
        version: 2,
        policy: 5,
        service_specific: true,
        special_features: vec![],
        purposes: vec![1, 3, 4],
        legitimate_purposes: vec![],
        purpose_one_treatment: false,
        vendors: Vendors::Bitfield(vec![VENDOR]),
        legitimate_vendors: Vendors::Bitfield(vec![]),
        restrictions: vec![],
    };
    change(&mut tcf);
    let mask = |purposes: &[u64]| purposes.iter().map(|purpose| 1 << (24 - purpose)).sum();
    let (deciseconds, cmp, language, country) = (17_750_016_000, 31, 4 << 6 | 13, 3 << 6 | 4);
    let mut writer = Writer::default();
    writer
        .int(6, tcf.version)
        .int(36, deciseconds)
        .int(36, deciseconds)
        .int(12, cmp)
        .int(12, 1)
        .int(6, 1);
    writer
        .int(12, language)
        .int(12, 126)
        .int(6, tcf.policy)
        .int(1, tcf.service_specific.into())
        .int(1, 0)
        .int(12, tcf.special_features.iter().map(|feature| 1 << (12 - feature)).sum());
    writer.int(24, mask(&tcf.purposes)).int(24, mask(&tcf.legitimate_purposes));
    writer.int(1, tcf.purpose_one_treatment.into()).int(12, country);
    writer
        .vendors(&tcf.vendors)
        .vendors(&tcf.legitimate_vendors)
        .int(12, tcf.restrictions.len() as u64);
    for restriction in &tcf.restrictions {
        writer.int(6, restriction.purpose).int(2, restriction.kind).ranges(&restriction.vendors);
    }
    writer.text()
}

pub fn consenting_tcf() -> String {
    tcf(|_| ())
}

pub fn refusing_tcf() -> String {
    tcf(|tcf| tcf.purposes.clear())
}

pub fn disclosed(vendors: Vendors) -> String {
    Writer::default().int(3, 1).vendors(&vendors).text()
}

pub fn us_core(version: u64, answers: &str) -> String {
    Writer::default().int(6, version).answers(answers).text()
}

pub fn gpp(sections: &[(u64, &str)]) -> String {
    let mut header = Writer::default();
    header.int(6, 3).int(6, 1).int(12, sections.len() as u64);
    let mut last = 0;
    for &(id, _) in sections {
        header.int(1, 0).fibonacci(id - last);
        last = id;
    }
    sections.iter().fold(header.text(), |text, (_, section)| text + "~" + section)
}
