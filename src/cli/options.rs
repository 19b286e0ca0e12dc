use std::path::{Path, PathBuf};

use crate::config::{DEFAULT_FILE, Flags, Source};

/// The flags that say which settings to use.
#[derive(clap::Args)]
pub(super) struct Options {
    /// The settings [default: a2a-sidecar.yaml]
    #[arg(long, short, value_name = "FILE", env = "A2A_SIDECAR_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// The agent's address, in place of agent.url
    #[arg(long, value_name = "URL", value_parser = agent_url)]
    pub(super) agent: Option<String>,
    /// A header for the agent, such as "Authorization: Bearer $KEY"
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = name_and_value)]
    pub(super) headers: Vec<(String, String)>,
    /// A built-in mapping for a known server, such as openai
    #[arg(long, value_name = "NAME")]
    pub(super) preset: Option<String>,
    /// A value for the preset, such as model=llama3
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub(super) with: Vec<(String, String)>,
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
            headers: self.headers.clone(),
            listen: self.listen.clone(),
            preset: self.preset.clone(),
            with: self.with.clone(),
        }
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let header = |(name, value): (&str, &str)| {
        Some((http::HeaderName::try_from(name.trim()).ok()?.to_string(), value.trim().to_owned()))
    };
    text.split_once(':').and_then(header).ok_or("write NAME: VALUE, such as \"X-Api-Key: $KEY\"")
}

/// Only on this machine is `http://` a safe guess.
fn agent_url(text: &str) -> Result<String, std::convert::Infallible> {
    let is_local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|host| text.starts_with(host));
    Ok(if is_local { format!("http://{text}") } else { text.to_owned() })
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("write KEY=VALUE, such as model=llama3")
}
