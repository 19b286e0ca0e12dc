//! The caller that a client certificate names.
//!
//! A connection can outlast both its certificate and the authority that it was opened under, so
//! the handshake's check is not enough.

use std::sync::Arc;
use std::time::Duration;

use rustls::CertificateError::ExpiredContext;
use rustls::Error::InvalidCertificate;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use webpki::EndEntityCert;

use super::cache::Cache;
use super::{Method, Names, Pass, Policy, Refusal, now};

const UNREADABLE: &str = "the client certificate cannot be read";

pub struct Mtls {
    verifier: Arc<dyn ClientCertVerifier>,
    allowed: Option<Names>,
    /// Each certificate's caller and expiry.
    seen: Cache<(Arc<Pass>, i64)>,
}

impl Mtls {
    pub fn new(verifier: Arc<dyn ClientCertVerifier>, allowed: Option<Names>) -> Self {
        Self { verifier, allowed, seen: Cache::default() }
    }

    pub(super) fn identify(
        &self,
        chain: &[CertificateDer<'_>],
        policy: &Policy,
    ) -> Result<Arc<Pass>, Refusal> {
        let (der, intermediates) = chain.split_first().ok_or("no credentials")?;
        let (pass, expiry) = match self.seen.get(der) {
            Some(seen) => seen,
            None => {
                let expiry = self.verify(der, intermediates)?;
                let name = name_in(der)?;
                let pass = policy.vouched_for(Method::Mtls, "", &name, self.allowed.as_ref())?;
                self.seen.insert(der, (pass.clone(), expiry));
                (pass, expiry)
            }
        };
        if now() > expiry {
            return Err("the client certificate has expired".into());
        }
        Ok(pass)
    }

    /// Gives the certificate's expiry, which rustls tells only when it refuses one for its age.
    fn verify(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<i64, Refusal> {
        let at = |time| self.verifier.verify_client_cert(der, intermediates, time);
        at(UnixTime::now()).map_err(|error| {
            Refusal::unauthorized(format!(
                "tls.client_ca no longer vouches for the client: {error}"
            ))
        })?;
        match at(UnixTime::since_unix_epoch(Duration::MAX)) {
            Err(InvalidCertificate(ExpiredContext { not_after, .. })) => {
                Ok(not_after.as_secs() as i64 * 1000)
            }
            _ => Err(UNREADABLE.into()),
        }
    }
}

fn name_in(der: &CertificateDer<'_>) -> Result<String, &'static str> {
    let certificate = EndEntityCert::try_from(der).or(Err(UNREADABLE))?;
    let mut spiffe_ids = certificate.valid_uri_names().filter(|uri| uri.starts_with("spiffe://"));
    let mut hosts = certificate.valid_dns_names().filter(|host| !host.starts_with('*'));
    match (spiffe_ids.next(), spiffe_ids.next(), hosts.next()) {
        (_, Some(_), _) => Err("the client certificate has more than one SPIFFE id"),
        (Some(id), ..) => Ok(id.to_owned()),
        (.., Some(host)) => Ok(host.to_ascii_lowercase()),
        _ => Err("the client certificate has no SPIFFE id or DNS name in subjectAltName"),
    }
}
