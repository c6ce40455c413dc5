//! A request's body that the server itself reads, and that its sender may have compressed.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, HeaderValue};
use roost_failure::{Failure, Kind};
use tokio::task::spawn_blocking;

use crate::permits::UNCOUNTED_BYTES;
use crate::read::read_reserving;
use crate::{Body, BodyBudget, LARGE_BYTES, read_body};

pub struct Upload {
    body: Body,
    coding: Option<HeaderValue>,
}

impl Upload {
    pub fn new(headers: &HeaderMap, body: Body) -> Self {
        Self { body, coding: headers.get(CONTENT_ENCODING).cloned() }
    }

    pub fn intake(&self) -> Option<BodyBudget> {
        self.body.budget()
    }

    /// The limit holds both as it is sent and once it is inflated.
    pub async fn read(self, max_bytes: usize) -> Result<Bytes, Failure> {
        self.read_within(max_bytes, max_bytes).await
    }

    pub async fn read_within(self, max_sent: usize, max_inflated: usize) -> Result<Bytes, Failure> {
        let is_gzip = match self.coding.map(|it| it.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"" | b"identity") => return read_body(self.body, max_sent).await,
            Some(coding) => matches!(coding, b"gzip" | b"x-gzip"),
        };
        let budget = self.body.budget();
        let (sent, permit) = read_reserving(self.body, max_sent, max_inflated).await?;
        if sent.is_empty() {
            return Ok(sent);
        } else if !is_gzip {
            let message = "the only Content-Encoding that Roost reads is gzip";
            return Err(Failure::refused(Kind::UnsupportedEncoding, message));
        }
        let permit = match (permit, budget) {
            (None, Some(budget)) => match inflate_at_once(&sent, max_inflated, budget)? {
                Some(inflated) => return Ok(inflated),
                None => Some(Box::pin(budget.reserve(max_inflated)).await?),
            },
            (permit, _) => permit,
        };
        // The permit goes along, as the work goes on if the caller hangs up.
        let inflating = spawn_blocking(move || {
            let inflated = Bytes::from(inflate(&sent, max_inflated)?.into_boxed_slice());
            Ok(permit.into_iter().fold(inflated, |bytes, permit| permit.attach_to(bytes)))
        });
        inflating.await?
    }
}

/// Inflates on this thread, unless that would take too long or the result finds no room.
fn inflate_at_once(sent: &[u8], max: usize, budget: BodyBudget) -> Result<Option<Bytes>, Failure> {
    let inflated = match inflate(sent, max.min(LARGE_BYTES)) {
        Err(it) if it.kind == Kind::TooLarge && max > LARGE_BYTES => return Ok(None),
        inflated => Bytes::from(inflated?),
    };
    Ok(match inflated.len() {
        ..=UNCOUNTED_BYTES => Some(inflated),
        bytes => budget.share_for(bytes).try_reserve(bytes).map(|it| it.attach_to(inflated)),
    })
}

/// Stops as soon as the output passes `max_bytes`.
fn inflate(body: &[u8], max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut inflated = Vec::with_capacity(body.len().saturating_mul(4).min(max_bytes));
    MultiGzDecoder::new(body)
        .take((max_bytes as u64).saturating_add(1))
        .read_to_end(&mut inflated)
        .map_err(|it| Failure::bad_request(format_args!("the body is not valid gzip: {it}")))?;
    if inflated.len() > max_bytes {
        let message = format!("the body inflates to more than {max_bytes} bytes");
        return Err(Failure::refused(Kind::TooLarge, message));
    }
    Ok(inflated)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn gzip_inflates_up_to_the_limit() {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&[b' '; 1000]).unwrap();
        let member = encoder.finish().unwrap();
        let kind = |body: &[u8], max_bytes| inflate(body, max_bytes).unwrap_err().kind;
        assert_eq!(inflate(&member, 1000).unwrap(), [b' '; 1000]);
        assert_eq!(kind(&member, 999), Kind::TooLarge);
        // The damage lies past the limit, so it is never reached.
        assert_eq!(kind(&[&member, &member, &b"junk"[..]].concat(), 1500), Kind::TooLarge);
        for damaged in [&member[..member.len() - 1], b"{}"] {
            assert_eq!(kind(damaged, 1000), Kind::BadRequest);
        }
    }
}
