use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{policy, required};
use crate::auth::{FetchedKeys, Jwt, KeyServer, KeySet, KeySource, Method};
use crate::config::agent::parse_url;
use crate::config::mistakes::checked;
use crate::config::sources::Reader;
use crate::config::tls::ClientTlsSettings;
use crate::config::units::Time;
use crate::http::{Client, Origin};
use crate::mapping::{Compiler, spec};

const REFRESH: Duration = Duration::from_secs(300);

/// Bearer tokens that an issuer has signed. `jwks`, `issuer` and `audience` are required.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct JwtSettings {
    /// The URL or the path of the issuer's public keys.
    pub jwks: Option<String>,
    /// The `iss` that a token must have.
    pub issuer: Option<String>,
    /// What a token's `aud` must hold.
    pub audience: Option<String>,
    /// The claim that names the caller; `sub` if left out.
    pub claim: Option<String>,
    /// The names to let in, each with at most one `*`; all if left out.
    #[serde(deserialize_with = "spec::blank_as_empty")]
    pub allow: Option<Vec<String>>,
    /// How often the keys at a URL are fetched again; 5m if left out.
    pub refresh: Option<Time>,
    /// The path of a PEM file to trust the key server by, in place of the system's roots.
    pub ca: Option<String>,
    /// A bearer token to show to the key server.
    pub token: Option<String>,
}

impl JwtSettings {
    pub(super) fn build(
        &self,
        fetched: &FetchedKeys,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> Option<Jwt> {
        let issuer = required(&self.issuer, "issuer", "the `iss` of the tokens", compiler);
        let audience = required(
            &self.audience,
            "audience",
            "the `aud` that tokens for this agent have",
            compiler,
        );
        let allowed = policy::allowed(Method::Jwt, &self.allow, compiler);
        let jwks =
            required(&self.jwks, "jwks", "the URL or the path of the issuer's keys", compiler)?;
        let keys = if jwks.contains("://") {
            KeySource::Server(Arc::new(self.server(jwks, fetched, reader, compiler)?))
        } else {
            let keys = KeySet::parse(reader.read("jwks", jwks, compiler)?.as_bytes()).and_then(|keys| {
                (!keys.is_empty()).then_some(keys).ok_or("the file has no RSA, P-256, P-384 or Ed25519 signing key; shared secrets are not accepted")
            });
            KeySource::File(Arc::new(checked(keys, "jwks", compiler)?))
        };
        let claim = self.claim.as_deref().unwrap_or("sub");
        Some(Jwt::new(keys, issuer?.into(), audience?.into(), claim.into(), allowed))
    }

    fn server(
        &self,
        url: &str,
        fetched: &FetchedKeys,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> Option<KeyServer> {
        let url = compiler.at("jwks", |compiler| parse_url(url, compiler))?;
        let mut origin = Origin::of(&url)?;
        if self.ca.is_some() {
            let tls = ClientTlsSettings { ca: self.ca.clone(), ..Default::default() };
            origin.tls = tls.build(reader, compiler);
        }
        let mut headers = HeaderMap::new();
        if let Some(token) = &self.token {
            reader.hide(token);
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            headers.insert(
                AUTHORIZATION,
                checked(value.or(Err("write the token on one line")), "token", compiler)?,
            );
        }
        let refresh = self.refresh.map_or(REFRESH, |time| time.0);
        Some(KeyServer::new(url, Client::new(origin), headers, refresh, fetched))
    }
}
