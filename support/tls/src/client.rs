//! The calling end.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use crate::{Stream, TlsError, pem, provider};

/// Whose signature makes a server's certificate good.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    File(&'a Path),
    /// `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's store.
    System,
}

impl Trust<'_> {
    pub fn config(self) -> Result<ClientConfig, TlsError> {
        let mut roots = RootCertStore::empty();
        let (certificates, name) = match self {
            Self::File(path) => (pem::certificates(path)?, path.display().to_string()),
            Self::System => (
                rustls_native_certs::load_native_certs().certs,
                "the system's certificate store".into(),
            ),
        };
        if roots.add_parsable_certificates(certificates).0 == 0 {
            return Err(TlsError(format!("{name} holds no valid certificate")));
        }
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| TlsError(error.to_string()))?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }
}

#[derive(Clone)]
pub struct Connector {
    tls: TlsConnector,
    expected: Option<String>,
}

impl Connector {
    pub fn new(trust: Trust<'_>) -> Result<Self, TlsError> {
        Ok(Self { tls: Arc::new(trust.config()?).into(), expected: None })
    }

    /// Checks certificates against the host of `address`, wherever it connects to.
    pub fn expecting(&self, address: &str) -> Self {
        Self { tls: self.tls.clone(), expected: Some(address.into()) }
    }
}

/// Connects to `host:port`, with TLS if there is a connector. Callers bound the wait.
pub async fn connect(address: &str, connector: Option<&Connector>) -> io::Result<Stream> {
    let tcp = connect_to_any(lookup_host(address).await?).await?;
    tcp.set_nodelay(true)?;
    let Some(Connector { tls, expected }) = connector else { return Ok(Stream::Plain(tcp)) };
    let address = expected.as_deref().unwrap_or(address);
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let secured = tls.connect(name, tcp).await.map_err(|error| {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidMessage(_)) => io::Error::other("it does not speak TLS"),
            _ => error,
        }
    })?;
    Ok(Stream::Secure(Box::new(secured.into())))
}

/// Tries the next address as soon as one fails or is slow, as in RFC 8305, so that a host whose
/// IPv6 address drops packets is still reached.
async fn connect_to_any(addresses: impl Iterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    const HEAD_START: Duration = Duration::from_millis(250);
    let (mut untried, mut attempts) = (Vec::from_iter(addresses).into_iter(), JoinSet::new());
    let mut last_error = io::Error::other("the name has no address");
    loop {
        untried.next().map(|address| attempts.spawn(TcpStream::connect(address)));
        tokio::select! {
                   ended = attempts.join_next() => match ended.transpose()? {
        Some(Ok(stream)) => return Ok(stream),
        Some(Err(error)) => last_error = error,
        None => return Err(last_error),
        },
                   () = sleep(HEAD_START), if untried.len() > 0 => {}
               }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[tokio::test]
    async fn an_address_that_refuses_or_stays_silent_does_not_hide_the_next() {
        let socket = || {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket
        };
        let (refusing, silent) = (socket(), socket().listen(0).unwrap());
        // Once its backlog is full, a listener drops further attempts.
        let _queued = TcpStream::connect(silent.local_addr().unwrap()).await.unwrap();
        let open = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses =
            [refusing.local_addr(), silent.local_addr(), open.local_addr()].map(Result::unwrap);
        let stream = connect_to_any(addresses.into_iter()).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), addresses[2]);
        let refusal = connect_to_any(addresses.into_iter().take(1)).await.unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::ConnectionRefused);
    }
}
