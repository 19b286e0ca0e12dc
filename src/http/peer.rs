use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;

/// The connection that a request came over.
#[derive(Debug)]
pub struct Peer {
    pub remote: SocketAddr,
    pub is_secure: bool,
    /// The client's certificate, whose key it has proved to hold, followed by its chain.
    pub certificate: Option<Vec<CertificateDer<'static>>>,
    /// The requests whose bodies are being read.
    pub uploads: Tally,
}

/// Counts its clones, so that something is counted for as long as it holds one.
#[derive(Clone, Debug, Default)]
pub struct Tally(Arc<()>);

impl Tally {
    /// How many there are beside this one.
    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
