//! Calls from the terminal to a running server, for `send` and `doctor`.

mod pinned;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use rustls::ClientConfig;
use url::{Position, Url};

use super::Error;
use crate::config::{Settings, Source};
use crate::http::{Budget, Chunks, Client, Limits, Origin, ReplyBody, SendError, tls};
use crate::protocol::client::local_url;

/// The largest reply or event: an answer of the default `limits.body` fits several times over.
pub(super) const MAX_REPLY: usize = 256 << 20;

/// For a request that runs no agent.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// How to be let in, and whom to trust.
#[derive(clap::Args)]
#[command(next_help_heading = "Credentials")]
pub(super) struct Credentials {
    /// A bearer token [default: the first of auth.tokens, for the sidecar of the settings]
    #[arg(long, env = "A2A_SIDECAR_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A header to add, such as 'X-API-Key: secret'
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = header)]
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
        let tls = (ca.is_some() || cert.is_some())
            .then(|| tls::client(ca.as_deref(), cert.as_deref().zip(key.as_deref())));
        let limits = Limits {
            body: MAX_REPLY,
            budget: Budget::new(usize::MAX),
            idle: None,
            least_rate: None,
        };
        Ok(Remote { url, headers, limits, tls: tls.transpose()? })
    }

    /// The sidecar that these settings start on this machine.
    pub(super) fn sidecar(&self, source: &Source, settings: &Settings) -> Result<Remote, Error> {
        let mut remote = self.remote(local_url(settings.listen.0, settings.tls.is_some()))?;
        if remote.headers.is_empty() && self.cert.is_none() {
            remote.headers.extend(settings.first_token().map(bearer).transpose()?);
        }
        if let Some(path) = settings.tls.as_ref().and_then(|tls| tls.cert.as_ref()) {
            let certificate = read_text(&source.folder().join(path))?;
            let base = remote.tls.map_or_else(|| tls::client(None, None), Ok)?;
            remote.tls = Some(pinned::trusting_only(&base, &certificate)?);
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
        Client::new(origin).send(request.map(Into::into)).await.map_err(|error| match error {
            SendError::Unreachable(cause) => format!("nothing answers at {server}: {cause}").into(),
            SendError::Tls(_) => format!("{server}: {error}; name its authority with --ca").into(),
            _ => format!("{server}: {error}").into(),
        })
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

/// An address as people type it, with or without `http://`.
pub(super) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&whole).ok().filter(|url| Origin::of(url).is_some());
    url.ok_or("write an address such as http://127.0.0.1:8011")
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn read_text(path: &Path) -> Result<String, String> {
    read_file(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn bearer(token: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let token = token.trim();
    let value = format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token)).try_into();
    Ok((AUTHORIZATION, value.map_err(|_| "the token holds a character that no header can carry")?))
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    text.split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)))
        .ok_or("write 'NAME: VALUE', such as 'X-API-Key: secret'")
}
