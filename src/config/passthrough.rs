use http::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Settings;
use super::auth::{AuthSettings, callers};
use crate::mapping::{Base, Compiler};
use crate::server::{Passthrough, Prefix};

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

pub(super) fn build(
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
        let is_guarded = matches!(settings.auth, Some(AuthSettings::Methods(_)));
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
    for name in base.headers.keys().filter_map(|name| http::HeaderName::try_from(name).ok()) {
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
