//! Reads PEM files. A parser's own message may quote a line of a key, so none is passed on.

use std::path::Path;

use tokio_rustls::rustls::pki_types::pem::{Error, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::TlsError;

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_slice_iter(&read(path)?)
        .collect::<Result<Vec<_>, _>>()
        .and_then(|all| if all.is_empty() { Err(Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unusable(path, &error, "PEM certificate"))
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    PrivateKeyDer::from_pem_slice(&read(path)?)
        .map_err(|error| unusable(path, &error, "PEM private key without a passphrase"))
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let bytes = std::fs::read(path)
        .map_err(|error| TlsError(format!("cannot read {}: {error}", path.display())))?;
    // The notes between sections may be in any encoding. Damage within one fails as base64.
    Ok(roost_text::decode_lossy(&bytes).as_bytes().to_vec())
}

fn unusable(path: &Path, error: &Error, wanted: &str) -> TlsError {
    let fault = match error {
        Error::NoItemsFound => format!("holds no {wanted}"),
        Error::MissingSectionEnd { .. } => "is cut short: a PEM section has no END line".into(),
        _ => "is not valid PEM".into(),
    };
    TlsError(format!("{} {fault}", path.display()))
}
