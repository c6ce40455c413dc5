//! Reads a bid request's body, for the router and for the console's explanations.

use bytes::Bytes;
use hyper::HeaderMap;
use roost_bidder::{Envelope, Identities};
use roost_config::{BidderSettings, Settings};
use tokio::task::spawn_blocking;

use crate::{Body, Failure, LARGE_BYTES, Upload};

pub async fn read_bid_request(
    headers: &HeaderMap,
    body: Body,
    settings: &Settings,
) -> Result<(Bytes, Envelope), Failure> {
    let limits = &settings.limits;
    let json =
        Upload::new(headers, body).read_within(limits.body_bytes, limits.inflated_bytes).await?;
    let envelope = if json.len() > LARGE_BYTES {
        let (json, bidder) = (json.clone(), settings.bidder.clone());
        spawn_blocking(move || envelope_of(&json, &bidder)).await??
    } else {
        envelope_of(&json, &settings.bidder)?
    };
    Ok((json, envelope))
}

fn envelope_of(json: &[u8], bidder: &BidderSettings) -> Result<Envelope, Failure> {
    let identities =
        Identities { eids_source: bidder.eids_source.as_deref(), gdpr_vendor: bidder.gdpr_vendor };
    Envelope::read(json, identities).map_err(Failure::bad_request)
}
