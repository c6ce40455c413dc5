//! Fills a native request's assets from a creative.

use serde_json::{Value, json};

use crate::campaigns::{Assets, Image};
use crate::request::{Asset, IMAGE_METHOD, IMPRESSION_EVENT, NativeRequest};

enum AssetValue<'c> {
    Title(&'c str),
    Image(&'c Image),
    Data(&'c str),
}

/// Whether it has every required asset, and one at least.
pub(crate) fn can_fill(request: &NativeRequest, assets: &Assets) -> bool {
    let is_filled = |asset: &Asset| asset_value(asset, assets).is_some();
    request.assets.iter().all(|wanted| !wanted.is_required || is_filled(&wanted.asset))
        && request.assets.iter().any(|wanted| is_filled(&wanted.asset))
}

pub(crate) fn markup(
    request: &NativeRequest,
    assets: &Assets,
    click_url: &str,
    bill_url: &str,
) -> String {
    let filled = request.assets.iter().filter_map(|wanted| {
        Some(match asset_value(&wanted.asset, assets)? {
            AssetValue::Title(text) => json!({"id": wanted.id, "title": {"text": text}}),
            AssetValue::Data(value) => json!({"id": wanted.id, "data": {"value": value}}),
            AssetValue::Image(Image { url, size, .. }) => {
                json!({"id": wanted.id, "img": {"url": url, "w": size.width, "h": size.height}})
            }
        })
    });
    let mut response = json!({"assets": Value::from_iter(filled), "link": {"url": click_url}});
    if request.has_event_tracker {
        response["eventtrackers"] =
            json!([{"event": IMPRESSION_EVENT, "method": IMAGE_METHOD, "url": bill_url}]);
    } else {
        response["imptrackers"] = json!([bill_url]);
    }
    if request.is_wrapped { json!({"native": response}) } else { response }.to_string()
}

/// Finds the creative's value for an asset. Text that is too long is left out, not cut.
fn asset_value<'c>(asset: &Asset, assets: &'c Assets) -> Option<AssetValue<'c>> {
    let fits =
        |text: &str, most: &Option<u32>| most.is_none_or(|it| text.chars().count() <= it as usize);
    match asset {
        Asset::Title { most } => {
            assets.title.as_deref().filter(|it| fits(it, most)).map(AssetValue::Title)
        }
        Asset::Data { kind, most } => {
            let found =
                assets.data.iter().find(|(own, text)| Some(*own) == *kind && fits(text, most));
            found.map(|(_, text)| AssetValue::Data(text))
        }
        Asset::Image { kind, width, height, mimes } => {
            let is_wanted = |image: &&Image| {
                kind.is_none_or(|kind| kind == image.kind)
                    && width.allows(image.size.width)
                    && height.allows(image.size.height)
                    && (mimes.is_empty() || image.mime.as_ref().is_none_or(|it| mimes.contains(it)))
            };
            assets.images.iter().find(is_wanted).map(AssetValue::Image)
        }
        Asset::Other => None,
    }
}
