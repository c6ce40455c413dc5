//! The TC string of TCF v2. Vendor lists are searched in place: expanded, a few bytes can mean 65,535 ids.

use crate::bits::{Bits, MAX_STRING_BYTES};

/// The TCF purposes that bidding needs: use storage, build an ad profile, and choose ads by it.
const NEEDED_PURPOSES: [u32; 3] = [1, 3, 4];

/// The one type of publisher restriction that leaves a consent standing.
const REQUIRE_CONSENT: u32 = 1;

const DISCLOSED_VENDORS: u32 = 1;
const ALLOWED_VENDORS: u32 = 2;
const PUBLISHER_PURPOSES: u32 = 3;

pub fn permits(text: &str, vendor: Option<u16>) -> Option<bool> {
    if text.len() > MAX_STRING_BYTES {
        return None;
    }
    // Ids start at 1. Without one, the string is still read, to learn whether it can be.
    let vendor = u32::from(vendor.unwrap_or(0));
    let mut segments = text.split('.').map(Bits::new);
    let mut permitted = core_permits(segments.next()??, vendor)?;
    for segment in segments {
        permitted &= later_segment_permits(segment?, vendor)?;
    }
    Some(permitted && vendor != 0)
}

/// Whether the user has opted in to special feature 1, "Use precise geolocation data".
pub fn has_precise_location(text: &str) -> Option<bool> {
    let mut bits = Bits::new(text.split('.').next()?)?;
    bits.expect(6, 2)?; // Version
    bits.skip(134)?; // Created to UseNonStandardTexts
    bits.flag()
}

fn core_permits(mut bits: Bits<'_>, vendor: u32) -> Option<bool> {
    bits.expect(6, 2)?; // Version
    bits.skip(132)?; // Created to TcfPolicyVersion
    let service_specific = bits.flag()?;
    bits.skip(13)?; // UseNonStandardTexts, SpecialFeatureOptIns
    let purposes = bits.int(24)?;
    bits.skip(37)?; // PurposesLITransparency to PublisherCC
    let vendor_consent = list_has(&mut bits, vendor)?;
    let _legitimate_interest = list_has(&mut bits, vendor)?;
    let restricted = is_restricted(&mut bits, vendor)?;
    let purpose_consent = NEEDED_PURPOSES.iter().all(|purpose| purposes >> (24 - purpose) & 1 == 1);
    Some(service_specific && purpose_consent && vendor_consent && !restricted)
}

fn is_restricted(bits: &mut Bits<'_>, vendor: u32) -> Option<bool> {
    let mut restricted = false;
    for _ in 0..bits.int(12)? {
        let (purpose, restriction) = (bits.int(6)?, bits.int(2)?);
        restricted |= ranges_have(bits, vendor)?
            && NEEDED_PURPOSES.contains(&purpose)
            && restriction != REQUIRE_CONSENT;
    }
    Some(restricted)
}

fn later_segment_permits(mut bits: Bits<'_>, vendor: u32) -> Option<bool> {
    match bits.int(3)? {
        DISCLOSED_VENDORS => {
            // An encoder that was told nothing about disclosure writes an empty list.
            let is_empty = { bits }.int(16)? == 0;
            Some(list_has(&mut bits, vendor)? || is_empty)
        }
        ALLOWED_VENDORS | PUBLISHER_PURPOSES => Some(true),
        _ => None,
    }
}

fn list_has(bits: &mut Bits<'_>, vendor: u32) -> Option<bool> {
    let max_vendor = bits.int(16)?;
    if bits.flag()? {
        return ranges_have(bits, vendor);
    }
    let mut bitfield = *bits;
    bits.skip(max_vendor as usize)?;
    if !(1..=max_vendor).contains(&vendor) {
        return Some(false);
    }
    bitfield.skip(vendor as usize - 1)?;
    bitfield.flag()
}

fn ranges_have(bits: &mut Bits<'_>, vendor: u32) -> Option<bool> {
    let mut found = false;
    for _ in 0..bits.int(12)? {
        let is_range = bits.flag()?;
        let first = bits.int(16)?;
        let last = if is_range { bits.int(16)? } else { first };
        if last < first {
            return None;
        }
        found |= (first..=last).contains(&vendor);
    }
    Some(found)
}
