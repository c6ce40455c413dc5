//! Reads a whole body, within a limit and the budget for bytes in flight.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use roost_failure::{Failure, Kind};
use tokio::time::{Instant, sleep, sleep_until};

use crate::body::unreadable;
use crate::permits::UNCOUNTED_BYTES;
use crate::{Body, Permit};

/// How far a length is trusted before its bytes have come, if no permit covers them.
const MAX_RESERVED_BYTES: usize = 256 << 10;
/// How long a public client may take over a body while others want its room.
const GRACE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Reads a whole body. One that announces more than `max_bytes` is refused unread.
pub async fn read_body(body: Body, max_bytes: usize) -> Result<Bytes, Failure> {
    let body = match body.into_whole(max_bytes) {
        Ok(whole) => return Ok(whole),
        Err(body) => body,
    };
    Ok(match read_reserving(body, max_bytes, 0).await? {
        (bytes, Some(permit)) => permit.attach_to(bytes),
        (bytes, None) => bytes,
    })
}

/// If the body needs a permit, that also covers `extra_bytes`.
pub(crate) async fn read_reserving(
    mut body: Body,
    max_bytes: usize,
    extra_bytes: usize,
) -> Result<(Bytes, Option<Permit>), Failure> {
    let too_large = || {
        let message = format!("the body is larger than {max_bytes} bytes");
        Failure::refused(Kind::TooLarge, message)
    };
    let announced = body.size_hint();
    if announced.lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let (budget, mut whole, mut held) = (body.budget(), BytesMut::new(), None::<(Permit, Instant)>);
    while !body.is_end_stream() {
        let frame = match held.as_ref().filter(|_| budget.is_some_and(|it| it.is_public)) {
            None => body.frame().await,
            Some((permit, since)) => tokio::select! {
                biased;
                frame = body.frame() => frame,
                failure = Box::pin(held_too_long(permit, *since)) => return Err(failure),
            },
        };
        let Some(frame) = frame else { break };
        let Ok(data) = frame.map_err(|error| unreadable(&*error))?.into_data() else { continue };
        let length = whole.len() + data.len();
        if length > max_bytes {
            return Err(too_large());
        }
        if let Some(budget) = budget.filter(|_| held.is_none() && length > UNCOUNTED_BYTES) {
            let bytes = announced.exact().map_or(max_bytes, |it| it as usize);
            let permit = Box::pin(budget.reserve(bytes.saturating_add(extra_bytes))).await?;
            held = Some((permit, Instant::now()));
        }
        // Most bodies arrive in one piece, which needs no copy.
        if whole.is_empty() && body.is_end_stream() {
            return Ok((data, held.map(|it| it.0)));
        }
        let trusted_bytes = match (&held, budget) {
            (Some(_), _) => usize::MAX,
            (None, Some(_)) => UNCOUNTED_BYTES,
            (None, None) => MAX_RESERVED_BYTES,
        };
        whole.reserve(data.len() + trusted_bytes.min(body.size_hint().lower() as usize));
        whole.extend_from_slice(&data);
    }
    Ok((whole.freeze(), held.map(|it| it.0)))
}

async fn held_too_long(permit: &Permit, since: Instant) -> Failure {
    sleep_until(since + GRACE).await;
    while !permit.is_wanted() {
        sleep(LOOK_EVERY).await;
    }
    Failure::refused(Kind::RequestTimeout, "the body came too slowly while others waited")
}
