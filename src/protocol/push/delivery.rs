//! One notification to one webhook.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use url::{Host, Position, Url};

use super::Guard;
use crate::http::{Client, Origin, SendError};
use crate::protocol::a2a::Dialect;
use crate::task::{Failure, Webhook};

const TIMEOUT: Duration = Duration::from_secs(10);

/// A webhook is stored with its task, and written again with each change.
const MAX_SIZE: usize = 16 * 1024;

/// A webhook that has been found fit to call.
pub(super) struct Destination {
    url: Url,
    origin: Origin,
    path: PathAndQuery,
    headers: HeaderMap,
    pub(super) dialect: Dialect,
}

/// Why a notification did not arrive. It names neither the path nor a credential.
pub(super) struct Undelivered {
    pub(super) reason: String,
    pub(super) may_pass: bool,
}

impl Destination {
    pub(super) fn of(webhook: &Webhook) -> Result<Self, Failure> {
        let invalid = |problem: &str| Failure::invalid_request(format!("the webhook's {problem}"));
        let texts = [&webhook.id, &webhook.url].into_iter().chain(&webhook.schemes);
        let texts = texts.chain(&webhook.token).chain(&webhook.credentials);
        if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_SIZE {
            return Err(invalid("settings are larger than 16 KiB"));
        }
        let not_http = || invalid("url must be an http or https URL");
        let url = Url::parse(&webhook.url).map_err(|_| not_http())?;
        let origin = Origin::of(&url).ok_or_else(not_http)?;
        let path =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| not_http())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("url must hold no password; put it in authentication"));
        }

        let (dialect, label) = match webhook.version == Dialect::V1.version() {
            true => (Dialect::V1, "application/a2a+json"),
            false => (Dialect::V03, "application/json"),
        };
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(label));
        headers.insert(USER_AGENT, HeaderValue::from_static("a2a-sidecar"));
        let header = |value: &str| {
            HeaderValue::from_str(value)
                .map_err(|_| invalid("token and credentials must fit in a header"))
        };
        if let Some(token) = &webhook.token {
            headers.insert("x-a2a-notification-token", header(token)?);
        }
        if let Some(credentials) = &webhook.credentials {
            let scheme = webhook.schemes.first().map_or("Bearer", String::as_str);
            headers.insert(AUTHORIZATION, header(&format!("{scheme} {credentials}"))?);
        }
        Ok(Self { url, origin, path, headers, dialect })
    }

    /// The scheme, host and port.
    pub(super) fn server(&self) -> &str {
        &self.url[..Position::AfterPort]
    }

    /// What can be told without resolving a name.
    pub(super) fn is_plainly_barred(&self, guard: &Guard) -> bool {
        let address = match self.url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
            _ => return false,
        };
        !guard.permits(self.url.host_str().unwrap_or_default(), address)
    }

    /// The guard judges the very address that is connected to, so a name cannot change its mind.
    pub(super) async fn post(&self, body: Bytes, guard: Arc<Guard>) -> Result<(), Undelivered> {
        let (mut origin, host) =
            (self.origin.clone(), self.url.host_str().unwrap_or_default().to_owned());
        origin.filter = Some(Arc::new(move |address| guard.permits(&host, address)));
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.path.clone().into();
        *request.headers_mut() = self.headers.clone();

        let (reason, may_pass) =
            match tokio::time::timeout(TIMEOUT, Client::new(origin).send(request)).await {
                Ok(Ok(reply)) if reply.status().is_success() => return Ok(()),
                Ok(Ok(reply)) => {
                    let status = reply.status();
                    let is_busy = matches!(
                        status,
                        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
                    );
                    (format!("it answered {status}"), is_busy || status.is_server_error())
                }
                Ok(Err(SendError::NotAllowed)) => {
                    ("its address is not public, and push.allow does not list it".to_owned(), false)
                }
                Ok(Err(error)) => (error.to_string(), true),
                Err(_) => ("it did not answer in time".to_owned(), true),
            };
        Err(Undelivered { reason, may_pass })
    }
}
