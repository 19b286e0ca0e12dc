use std::sync::Arc;
use std::time::Duration;

use a2a_sidecar::http::tls;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key, for DNS names, IP addresses or URIs.
    pub fn issue(&self, names: &[&str]) -> (String, String) {
        self.issue_until(names, u32::MAX.into())
    }

    /// `expiry` is in seconds since 1970.
    pub fn issue_until(&self, names: &[&str], expiry: i64) -> (String, String) {
        let (uris, hosts): (Vec<&str>, Vec<&str>) =
            names.iter().partition(|name| name.contains("://"));
        let mut params =
            CertificateParams::new(hosts.into_iter().map(str::to_owned).collect::<Vec<_>>())
                .unwrap();
        params
            .subject_alt_names
            .extend(uris.into_iter().map(|uri| SanType::URI(uri.try_into().unwrap())));
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(expiry as u64);
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// For a server on 127.0.0.1.
    pub fn server(&self, demands_certificate: bool) -> Arc<ServerConfig> {
        let (certificate, key) = self.issue(&["127.0.0.1", "localhost"]);
        let builder = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        let builder = match demands_certificate {
            true => builder.with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(
                    tls::roots(&self.pem()).unwrap().into(),
                    tls::provider(),
                )
                .build()
                .unwrap(),
            ),
            false => builder.with_no_client_auth(),
        };
        Arc::new(
            builder
                .with_single_cert(
                    tls::certificates(&certificate).unwrap(),
                    tls::private_key(&key).unwrap(),
                )
                .unwrap(),
        )
    }
}
