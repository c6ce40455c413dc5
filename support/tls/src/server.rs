//! The listening end, whose certificate is renewed without a restart.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, ServerConfig};

use crate::{Stream, TlsError, pem, provider};

const LOOK_FOR_RENEWAL_EVERY: Duration = Duration::from_secs(2);
const FIRST_BYTE_OF_A_HANDSHAKE: u8 = 0x16;
const NEEDS_TLS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\
    content-type: application/json\r\nx-roost-outcome: refused\r\n\r\n\
    {\"error\":\"this port takes TLS: use https\"}\n";

#[derive(Clone)]
pub struct Acceptor(Arc<ServerConfig>);

#[derive(Debug)]
struct Identity {
    cert_file: PathBuf,
    key_file: PathBuf,
    current: Mutex<Arc<CertifiedKey>>,
}

impl Acceptor {
    /// Loads the certificate and watches it for renewals. The acceptor offers only HTTP/1.1.
    pub fn new(cert_file: &Path, key_file: &Path) -> Result<Self, TlsError> {
        let current = Mutex::new(Arc::new(load(cert_file, key_file)?));
        let identity =
            Arc::new(Identity { cert_file: cert_file.into(), key_file: key_file.into(), current });
        let watched = Arc::downgrade(&identity);
        std::thread::Builder::new()
            .name("certificate".into())
            .spawn(move || follow_renewals(&watched))
            .map_err(|error| TlsError(format!("cannot watch the certificate: {error}")))?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| TlsError(error.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(identity);
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Self(config.into()))
    }

    pub fn with_http2(&self) -> Self {
        let mut config = ServerConfig::clone(&self.0);
        config.alpn_protocols.insert(0, b"h2".into());
        Self(config.into())
    }

    /// Does the handshake. The inner error is a client that spoke plain HTTP and was told so. Callers
    /// bound the wait.
    pub async fn accept(&self, mut tcp: TcpStream) -> io::Result<Result<Stream, TcpStream>> {
        let mut first = [FIRST_BYTE_OF_A_HANDSHAKE];
        tcp.peek(&mut first).await?;
        if first != [FIRST_BYTE_OF_A_HANDSHAKE] {
            tcp.write_all(NEEDS_TLS).await?;
            tcp.shutdown().await?;
            return Ok(Err(tcp));
        }
        let secured = TlsAcceptor::from(self.0.clone()).accept(tcp).await?;
        Ok(Ok(Stream::Secure(Box::new(secured.into()))))
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.lock().clone())
    }
}

fn load(cert_file: &Path, key_file: &Path) -> Result<CertifiedKey, TlsError> {
    let (chain, key) = (pem::certificates(cert_file)?, pem::private_key(key_file)?);
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| {
        let (cert, key) = (cert_file.display(), key_file.display());
        TlsError(match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("{key} is not the key of the first certificate in {cert}")
            }
            error => format!("cannot use {cert} with {key}: {error}"),
        })
    })
}

fn follow_renewals(identity: &Weak<Identity>) {
    let mut has_warned = false;
    loop {
        std::thread::sleep(LOOK_FOR_RENEWAL_EVERY);
        let Some(identity) = identity.upgrade() else { return };
        let loaded = load(&identity.cert_file, &identity.key_file);
        let had_warned = std::mem::replace(&mut has_warned, loaded.is_err());
        match loaded {
            Ok(new) if new.cert != identity.current.lock().cert => {
                *identity.current.lock() = Arc::new(new);
                tracing::info!(file = %identity.cert_file.display(), "serving a new certificate");
            }
            Err(error) if !had_warned => tracing::warn!(%error, "keeping the old certificate"),
            _ => {}
        }
    }
}
