use std::sync::Arc;

use rustls::{ClientConfig, ServerConfig};
use schemars::JsonSchema;
use serde::Deserialize;

use super::sources::Reader;
use crate::http::tls;
use crate::mapping::Compiler;

/// Serves HTTPS. Each value is the path of a PEM file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TlsSettings {
    /// The certificate, followed by its chain.
    pub cert: Option<String>,
    pub key: Option<String>,
    /// The authorities that sign client certificates, for `auth.mtls`.
    pub client_ca: Option<String>,
}

/// For an agent behind HTTPS. Each value is the path of a PEM file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ClientTlsSettings {
    /// Trusted in place of the system's roots.
    pub ca: Option<String>,
    /// The client certificate to show.
    pub cert: Option<String>,
    pub key: Option<String>,
}

impl TlsSettings {
    pub(super) fn build(
        &self,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> Option<Arc<ServerConfig>> {
        let client_ca =
            self.client_ca.as_ref().and_then(|path| reader.read("client_ca", path, compiler));
        let (certificate, key) = identity(&self.cert, &self.key, reader, compiler)?;
        let build = || -> Result<ServerConfig, Box<dyn std::error::Error>> {
            let builder = ServerConfig::builder_with_provider(tls::provider())
                .with_safe_default_protocol_versions()?;
            let builder = match client_ca {
                Some(pem) => builder.with_client_cert_verifier(tls::client_verifier(&pem)?),
                None => builder.with_no_client_auth(),
            };
            let mut config = builder
                .with_single_cert(tls::certificates(&certificate)?, tls::private_key(&key)?)
                .map_err(tls::TlsError::from)?;
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            Ok(config)
        };
        build().map(Arc::new).map_err(|error| compiler.mistake(error.to_string())).ok()
    }
}

impl ClientTlsSettings {
    pub(super) fn build(
        &self,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> Option<Arc<ClientConfig>> {
        let ca = self.ca.as_ref().and_then(|path| reader.read("ca", path, compiler));
        let identity = (self.cert.is_some() || self.key.is_some())
            .then(|| identity(&self.cert, &self.key, reader, compiler))
            .flatten();
        let identity =
            identity.as_ref().map(|(certificate, key)| (certificate.as_str(), key.as_str()));
        tls::client(ca.as_deref(), identity)
            .map_err(|error| compiler.mistake(error.to_string()))
            .ok()
    }
}

fn identity(
    cert: &Option<String>,
    key: &Option<String>,
    reader: &Reader,
    compiler: &mut Compiler<'_>,
) -> Option<(String, String)> {
    let (Some(cert), Some(key)) = (cert, key) else {
        compiler.vague_mistake("write both `cert` and `key`, each the path of a PEM file");
        return None;
    };
    reader.read("cert", cert, compiler).zip(reader.read("key", key, compiler))
}
