//! Reads a bid request's body, for the router and for the console's explanations.

use bytes::Bytes;
use hyper::HeaderMap;
use roost_bidder::{Envelope, Identities};
use roost_config::Settings;

use crate::{Body, Failure, Upload};

pub async fn read_bid_request(
    headers: &HeaderMap,
    body: Body,
    settings: &Settings,
) -> Result<(Bytes, Envelope), Failure> {
    let limits = &settings.limits;
    let json =
        Upload::new(headers, body).read_within(limits.body_bytes, limits.inflated_bytes).await?;
    let identities = Identities {
        eids_source: settings.bidder.eids_source.as_deref(),
        gdpr_vendor: settings.bidder.gdpr_vendor,
    };
    let envelope = Envelope::read(&json, identities).map_err(Failure::bad_request)?;
    Ok((json, envelope))
}
