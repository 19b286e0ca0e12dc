//! The caller that a client certificate names.
//!
//! A connection can outlast both its certificate and the authority that it was opened under, so
//! the handshake's check is not enough.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, DnsName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use x509_parser::extensions::GeneralName;

use super::cache::Cache;
use super::{Method, Names, Pass, Policy, Refusal, now};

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
                self.verifier.verify_client_cert(der, intermediates, UnixTime::now()).map_err(
                    |error| {
                        Refusal::unauthorized(format!(
                            "tls.client_ca no longer vouches for the client: {error}"
                        ))
                    },
                )?;
                let (name, expiry) = read(der)?;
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
}

fn read(der: &[u8]) -> Result<(String, i64), &'static str> {
    const UNREADABLE: &str = "the client certificate cannot be read";
    let (_, certificate) = x509_parser::parse_x509_certificate(der).or(Err(UNREADABLE))?;
    let names = certificate.subject_alternative_name().or(Err(UNREADABLE))?;
    let names = names.iter().flat_map(|names| &names.value.general_names);
    let mut spiffe_ids = names.clone().filter_map(|name| match name {
        GeneralName::URI(uri) if uri.starts_with("spiffe://") => Some(*uri),
        _ => None,
    });
    let mut hosts = names.filter_map(|name| match name {
        GeneralName::DNSName(host) if DnsName::try_from(*host).is_ok() => Some(*host),
        _ => None,
    });
    let name = match (spiffe_ids.next(), spiffe_ids.next(), hosts.next()) {
        (_, Some(_), _) => return Err("the client certificate has more than one SPIFFE id"),
        (Some(id), ..) => id.to_owned(),
        (.., Some(host)) => host.to_ascii_lowercase(),
        _ => return Err("the client certificate has no SPIFFE id or DNS name in subjectAltName"),
    };
    Ok((name, certificate.validity().not_after.timestamp().saturating_mul(1000)))
}
