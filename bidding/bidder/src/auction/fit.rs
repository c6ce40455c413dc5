//! Whether a creative suits the player or the place that would show it.

use crate::campaigns::Creative;
use crate::native::can_fill;
use crate::reason::{Reason, demand};
use crate::request::{Blocks, Format, Media};

/// What a creative does not declare, no list blocks.
pub(super) fn check_creative(
    creative: &Creative,
    media: &Media<'_>,
    blocks: &Blocks<'_>,
) -> Result<(), Reason> {
    let is_blocked = |attribute| media.blocked_attributes.contains(attribute);
    demand(!creative.attributes.iter().any(is_blocked), Reason::Attribute)?;
    demand(
        creative.banner_type.is_none_or(|it| !media.blocked_types.contains(&it)),
        Reason::BannerType,
    )?;
    let mut supported = creative.mimes.iter().map(|mime| media.mimes.allows(Some(mime)));
    let has_mimes = match creative.format {
        // A player picks one of the files, and a banner loads them all.
        Format::Video | Format::Audio => supported.any(|is_supported| is_supported),
        Format::Banner(_) | Format::Native => supported.all(|is_supported| is_supported),
    };
    demand(has_mimes, Reason::Mimes)?;
    demand(creative.apis.iter().all(|api| media.apis.contains(api)), Reason::Api)?;
    let is_spoken = |protocol| media.protocols.is_empty() || media.protocols.contains(&protocol);
    demand(creative.protocol.is_none_or(is_spoken), Reason::Protocol)?;
    let linearity = media.linearity.filter(|_| creative.format == Format::Video);
    demand(linearity.is_none_or(|it| it == creative.linearity), Reason::Linearity)?;
    demand(creative.duration.is_none_or(|it| media.allows_duration(it)), Reason::Duration)?;
    demand(
        creative.language.as_ref().is_none_or(|it| blocks.allows_language(it)),
        Reason::Language,
    )?;
    let is_filled = || media.native.as_ref().is_some_and(|it| can_fill(it, &creative.assets));
    demand(creative.format != Format::Native || is_filled(), Reason::Assets)
}
