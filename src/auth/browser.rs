//! Keeps web pages from calling a sidecar that asks for no credentials.
//!
//! A page shows itself by its `Origin` or, after DNS rebinding, by its `Host`.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use url::Url;

pub(crate) fn check(
    head: &Parts,
    public_url: Option<&Url>,
    only_local_hosts: bool,
) -> Result<(), &'static str> {
    let authority = head
        .uri
        .authority()
        .map(|authority| authority.as_str())
        .or_else(|| head.headers.get(HOST).map(|host| host.to_str().unwrap_or("?")));
    let host = authority.map(without_port);
    let is_public = |host: &str| {
        public_url.and_then(Url::host_str).is_some_and(|public| public.eq_ignore_ascii_case(host))
    };
    if only_local_hosts && host.is_some_and(|host| !is_loopback(host) && !is_public(host)) {
        return Err("the Host is neither loopback nor that of public_url");
    }
    let Some(origin) = head.headers.get(ORIGIN) else { return Ok(()) };
    let origin = origin.to_str().unwrap_or_default();
    let is_own = host.is_some_and(is_loopback)
        && origin.split_once("://").map(|(_, rest)| rest) == authority;
    let is_public = public_url.is_some_and(|url| url.origin().ascii_serialization() == origin);
    if is_own || is_public {
        Ok(())
    } else {
        Err("the Origin is neither the sidecar's own nor that of public_url")
    }
}

fn without_port(authority: &str) -> &str {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(authority, |(host, _)| host)
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
