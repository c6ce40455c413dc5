//! The US national and state sections of GPP. Each has a core of two-bit answers, then optional subsections.

use crate::bits::Bits;

const NATIONAL: usize = 7;
const CALIFORNIA: usize = 8;
const OREGON: usize = 15;
const MARYLAND: usize = 24;
const RHODE_ISLAND: usize = 27;

/// "Opted out" in an opt-out, and "no consent" in a consent.
const REFUSED: u32 = 1;
const UNDEFINED: u32 = 3;
const GPC_SUBSECTION: u32 = 1;
const NATIONAL_V1_ANSWER_BITS: usize = 54;

/// How many answers of each kind a core has, in this order: notices, opt-outs, sensitive data,
/// known child, and the rest.
type Layout = [usize; 5];

#[derive(Clone, Copy)]
pub struct Permits {
    pub profile: bool,
    pub precise_location: bool,
}

/// Reads a US section. Returns `None` if it is unreadable, or `id` is not a US section's.
pub fn read(id: usize, text: &str) -> Option<Permits> {
    let mut segments = text.split('.').map(Bits::new);
    if (MARYLAND..=RHODE_ISLAND).contains(&id) {
        return read_headed_section(id, segments);
    }
    let mut core = segments.next()??;
    let version = core.int(6)?;
    let layout = match (id, version) {
        // Some releases of the IAB's library write version 2's fields under version 1.
        (NATIONAL, 1) if !core.has_set_bit_after(NATIONAL_V1_ANSWER_BITS) => [6, 3, 12, 2, 4],
        (NATIONAL, 1 | 2) => [6, 3, 16, 3, 4],
        (_, 1) => state_layout(id)?,
        _ => return None,
    };
    let mut permits = read_answers(id, core, layout)?;
    for subsection in segments {
        permits.profile &= gpc_permits(subsection?)?;
    }
    Some(permits)
}

/// Which kind of sensitive data precise geolocation is, from 1. Colorado has only seven kinds, and
/// it is not among them.
fn location_number(id: usize) -> usize {
    match id {
        CALIFORNIA => 3,
        OREGON => 11,
        _ => 8,
    }
}

fn state_layout(id: usize) -> Option<Layout> {
    Some(match id {
        8 => [3, 2, 9, 2, 4],   // California
        9 => [3, 2, 8, 1, 3],   // Virginia
        10 => [3, 2, 7, 1, 3],  // Colorado
        11 => [4, 2, 8, 1, 3],  // Utah
        12 => [3, 2, 8, 3, 3],  // Connecticut
        13 => [3, 2, 8, 3, 4],  // Florida
        14 => [3, 2, 8, 3, 4],  // Montana
        15 => [3, 2, 11, 3, 4], // Oregon
        16 => [3, 2, 8, 1, 4],  // Texas
        17 => [3, 2, 9, 5, 4],  // Delaware
        18 => [4, 2, 8, 1, 3],  // Iowa
        19 => [3, 2, 8, 1, 4],  // Nebraska
        20 => [3, 2, 8, 3, 4],  // New Hampshire
        21 => [3, 2, 10, 5, 4], // New Jersey
        22 => [3, 2, 8, 1, 4],  // Tennessee
        23 => [3, 2, 8, 1, 4],  // Minnesota
        _ => return None,
    })
}

/// Reads the section of Maryland, Indiana, Kentucky or Rhode Island. Their specifications put a header
/// before the core, and the IAB's JavaScript library leaves it out.
fn read_headed_section<'a>(
    id: usize,
    mut segments: impl Iterator<Item = Option<Bits<'a>>>,
) -> Option<Permits> {
    let mut core = segments.next()??;
    let mut announced = None;
    // A header starts with the section's id, and a core with the MSPA's version, which is far lower.
    if { core }.int(6)? as usize >= MARYLAND {
        announced = Some(header_announces_subsection(id, core)?);
        core = segments.next()??;
    }
    let subsection = segments.next();
    if segments.next().is_some()
        || announced.is_some_and(|announced| announced != subsection.is_some())
    {
        return None;
    }
    core.skip(6)?; // MspaVersion
    // Two answers about the MSPA come first, and count as notices here.
    let layout = if id == MARYLAND { [5, 2, 0, 0, 1] } else { [5, 2, 0, 1, 1] };
    let mut permits = read_answers(id, core, layout)?;
    match subsection {
        None => {}
        Some(gpc) if id == MARYLAND => permits.profile &= gpc_permits(gpc?)?,
        Some(sensitive_data) => {
            permits.precise_location =
                read_answers(id, sensitive_data?, [0, 0, 8, 0, 0])?.precise_location;
        }
    }
    Some(permits)
}

fn header_announces_subsection(id: usize, mut header: Bits<'_>) -> Option<bool> {
    header.expect(6, id as u32)?;
    header.expect(6, 1)?; // Version
    // The core is not listed, as Fibonacci coding has no 0. That leaves only subsection 1.
    match header.int(12)? {
        0 => Some(false),
        1 => (!header.flag()? && header.fibonacci()? == 1).then_some(true),
        _ => None,
    }
}

fn read_answers(
    id: usize,
    mut bits: Bits<'_>,
    [notices, opt_outs, sensitive_data, known_child, rest]: Layout,
) -> Option<Permits> {
    // A bit for each of the next answers that is a refusal, from bit 1.
    let mut refusals = |count: usize| {
        (1..=count).try_fold(0u32, |refusals, number| {
            let answer = bits.int(2).filter(|&answer| answer != UNDEFINED)?;
            Some(refusals | u32::from(answer == REFUSED) << number)
        })
    };
    refusals(notices)?;
    let (opted_out, sensitive) = (refusals(opt_outs)?, refusals(sensitive_data)?);
    let for_a_child = refusals(known_child)?;
    refusals(rest)?;
    Some(Permits {
        profile: opted_out == 0 && for_a_child == 0,
        precise_location: sensitive >> location_number(id) & 1 == 0,
    })
}

fn gpc_permits(mut bits: Bits<'_>) -> Option<bool> {
    bits.expect(2, GPC_SUBSECTION)?;
    Some(!bits.flag()?)
}
