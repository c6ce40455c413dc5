//! Writes campaigns as TOML.

/// The task that counts the impressions that [`cap`] reads.
pub const IMPRESSIONS_TASK: &str = r#"register task Impressions {
  window("impressions", range 24 hours, every event)
  -> filter not isnull($.user)
  -> group by u = $.user, c = $.campaign into {user: u, key: c, value: count($)}
  -> tofeature("impressions_24h");
}"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Creative {
    Banner((u32, u32)),
    Video { seconds: u32 },
    Audio,
    Native,
}

/// Writes one campaign. `terms` are the lines of TOML that set its price and its limits.
pub fn toml(id: &str, advertiser: &str, terms: &[String], creatives: &[Creative]) -> String {
    let mut lines = vec![format!("[[campaign]]\nid = \"{id}\"\nadomain = \"{advertiser}\"")];
    lines.extend_from_slice(terms);
    for (number, creative) in creatives.iter().enumerate() {
        let landing = format!("landing = \"https://{advertiser}/\"");
        lines.push(format!("[[campaign.creative]]\nid = \"{id}-{number}\"\n{landing}"));
        lines.push(creative.fields(&format!("https://{advertiser}/{id}-{number}")));
    }
    lines.join("\n") + "\n\n"
}

/// Has the markup of each creative in the text bill its impression.
pub fn with_pixels(toml: &str) -> String {
    let banners = toml.replace("</a>", "</a><img src=\"${ROOST_BILL_URL}\">");
    banners.replace("</InLine>", "<Impression>${ROOST_BILL_URL}</Impression></InLine>")
}

pub fn cap(max: u32) -> String {
    format!("frequency_cap = {{ feature = \"impressions_24h\", max = {max} }}")
}

pub fn in_country(country: &str) -> String {
    format!("$.request.device.geo.country == \"{country}\"")
}

impl Creative {
    fn fields(self, asset: &str) -> String {
        let timed = |kind: &str, seconds: u32| {
            format!(
                "kind = \"{kind}\"\nmimes = [\"{kind}/mp4\"]\nduration = {seconds}\nprotocol = 7\n\
                 markup = '<VAST version=\"4.0\" xmlns=\"http://www.iab.com/VAST\"><Ad><InLine>\
                 <MediaFile>{asset}.mp4</MediaFile><ClickThrough>${{ROOST_CLICK_URL}}\
                 </ClickThrough></InLine></Ad></VAST>'"
            )
        };
        match self {
            Self::Banner((w, h)) => format!(
                "w = {w}\nh = {h}\n\
                 markup = '<a href=\"${{ROOST_CLICK_URL}}\"><img src=\"{asset}.png\"></a>'"
            ),
            Self::Video { seconds } => timed("video", seconds) + "\nw = 640\nh = 360",
            Self::Audio => timed("audio", 15),
            Self::Native => format!(
                "kind = \"native\"\ntitle = \"New this week\"\n\
                 images = [{{ type = 3, url = \"{asset}.jpg\", w = 1200, h = 627 }}]\n\
                 data = {{ sponsored = \"A brand\", desc = \"See what has just come in.\" }}"
            ),
        }
    }
}
