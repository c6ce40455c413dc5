//! A client for whole requests and replies, for all that is not proxied.

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::http::request::Builder;
use hyper::{Response, Uri, header};
use roost_tls::{Connector, TlsError, Trust};
use tokio::time::{Instant, sleep, timeout};

use crate::{Body, Endpoint, Pool, SendError, read_body};

/// Most servers keep an idle connection for longer.
const MAX_IDLE: Duration = Duration::from_secs(4);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// It does not quote the URL, which may hold a token.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("the address is neither `host:port` nor an http or https URL")]
    Invalid,
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// Keeps connections to one server alive, and never sends a request twice.
pub struct Client {
    address: String,
    host: String,
    pool: Arc<Pool>,
    reaper: Once,
}

impl Client {
    /// Takes `host:port` or a URL, whose path it ignores. For https it reads the system's
    /// certificates, which blocks.
    pub fn new(url: &str, connect_timeout: Duration) -> Result<Self, UrlError> {
        let url = url.parse::<Uri>().or_else(|_| format!("http://{url}").parse());
        let url: Uri = url.map_err(|_| UrlError::Invalid)?;
        let (tls, usual_port) = match url.scheme_str() {
            None | Some("http") => (None, 80),
            Some("https") => (Some(Connector::new(Trust::System)?), 443),
            Some(_) => return Err(UrlError::Invalid),
        };
        let authority = url.authority().ok_or(UrlError::Invalid)?;
        let (name, has_port) = (authority.host(), !authority.as_str().ends_with(authority.host()));
        let port =
            authority.port_u16().or((!has_port).then_some(usual_port)).ok_or(UrlError::Invalid)?;
        let address = format!("{name}:{port}");
        let host = if port == usual_port { name.into() } else { address.clone() };
        let pool = Pool::new(Endpoint::Tcp(address.clone()), MAX_IDLE, 0);
        let pool = Arc::new(pool.with_tls(tls).with_connect_timeout(connect_timeout));
        Ok(Self { address, host, pool, reaper: Once::new() })
    }

    /// The server's `host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Returns the whole reply, whatever its status.
    pub async fn send(
        &self,
        head: Builder,
        body: Bytes,
        within: Duration,
    ) -> Result<Response<Bytes>, SendError> {
        let started = Instant::now();
        let (head, body) = self.start(head, body, within).await?.into_parts();
        let reading = read_body(Body::relayed(body, within), MAX_REPLY_BYTES);
        let body = timeout(within.saturating_sub(started.elapsed()), reading).await;
        let body = body.map_err(|_| no_answer(within))?;
        Ok(Response::from_parts(head, body.map_err(|it| SendError::MaybeDelivered(it.into()))?))
    }

    /// Returns as soon as the reply's head has come.
    pub fn start(
        &self,
        head: Builder,
        body: Bytes,
        within: Duration,
    ) -> BoxFuture<'_, Result<Response<Incoming>, SendError>> {
        Box::pin(async move {
            self.reaper.call_once(|| drop(tokio::spawn(close_idle(Arc::downgrade(&self.pool)))));
            let request = head.header(header::HOST, &self.host).body(Body::whole(body));
            let request = request.map_err(|error| SendError::NotSent(error.into()))?;
            timeout(within, self.pool.send(request)).await.map_err(|_| no_answer(within))?
        })
    }
}

/// Without it, a burst's connections would stay open until the next request.
async fn close_idle(pool: Weak<Pool>) {
    while pool.upgrade().inspect(|pool| pool.close_expired()).is_some() {
        sleep(MAX_IDLE).await;
    }
}

fn no_answer(within: Duration) -> SendError {
    SendError::MaybeDelivered(format!("no answer in {} s", within.as_secs()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_added_to_the_address_and_only_an_unusual_one_to_the_host() {
        let read =
            |url| Client::new(url, MAX_IDLE).ok().map(|it| format!("{} {}", it.address, it.host));
        assert_eq!(read("roost:8081/").unwrap(), "roost:8081 roost:8081");
        assert_eq!(read("HTTP://me:secret@[::1]/push?token=1").unwrap(), "[::1]:80 [::1]");
        assert_eq!(["", "/path", "ftp://roost", "roost:80811"].map(read), [None, None, None, None]);
    }
}
