//! The `agent` setting.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, header};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Settings;
use super::auth::callers;
use super::sources::Reader;
use super::tls::ClientTlsSettings;
use super::units::Time;
use crate::agent::{Agent, CONNECT_PATIENCE, Health};
use crate::engine::Service;
use crate::http::{Client, Limits, Origin};
use crate::mapping::spec::Fields;
use crate::mapping::{Base, Compiler, Secrets};
use crate::server::{Passthrough, Prefix, Site};

/// The server behind the sidecar.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AgentSettings {
    /// Where the agent listens, such as http://127.0.0.1:8000.
    pub url: Option<String>,
    /// Sent with every request.
    pub headers: Fields,
    /// One deadline for a whole turn; 10m if left out.
    pub timeout: Time,
    /// Fails a task when the agent is silent for this long.
    pub idle_timeout: Option<Time>,
    /// A path that answers 2xx while the agent is well. Without it, a connection is enough.
    pub health: Option<String>,
    /// Headers of the caller to pass on, beside `traceparent` and `tracestate`.
    pub forward_headers: Vec<String>,
    pub tls: Option<ClientTlsSettings>,
    pub passthrough: Option<PassthroughSettings>,
}

impl AgentSettings {
    /// A wrong URL gives a stand-in, so that the skills can still be checked.
    pub(super) fn base(&self, reader: &Reader, compiler: &mut Compiler<'_>) -> Base {
        if self.url.is_none() {
            compiler.vague_mistake(
                "the agent's address is missing; write `agent: { url: http://127.0.0.1:8000 }`",
            );
        }
        let url = self
            .url
            .as_ref()
            .and_then(|url| compiler.at("url", |compiler| parse_url(url, compiler)));
        let mut url = url.unwrap_or_else(|| "http://localhost".parse().expect("a valid URL"));
        let mut headers = Fields::new();
        if !url.username().is_empty() || url.password().is_some() {
            let [user, password] = [url.username(), url.password().unwrap_or_default()]
                .map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
            headers.insert(
                "authorization".into(),
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).into(),
            );
            reader.hide(&password);
            let _ = (url.set_username(""), url.set_password(None));
        }
        headers.extend(self.headers.clone());
        Base { url, headers }
    }

    pub(super) fn build(
        &self,
        base: &Base,
        skill_health: Option<http::Request<()>>,
        limits: Limits,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> Option<Agent> {
        let mut origin = Origin::of(&base.url)?;
        origin.tls = self
            .tls
            .as_ref()
            .and_then(|tls| compiler.at("tls", |compiler| tls.build(reader, compiler)));
        let probe = compiler.at("health", |compiler| {
            compiler.fixed_request(self.health.as_deref().unwrap_or_default(), base)
        });
        // A key that is written out in the file is no less secret than one from the environment.
        for (name, value) in probe.iter().chain(&skill_health).flat_map(http::Request::headers) {
            if Secrets::is_credential(name.as_str()) {
                reader.hide(&String::from_utf8_lossy(value.as_bytes()));
            }
        }
        Some(Agent {
            url: base.url.clone(),
            client: Client::patient(origin.clone(), CONNECT_PATIENCE),
            limits: Limits { idle: self.idle_timeout.map(|time| time.0), ..limits },
            health: Health::new(
                Client::new(origin),
                probe.filter(|_| self.health.is_some()).or(skill_health),
            ),
            secrets: Arc::new(reader.secrets()),
        })
    }

    pub(super) fn forwarded(&self, compiler: &mut Compiler<'_>) -> Vec<HeaderName> {
        let own = [
            header::HOST,
            header::CONNECTION,
            header::CONTENT_LENGTH,
            header::CONTENT_TYPE,
            header::CONTENT_ENCODING,
            header::TRANSFER_ENCODING,
            header::UPGRADE,
            header::EXPECT,
            header::TE,
        ];
        let mut names = Site::TRACE_HEADERS.to_vec();
        for written in &self.forward_headers {
            match HeaderName::try_from(written).ok().filter(|name| !own.contains(name)) {
                Some(name) if names.contains(&name) => {}
                Some(name) => names.push(name),
                None => compiler.at("forward_headers", |compiler| {
                    compiler.mistake(format!(
                        "`{written}` cannot be passed on; list names such as x-user-id"
                    ))
                }),
            }
        }
        names
    }
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            url: None,
            headers: Fields::new(),
            timeout: Time(Service::TIMEOUT),
            idle_timeout: None,
            health: None,
            forward_headers: Vec::new(),
            tls: None,
            passthrough: None,
        }
    }
}

pub(super) fn parse_url(written: &str, compiler: &mut Compiler<'_>) -> Option<Url> {
    let url = Url::parse(written).ok().filter(|url| Origin::of(url).is_some());
    if url.is_none() {
        compiler.mistake(
            "write a URL that starts with http:// or https://, such as http://127.0.0.1:8000",
        );
    }
    url
}

/// Paths that go to the agent unchanged, for the clients that it already has.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PassthroughSettings {
    /// Prefixes from the root of the agent's server, such as /v1.
    pub paths: Vec<String>,
    /// Who may use them. These requests have no owner, so each can reach whatever the agent keeps.
    pub callers: Option<Vec<String>>,
    /// In place of `callers`: asks for no credentials, as for an agent that checks its own.
    pub public: bool,
    /// Adds `agent.headers` to these requests too.
    pub add_agent_headers: bool,
}

pub(super) fn passthrough(
    settings: &Settings,
    base: &Base,
    compiler: &mut Compiler<'_>,
) -> Option<Passthrough> {
    let written = settings.agent.passthrough.as_ref()?;
    Some(compiler.elsewhere(&["agent", "passthrough"], |compiler| {
        written.check_access(settings, compiler);
        Passthrough {
            prefixes: compiler.at("paths", |compiler| written.prefixes(compiler)),
            callers: written
                .callers
                .as_ref()
                .map(|names| compiler.at("callers", |compiler| callers(names, settings, compiler))),
            headers: match written.add_agent_headers {
                true => compiler.at("add_agent_headers", |compiler| agent_headers(base, compiler)),
                false => HeaderMap::new(),
            },
        }
    }))
}

impl PassthroughSettings {
    fn check_access(&self, settings: &Settings, compiler: &mut Compiler<'_>) {
        let is_guarded = settings.methods().is_some();
        match (&self.callers, self.public) {
            (Some(_), true) => compiler.mistake("keep only one of `callers` and `public`"),
            (None, false) if is_guarded => compiler.vague_mistake(
                "say who may use these paths; write `callers: [NAME]`, or `public: true` if the agent checks credentials itself",
            ),
            (None, true) if is_guarded && self.add_agent_headers => compiler.mistake(
                "this would lend the agent's credentials to anybody; write `callers` in place of `public`",
            ),
            _ => {}
        }
    }

    fn prefixes(&self, compiler: &mut Compiler<'_>) -> Vec<Prefix> {
        if self.paths.is_empty() {
            compiler.vague_mistake("list the paths to pass through, such as `paths: [/v1]`");
        }
        let read = |path: &String| {
            Prefix::new(path).or_else(|| {
                compiler.mistake(format!(
                    "`{path}` will not do; write the start of a path as it is sent, such as /v1"
                ));
                None
            })
        };
        self.paths.iter().filter_map(read).collect()
    }
}

fn agent_headers(base: &Base, compiler: &mut Compiler<'_>) -> HeaderMap {
    let fixed = compiler.fixed_request("", base).unwrap_or_default().into_parts().0.headers;
    let mut headers = HeaderMap::new();
    for name in base.headers.keys().filter_map(|name| HeaderName::try_from(name).ok()) {
        match fixed.get(&name) {
            Some(value) => drop(headers.insert(name, value.clone())),
            // Left out, the caller could set it, and the agent would take it for the sidecar's.
            None => compiler.mistake(format!(
                "the header {name} needs a task; move it from agent.headers to the skills' requests"
            )),
        }
    }
    headers
}
