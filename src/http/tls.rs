//! Certificates and keys from PEM text, and the client's TLS settings.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("no PEM certificate was found; the file should hold a BEGIN CERTIFICATE block")]
    NoCertificate,
    #[error(
        "no PEM private key was found; the file should hold an unencrypted BEGIN PRIVATE KEY block"
    )]
    NoKey,
    #[error("the certificate or key cannot be used: {0}")]
    Unusable(#[from] rustls::Error),
}

pub fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or(TlsError::NoCertificate)
}

pub fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>, TlsError> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| TlsError::NoKey)
}

pub fn roots(pem: &str) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

/// Lets a client without a certificate connect: the card needs none, and `auth` guards the rest.
pub fn client_verifier(ca: &str) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let builder = WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider());
    builder.allow_unauthenticated().build().or(Err(TlsError::NoCertificate))
}

/// Trusts only `ca` if it is given, and shows the `identity` certificate and key if asked.
pub fn client(
    ca: Option<&str>,
    identity: Option<(&str, &str)>,
) -> Result<Arc<ClientConfig>, TlsError> {
    let trusted = ca.map(roots).transpose()?.map_or_else(system_roots, Arc::new);
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(trusted);
    Ok(Arc::new(match identity {
        Some((certificate, key)) => {
            builder.with_client_auth_cert(certificates(certificate)?, private_key(key)?)?
        }
        None => builder.with_no_client_auth(),
    }))
}

/// Read at the first use, since most sidecars never need it.
pub(super) fn default_client() -> Result<Arc<ClientConfig>, &'static TlsError> {
    static CONFIG: LazyLock<Result<Arc<ClientConfig>, TlsError>> =
        LazyLock::new(|| client(None, None));
    CONFIG.as_ref().cloned()
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn system_roots() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    // An image made from scratch has none.
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    Arc::new(roots)
}
