use std::net::SocketAddr;

use rustls::pki_types::CertificateDer;

/// The connection that a request came over.
#[derive(Debug)]
pub struct Peer {
    pub remote: SocketAddr,
    pub local: SocketAddr,
    pub is_secure: bool,
    /// The client's certificate, which `tls.client_ca` has vouched for.
    pub certificate: Option<CertificateDer<'static>>,
}
