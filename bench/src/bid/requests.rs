//! The bodies of bid requests: replayed from files, or generated.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

const MAX_TOTAL_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Body {
    pub plain: Bytes,
    /// The bytes that are sent, which are compressed under `--gzip`.
    pub wire: Bytes,
}

impl Body {
    pub fn new(plain: impl Into<Bytes>, gzip: bool) -> Result<Self> {
        let plain = plain.into();
        if !gzip {
            return Ok(Self { wire: plain.clone(), plain });
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&plain)?;
        Ok(Self { plain, wire: encoder.finish()?.into() })
    }
}

/// Reads the JSON files below `folder` without checking them, as that is the server's job.
pub fn read_bodies(folder: &Path, gzip: bool) -> Result<Vec<Body>> {
    let mut paths = Vec::new();
    find_json(folder, &mut paths)?;
    ensure!(!paths.is_empty(), "there is no *.json file below {}", folder.display());
    paths.sort();
    let mut total = 0;
    let mut read = |path: &Path| {
        total += path.metadata()?.len();
        ensure!(total <= MAX_TOTAL_BYTES, "the requests take more than 1 GiB");
        Body::new(std::fs::read(path)?, gzip)
    };
    let bodies = paths
        .iter()
        .map(|path| read(path).with_context(|| format!("cannot read {}", path.display())));
    bodies.collect()
}

fn find_json(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    let entries = folder.read_dir();
    for entry in entries.with_context(|| format!("cannot list the folder {}", folder.display()))? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            find_json(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            found.push(path);
        }
    }
    Ok(())
}

/// Writes a campaign that bids on each [`banner_request`] which meets its `rules`, in TOML.
pub fn one_campaign(rules: &str) -> String {
    format!(
        r#"
[[campaign]]
id = "bench"
price = 2.00
adomain = "shop.example"
{rules}

[[campaign.creative]]
id = "bench-300"
w = 300
h = 250
landing = "https://shop.example/"
markup = '<a href="${{ROOST_CLICK_URL}}"><img src="https://shop.example/ad.png"></a>'
"#
    )
}

/// Writes a request for a user of `kv --user-keys`, so that command can preload the users.
pub fn banner_request(number: u64, user: usize, tmax: Duration) -> String {
    format!(
        concat!(
            r#"{{"id":"bench-{number}","at":1,"tmax":{tmax},"cur":["USD"],"#,
            r#""imp":[{{"id":"1","bidfloor":0.1,"banner":{{"w":300,"h":250,"pos":1}}}}],"#,
            r#""site":{{"id":"news","domain":"news.example","cat":["IAB12"],"#,
            r#""page":"https://news.example/stories/{number}","publisher":{{"id":"press"}}}},"#,
            r#""device":{{"ua":"Mozilla/5.0 (X11; Linux x86_64)","ip":"192.0.2.1","#,
            r#""language":"en","devicetype":2,"geo":{{"country":"USA"}}}},"#,
            r#""user":{{"buyeruid":"u{user:010}"}}}}"#
        ),
        number = number,
        tmax = tmax.as_millis(),
        user = user
    )
}
