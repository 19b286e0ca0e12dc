//! The address to put in the card: one that the caller can use.

use std::net::{Ipv4Addr, SocketAddr};

use http::header::{FORWARDED, HOST};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery};
use url::{Position, Url};

#[derive(Clone, Debug)]
pub struct Address {
    /// Always wins.
    pub public_url: Option<Url>,
    /// For a request that names no host.
    pub listen: SocketAddr,
    pub is_tls: bool,
    /// Whether a proxy in front sets `Forwarded` and `X-Forwarded-*`, and no caller can.
    pub trusts_forwarded: bool,
}

pub(super) struct Base {
    is_tls: bool,
    authority: String,
    /// Empty, or a path with no slash at its end.
    prefix: String,
}

impl Address {
    /// The path of `public_url`, with no slash at its end.
    pub fn prefix(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// Whether `path` names this route. A proxy may or may not have removed the prefix.
    pub fn names(&self, path: &str, route: &str) -> bool {
        let before = path.strip_suffix('/').unwrap_or(path).strip_suffix(route);
        before.is_some_and(|before| before.is_empty() || before == self.prefix())
    }

    pub(super) fn configured(&self) -> Base {
        let Some(url) = &self.public_url else {
            let mut listen = self.listen;
            if listen.ip().is_unspecified() {
                listen.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            return Base {
                is_tls: self.is_tls,
                authority: listen.to_string(),
                prefix: String::new(),
            };
        };
        Base {
            is_tls: url.scheme() == "https",
            authority: url[Position::BeforeHost..Position::AfterPort].to_owned(),
            prefix: self.prefix().to_owned(),
        }
    }

    pub(super) fn seen_by(&self, head: &Parts) -> Base {
        let mut base = self.configured();
        if self.public_url.is_some() {
            return base;
        }
        let header = |name: &str| {
            let first = head.headers.get(name)?.to_str().ok()?.split(',').next()?;
            Some(first.trim())
        };
        let forwarded = |key: &str, name: &str| {
            let mut pairs = header(FORWARDED.as_str()).into_iter().flat_map(|all| all.split(';'));
            let standard = || {
                pairs.find_map(|pair| {
                    let (name, value) = pair.trim().split_once('=')?;
                    name.eq_ignore_ascii_case(key).then(|| value.trim_matches('"'))
                })
            };
            header(name).or_else(standard).filter(|_| self.trusts_forwarded)
        };
        let hosts = [
            forwarded("host", "x-forwarded-host"),
            head.uri.authority().map(Authority::as_str),
            header(HOST.as_str()),
        ];
        if let Some(scheme) = forwarded("proto", "x-forwarded-proto") {
            base.is_tls = scheme.eq_ignore_ascii_case("https");
        }
        if let Some(host) = hosts.into_iter().flatten().find_map(authority) {
            let port =
                forwarded("port", "x-forwarded-port").and_then(|port| port.parse::<u16>().ok());
            base.authority = match port.filter(|&port| port != base.default_port()) {
                Some(port) if host.port().is_none() => format!("{host}:{port}"),
                _ => host.to_string(),
            };
        }
        if let Some(prefix) = forwarded("prefix", "x-forwarded-prefix")
            && prefix.starts_with('/')
            && let Ok(prefix) = prefix.parse::<PathAndQuery>()
        {
            prefix.path().trim_end_matches('/').clone_into(&mut base.prefix);
        }
        base
    }

    /// The `Vary` of the card, so that no cache gives one caller's address to another.
    pub(super) fn varies_with(&self) -> &'static str {
        match self.trusts_forwarded && self.public_url.is_none() {
            true => {
                "A2A-Version, Forwarded, X-Forwarded-Host, X-Forwarded-Port, X-Forwarded-Proto, X-Forwarded-Prefix"
            }
            false => "A2A-Version",
        }
    }
}

impl Default for Address {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 8011).into();
        Self { public_url: None, listen, is_tls: false, trusts_forwarded: false }
    }
}

impl Base {
    /// With the slash, because proxies answer a bare prefix with a redirect that loses the body.
    pub(super) fn json_rpc(&self) -> String {
        self.rest() + "/"
    }

    pub(super) fn rest(&self) -> String {
        let scheme = if self.is_tls { "https" } else { "http" };
        format!("{scheme}://{}{}", self.authority, self.prefix)
    }

    /// A gRPC address is a host and a port, so none leads under a path prefix.
    pub(super) fn grpc(&self) -> Option<String> {
        let authority = authority(&self.authority).filter(|_| self.prefix.is_empty())?;
        Some(format!(
            "{}:{}",
            authority.host(),
            authority.port_u16().unwrap_or(self.default_port())
        ))
    }

    fn default_port(&self) -> u16 {
        if self.is_tls { 443 } else { 80 }
    }
}

fn authority(text: &str) -> Option<Authority> {
    text.parse().ok().filter(|_| !text.contains('@'))
}
