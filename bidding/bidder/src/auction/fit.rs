//! Whether a creative suits the player or the place that would show it.

use crate::campaigns::Creative;
use crate::native::can_fill;
use crate::reason::{Reason, require};
use crate::request::{Blocks, Format, Media};

/// Checks a creative against an impression's lists. What it does not declare is never blocked.
pub(super) fn check_creative(
    creative: &Creative,
    media: &Media<'_>,
    blocks: &Blocks<'_>,
) -> Result<(), Reason> {
    let is_blocked = |attribute| media.blocked_attributes.contains(attribute);
    require(!creative.attributes.iter().any(is_blocked), Reason::Attribute)?;
    require(
        creative.banner_type.is_none_or(|it| !media.blocked_types.contains(&it)),
        Reason::BannerType,
    )?;
    let mut supported = creative.mimes.iter().map(|mime| media.mimes.allows(Some(mime)));
    let has_mimes = match creative.format {
        // A player picks one of the files, and a banner loads them all.
        Format::Video | Format::Audio => supported.any(|is_supported| is_supported),
        _ => supported.all(|is_supported| is_supported),
    };
    require(has_mimes, Reason::Mimes)?;
    require(creative.apis.iter().all(|api| media.apis.contains(api)), Reason::Api)?;
    let is_spoken = |protocol| media.protocols.is_empty() || media.protocols.contains(&protocol);
    require(creative.protocol.is_none_or(is_spoken), Reason::Protocol)?;
    let linearity = media.linearity.filter(|_| creative.format == Format::Video);
    require(linearity.is_none_or(|it| it == creative.linearity), Reason::Linearity)?;
    require(creative.duration.is_none_or(|it| media.allows_duration(it)), Reason::Duration)?;
    let is_playable = |rate| media.bitrates.as_ref().is_some_and(|range| range.contains(rate));
    require(
        creative.bitrates.is_empty() || creative.bitrates.iter().any(is_playable),
        Reason::Bitrate,
    )?;
    require(
        creative.language.as_ref().is_none_or(|it| blocks.allows_language(it)),
        Reason::Language,
    )?;
    let is_filled = || media.native.as_ref().is_some_and(|it| can_fill(it, &creative.assets));
    require(creative.format != Format::Native || is_filled(), Reason::Assets)
}
