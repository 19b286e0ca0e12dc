//! The export of spans over OTLP/HTTP, through the sidecar's one HTTP client.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use opentelemetry_http::HttpClient;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use tokio::runtime::Handle;
use url::Url;

use crate::http::{BoxError, Client, Origin, tls};

/// These two defaults are the specification's.
const ENDPOINT: &str = "http://localhost:4318";
const TIMEOUT_MS: u64 = 10_000;

const MAX_REPLY: usize = 64 * 1024;

/// Nothing unless an endpoint or the exporter is named. The library reads the variables that are
/// not about the connection.
pub(super) fn exporter() -> Result<Option<SpanExporter>, BoxError> {
    let endpoint = setting("ENDPOINT");
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(names) => names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
        None => endpoint.is_some(),
    };
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true"));
    if !is_wanted || is_disabled {
        return Ok(None);
    }
    if let Some(other) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(format!(
            "OTEL_EXPORTER_OTLP_PROTOCOL is {other}; set it to http/protobuf, which collectors serve on port 4318"
        )
        .into());
    }
    let collector = Collector::new(endpoint.as_deref().unwrap_or(ENDPOINT))?;
    Ok(Some(SpanExporter::builder().with_http().with_http_client(collector).build()?))
}

struct Collector {
    client: Client,
    timeout: Duration,
    /// The SDK exports from a thread of its own, which has no runtime.
    runtime: Handle,
}

impl Collector {
    fn new(endpoint: &str) -> Result<Self, BoxError> {
        let mut origin = Url::parse(endpoint).ok().and_then(|url| Origin::of(&url)).ok_or(
            "OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://, as in http://collector:4318",
        )?;
        let pem = |name| {
            let read = |path| {
                std::fs::read_to_string(&path)
                    .map_err(|error| format!("cannot read {path}: {error}"))
            };
            setting(name).map(read).transpose()
        };
        let (ca, certificate, key) =
            (pem("CERTIFICATE")?, pem("CLIENT_CERTIFICATE")?, pem("CLIENT_KEY")?);
        let identity = certificate.as_deref().zip(key.as_deref());
        if ca.is_some() || identity.is_some() {
            origin.tls = Some(tls::client(ca.as_deref(), identity)?);
        }
        let timeout = setting("TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(TIMEOUT_MS);
        Ok(Self {
            client: Client::new(origin),
            timeout: Duration::from_millis(timeout),
            runtime: Handle::current(),
        })
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        let (client, timeout) = (self.client.clone(), self.timeout);
        let exchange = async move {
            let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
            let body = Limited::new(body, MAX_REPLY).collect().await?.to_bytes();
            Ok(Response::from_parts(head, body))
        };
        self.runtime.spawn(async move { tokio::time::timeout(timeout, exchange).await? }).await?
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}

/// An exporter's setting for traces, or else that for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
