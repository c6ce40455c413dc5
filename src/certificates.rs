//! The files that the TLS settings name.

use std::path::PathBuf;

use anyhow::{Context, Result};
use roost_config::Settings;
use roost_tls::{Acceptor, Connector, Trust};

/// Hosts share one file of settings, and each need hold only the keys of its own roles.
pub struct Certificates<'a>(pub &'a Settings);

impl Certificates<'_> {
    pub fn for_router(&self) -> Result<Option<Acceptor>> {
        acceptor(&self.0.tls.cert_file, &self.0.tls.key_file).context("[tls]")
    }

    pub fn for_nodes(&self) -> Result<Option<Acceptor>> {
        acceptor(&self.0.peer_tls.cert_file, &self.0.peer_tls.key_file).context("[peer_tls]")
    }

    pub fn for_calls_to_nodes(&self) -> Result<Option<Connector>> {
        let trust = self.0.peer_tls.ca_file.as_deref().map(Trust::File);
        trust.map(Connector::new).transpose().context("peer_tls.ca_file")
    }
}

fn acceptor(cert_file: &Option<PathBuf>, key_file: &Option<PathBuf>) -> Result<Option<Acceptor>> {
    let files = cert_file.as_ref().zip(key_file.as_ref());
    Ok(files.map(|(cert_file, key_file)| Acceptor::new(cert_file, key_file)).transpose()?)
}
