//! Flags that several commands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use http::HeaderName;
use url::{Host, Url};

use crate::config::{DEFAULT_FILE, Flags, Source};

/// The flags that say which settings to use.
#[derive(clap::Args)]
pub(super) struct Options {
    /// The settings [default: a2a-sidecar.yaml]
    #[arg(long, short, value_name = "FILE", env = "A2A_SIDECAR_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// The agent's address, in place of agent.url
    #[arg(long, value_name = "URL", value_parser = |text: &str| Ok::<_, String>(with_scheme(text)))]
    pub(super) agent: Option<String>,
    /// A header for the agent, such as "Authorization: Bearer $KEY"
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = parse_header::<String>)]
    headers: Vec<(HeaderName, String)>,
    /// A built-in mapping for a known server, such as openai
    #[arg(long, value_name = "NAME")]
    pub(super) preset: Option<String>,
    /// A value for the preset, such as model=llama3
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    with: Vec<(String, String)>,
    /// Where to listen [default: 127.0.0.1:8011]
    #[arg(long, value_name = "ADDR")]
    pub(super) listen: Option<String>,
}

impl Options {
    pub(super) fn source(&self) -> Source {
        match &self.config {
            Some(path) => Source::file(path, self.flags()),
            None if self.preset.is_some() && !Path::new(DEFAULT_FILE).exists() => {
                Source::text("the command line", String::new(), self.flags())
            }
            None => Source::file(DEFAULT_FILE, self.flags()),
        }
    }

    pub(super) fn flags(&self) -> Flags {
        Flags {
            agent: self.agent.clone(),
            headers: self
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone()))
                .collect(),
            listen: self.listen.clone(),
            preset: self.preset.clone(),
            with: self.with.clone(),
        }
    }
}

pub(super) fn parse_header<V: FromStr>(text: &str) -> Result<(HeaderName, V), &'static str> {
    text.split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)))
        .ok_or("write NAME: VALUE, such as \"X-Api-Key: $KEY\"")
}

/// Only on this machine is `http://` a safe guess: elsewhere it would show a key to the network.
pub(super) fn with_scheme(text: &str) -> String {
    let guess = format!("http://{text}");
    match !text.contains("://") && Url::parse(&guess).is_ok_and(|url| is_local(&url)) {
        true => guess,
        false => text.to_owned(),
    }
}

pub(super) fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("write KEY=VALUE, such as model=llama3")
}

#[cfg(test)]
mod tests {
    use super::with_scheme;

    #[test]
    fn plain_http_is_assumed_only_on_this_machine() {
        for local in ["localhost", "localhost:8000/v1", "127.0.0.1:8000", "[::1]:8000"] {
            assert_eq!(with_scheme(local), format!("http://{local}"));
        }
        for other in ["agent.example", "10.0.0.1:80", "localhost:1@agent.example", "https://[::1]"]
        {
            assert_eq!(with_scheme(other), other);
        }
    }
}
