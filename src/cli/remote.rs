//! Calls from the terminal to a running server, for `send` and `doctor`.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use url::{Position, Url};

use super::Error;
use super::options::{parse_header, with_scheme};
use crate::config::{Settings, Source, read_text};
use crate::http::{Budget, Chunks, Client, Limits, Origin, ReplyBody, SendError, tls};
use crate::protocol::client::local_url;

/// The largest reply or event: an answer of the default `limits.body` fits several times over.
pub(super) const MAX_REPLY: usize = 256 << 20;

/// For a request that runs no agent.
const PATIENCE: Duration = Duration::from_secs(15);

/// How to be let in, and whom to trust.
#[derive(clap::Args)]
#[command(next_help_heading = "Credentials")]
pub(super) struct Credentials {
    /// A bearer token [default: the first of auth.tokens, for the sidecar of the settings]
    #[arg(long, env = "A2A_SIDECAR_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A header to add, such as 'X-API-Key: secret'
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = parse_header::<HeaderValue>)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// A PEM file of the authorities to trust, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A PEM client certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The PEM key of the client certificate
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

pub(super) struct Remote {
    pub(super) url: Url,
    /// Sent with every request.
    pub(super) headers: HeaderMap,
    pub(super) limits: Limits,
    tls: Option<Arc<ClientConfig>>,
}

#[derive(Debug, thiserror::Error)]
#[error("nothing answers at {server}: {cause}")]
pub(super) struct Absent {
    server: String,
    cause: io::Error,
}

impl Credentials {
    pub(super) fn remote(&self, mut url: Url) -> Result<Remote, Error> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err("pass credentials with --token or --header, not in the URL".into());
        }
        url.set_fragment(None);
        let mut headers: HeaderMap = self.header.iter().cloned().collect();
        headers.extend(self.token.as_deref().map(bearer).transpose()?);
        let [ca, cert, key] = [&self.ca, &self.cert, &self.key]
            .map(|path| path.as_deref().map(read_text).transpose());
        let (ca, cert, key) = (ca?, cert?, key?);
        let tls = self
            .need_tls()
            .then(|| tls::client(ca.as_deref(), cert.as_deref().zip(key.as_deref())));
        let limits = Limits {
            body: MAX_REPLY,
            budget: Budget::new(usize::MAX),
            idle: None,
            least_rate: None,
        };
        Ok(Remote { url, headers, limits, tls: tls.transpose()? })
    }

    pub(super) fn need_tls(&self) -> bool {
        self.ca.is_some() || self.cert.is_some()
    }

    /// The sidecar that these settings start on this machine.
    pub(super) fn sidecar(&self, source: &Source, settings: &Settings) -> Result<Remote, Error> {
        let mut remote = self.remote(local_url(settings.listen.0, settings.tls.is_some()))?;
        if remote.headers.is_empty() && self.cert.is_none() {
            remote.headers.extend(settings.first_token().map(bearer).transpose()?);
        }
        if let Some(path) = settings.tls.as_ref().and_then(|tls| tls.cert.as_ref()) {
            let chain = tls::certificates(&read_text(&source.folder().join(path))?)?;
            let base = remote.tls.map_or_else(|| tls::client(None, None), Ok)?;
            let mut config = Arc::unwrap_or_clone(base);
            let algorithms = config.crypto_provider().signature_verification_algorithms;
            config.dangerous().set_certificate_verifier(Arc::new(Pinned { chain, algorithms }));
            remote.tls = Some(config.into());
        }
        Ok(remote)
    }
}

impl Remote {
    /// Its URI is only a path and a query.
    pub(super) async fn send(
        &self,
        mut request: Request<Bytes>,
    ) -> Result<Response<ReplyBody>, Error> {
        let mut origin = Origin::of(&self.url)
            .ok_or_else(|| format!("{} is not an http:// or https:// address", self.url))?;
        origin.tls.clone_from(&self.tls);
        request.headers_mut().extend(self.headers.clone());
        let server = &self.url[..Position::BeforePath];
        Client::new(origin).send(request.map(Into::into)).await.map_err(|error| {
            let advice = match error {
                SendError::Unreachable(cause) => {
                    return Absent { server: server.into(), cause }.into();
                }
                SendError::Tls(ref cause) if is_unknown_issuer(cause) => {
                    "; name its authority with --ca"
                }
                // In TLS 1.3, a server refuses a client's certificate after the handshake.
                SendError::Broken(_) if self.has_certificate() => "; it may have refused --cert",
                _ => "",
            };
            format!("{server}: {error}{advice}").into()
        })
    }

    pub(super) fn has_credentials(&self) -> bool {
        !self.headers.is_empty() || self.has_certificate()
    }

    fn has_certificate(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.client_auth_cert_resolver.has_certs())
    }

    pub(super) async fn read(&self, reply: Response<ReplyBody>) -> Result<Response<Bytes>, Error> {
        let (head, body) = reply.into_parts();
        let whole = async { Chunks::new(&head.headers, body, &self.limits)?.collect().await };
        let body = whole.await.map_err(|error| format!("the reply {error}"))?;
        Ok(Response::from_parts(head, body))
    }

    /// The whole reply to a request that should take no time.
    pub(super) async fn fetch(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let whole = async { self.read(self.send(request).await?).await };
        let late = |_| format!("{} did not answer within {} s", self.url, PATIENCE.as_secs());
        tokio::time::timeout(PATIENCE, whole).await.map_err(late)?
    }
}

pub(super) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(&with_scheme(text)).ok().filter(|url| Origin::of(url).is_some());
    url.ok_or("write an address that starts with https:// or http://")
}

fn is_unknown_issuer(error: &io::Error) -> bool {
    error.get_ref().and_then(|cause| cause.downcast_ref())
        == Some(&rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
}

fn bearer(token: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let token = token.trim();
    let value = format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token)).try_into();
    Ok((AUTHORIZATION, value.map_err(|_| "the token holds a character that no header can carry")?))
}

/// A sidecar's certificate seldom names 127.0.0.1, so on its own machine it is known by being
/// the very one in the settings.
#[derive(Debug)]
struct Pinned {
    chain: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chain.first() == Some(shown) {
            true => Ok(ServerCertVerified::assertion()),
            false => {
                Err(rustls::Error::General("the certificate is not the one in tls.cert".into()))
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
