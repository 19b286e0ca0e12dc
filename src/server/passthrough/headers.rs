//! The few headers that a proxy must change.

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, LOCATION, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use url::{Position, Url};

use crate::http::Peer;

/// These are about one connection (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Some frameworks route by these in place of the path that was checked. CGI-style servers read
/// `_` in a name as `-`.
const OTHER_PATHS: [&str; 4] =
    ["x-original-url", "x_original_url", "x-rewrite-url", "x_rewrite_url"];

const FORWARDED_FOR: &str = "x-forwarded-for";

pub(super) fn for_agent(head: &Parts, peer: &Peer) -> HeaderMap {
    let mut headers = end_to_end(head.headers.clone());
    headers.remove(EXPECT);
    for name in OTHER_PATHS {
        headers.remove(name);
    }
    // The agent is called by its own name, which a virtual host or a rebinding check needs.
    let host = headers.remove(HOST).or_else(|| head.uri.authority()?.as_str().parse().ok());
    if let Some(host) = host {
        headers.entry("x-forwarded-host").or_insert(host);
    }
    let scheme = if peer.is_secure { "https" } else { "http" };
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
    if let Ok(address) = peer.remote.ip().to_canonical().to_string().parse() {
        headers.append(FORWARDED_FOR, address);
    }
    join(&mut headers, FORWARDED_FOR, b", ");
    // HTTP/2 sends each cookie by itself, and HTTP/1.1 allows only one such header.
    join(&mut headers, "cookie", b"; ");
    headers
}

pub(super) fn for_caller(headers: HeaderMap, agent: &Url) -> HeaderMap {
    let mut headers = end_to_end(headers);
    // A redirect to the agent's own address would lead around the sidecar, or nowhere.
    let own = (headers.get(LOCATION))
        .and_then(|location| Url::parse(location.to_str().ok()?).ok())
        .filter(|url| url.host() == agent.host() && url.port() == agent.port())
        .filter(|url| !url.path().starts_with("//"));
    if let Some(path) = own.and_then(|url| url[Position::BeforePath..].parse().ok()) {
        headers.insert(LOCATION, path);
    }
    headers
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    // Two framings would let the next server read a body as a request.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let options: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    let named = options.iter().flat_map(|names| names.to_str().unwrap_or_default().split(','));
    for name in named.map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    headers
}

fn join(headers: &mut HeaderMap, name: &'static str, separator: &[u8]) {
    let values: Vec<_> = headers.get_all(name).iter().map(HeaderValue::as_bytes).collect();
    if values.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&values.join(separator))
    {
        headers.insert(name, joined);
    }
}
