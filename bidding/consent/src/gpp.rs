//! The GPP string: a header that lists section ids, then those sections, joined by `~`.

use crate::bits::{Bits, MAX_STRING_BYTES};
use crate::{tcf, us_privacy, us_sections};

const NONE_APPLIES: i64 = -1;
/// Stands for every id outside the table, since all of them have the same effect.
const UNKNOWN: usize = 0;
const TCF_EU: usize = 2;
const US_PRIVACY: usize = 6;
const TABLE_SIZE: usize = u32::BITS as usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Applicable {
    AllPresent,
    /// The sections that the request names, with a bit for each id.
    Named(u32),
}

impl Applicable {
    pub fn new(ids: &[i64]) -> Self {
        if ids.is_empty() {
            return Self::AllPresent;
        }
        Self::Named(
            ids.iter()
                .filter(|&&id| id != NONE_APPLIES)
                .fold(0, |named, &id| named | 1 << table_index(id)),
        )
    }

    pub fn names_any(self) -> bool {
        matches!(self, Self::Named(named) if named != 0)
    }

    pub fn names_tcf_eu(self) -> bool {
        self.names(TCF_EU)
    }

    fn names(self, id: usize) -> bool {
        matches!(self, Self::Named(named) if named >> id & 1 == 1)
    }
}

pub struct Gpp<'a> {
    sections: [Option<&'a str>; TABLE_SIZE],
}

impl<'a> Gpp<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        if text.len() > MAX_STRING_BYTES {
            return None;
        }
        let mut parts = text.split('~');
        let mut header = Bits::new(parts.next()?)?;
        header.expect(6, 3)?; // Type
        header.expect(6, 1)?; // Version
        let mut sections = [None; TABLE_SIZE];
        let mut last = 0;
        for _ in 0..header.int(12)? {
            let is_range = header.flag()?;
            let first = last + i64::from(header.fibonacci()?);
            last = if is_range { first + i64::from(header.fibonacci()?) } else { first };
            // However wide the range, this ends when the parts do.
            for id in first..=last {
                sections[table_index(id)] = Some(parts.next()?);
            }
        }
        parts.next().is_none().then_some(Self { sections })
    }

    pub fn tcf_eu(&self) -> Option<&'a str> {
        self.sections[TCF_EU]
    }

    pub fn permits(&self, applicable: Applicable) -> bool {
        self.sections.iter().enumerate().all(|(id, section)| match section {
            Some(text) if applicable == Applicable::AllPresent || applicable.names(id) => {
                section_permits(id, text)
            }
            _ => !applicable.names(id),
        })
    }

    /// Checks the US sections only. The GDPR rule checks the TCF EU section.
    pub fn permits_precise_location(&self, applicable: Applicable) -> bool {
        self.sections.iter().enumerate().all(|(id, section)| match section {
            _ if matches!(id, TCF_EU | US_PRIVACY) => true,
            Some(text) if applicable == Applicable::AllPresent || applicable.names(id) => {
                us_sections::read(id, text).is_some_and(|permits| permits.precise_location)
            }
            _ => true,
        })
    }
}

fn section_permits(id: usize, text: &str) -> bool {
    match id {
        // What it says is a matter for the GDPR rule.
        TCF_EU => tcf::permits(text, None).is_some(),
        US_PRIVACY => us_privacy::permits(text) == Some(true),
        _ => us_sections::read(id, text).is_some_and(|permits| permits.profile),
    }
}

fn table_index(id: i64) -> usize {
    usize::try_from(id).ok().filter(|&id| id < TABLE_SIZE).unwrap_or(UNKNOWN)
}
