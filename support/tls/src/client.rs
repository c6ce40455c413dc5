//! The calling end.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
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
    /// Trusts no certificate, for a client that needs a configuration but will speak no TLS.
    Nobody,
}

impl Trust<'_> {
    pub fn config(self) -> Result<ClientConfig, TlsError> {
        let mut roots = RootCertStore::empty();
        let source = match self {
            Self::File(path) => Some((pem::certificates(path)?, path.display().to_string())),
            Self::System => Some((
                rustls_native_certs::load_native_certs().certs,
                "the system's certificate store".into(),
            )),
            Self::Nobody => None,
        };
        if let Some((certificates, name)) = source
            && roots.add_parsable_certificates(certificates).0 == 0
        {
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
    let tcp = TcpStream::connect(address).await?;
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
