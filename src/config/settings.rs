//! The file's keys. The doc comments become the descriptions in the JSON schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::AgentSettings;
use super::auth::{AuthSettings, Methods, QuotaSettings, RateSetting};
use super::mistakes::checked;
use super::store::RetentionSettings;
use super::tls::TlsSettings;
use super::units::{Address, Count, Size, Time};
use crate::engine::Service;
use crate::mapping::{Compiler, spec};
use crate::protocol::push::Guard;
use crate::server::Site;

/// The settings of a2a-sidecar. Only `agent.url` and one skill are required.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// The agent's name, for the card. Redis needs one: sidecars of one name share their tasks.
    pub name: Option<String>,
    pub description: Option<String>,
    pub version: Option<String>,
    /// Where to listen; 127.0.0.1:8011 if left out. Any address but loopback needs `auth`.
    pub listen: Address,
    /// The address to put in the card; otherwise it follows the request's `Host`.
    pub public_url: Option<String>,
    /// Take the card's address from `Forwarded` and `X-Forwarded-*`. Only for use behind a proxy
    /// that sets them.
    pub trust_forwarded_headers: bool,
    /// The path of a `sekuire.yml`, which supplies the name and the version.
    pub manifest: Option<String>,
    pub tls: Option<TlsSettings>,
    pub auth: Option<AuthSettings>,
    /// The path of a PEM private key to sign the card with. It needs `public_url`.
    pub signing_key: Option<String>,
    /// A file path, `memory`, or a `redis://` URL; a file in the user's state folder if left out.
    pub store: Option<String>,
    pub limits: LimitSettings,
    pub push: PushSettings,
    pub admin: AdminSettings,
    pub agent: AgentSettings,
    /// The first skill is the default one.
    pub skills: IndexMap<String, spec::Skill>,
}

impl Settings {
    pub fn first_token(&self) -> Option<&str> {
        self.methods()?.tokens.values().map(String::as_str).find(|token| !token.is_empty())
    }

    /// What is allowed, and yet unlikely to be meant.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.methods().into_iter().flat_map(Methods::short_tokens)
    }

    pub fn name(&self) -> &str {
        self.given_name().unwrap_or("agent")
    }

    pub(super) fn given_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !name.trim().is_empty())
    }

    pub(super) fn methods(&self) -> Option<&Methods> {
        match self.auth.as_ref()? {
            AuthSettings::Methods(methods) => Some(methods),
            AuthSettings::None(_) => None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LimitSettings {
    /// The largest request, reply, frame or answer, after decompression; 32MiB if left out.
    pub body: Size,
    /// How many tasks may run at once; 10000 if left out.
    pub tasks: Count,
    /// The bytes of all requests and replies in flight; 512MiB if left out.
    pub memory: Size,
    /// How many connections may be open; 20000 if left out. Past it, the idlest are closed.
    pub connections: Count,
    /// The history that a conversation keeps; 256KiB if left out.
    pub history: Size,
    /// How long a client may be silent, or leave a reply unread; 30s if left out.
    pub client_timeout: Time,
    pub retention: RetentionSettings,
    /// The requests that each caller may send, such as 600/m; any number if left out.
    pub rate: Option<RateSetting>,
    /// How many tasks each caller may run at once; up to `tasks` if left out.
    pub tasks_per_caller: Option<Count>,
    /// Other limits for some callers, by name. One `*` in a name stands for any text.
    pub callers: IndexMap<String, QuotaSettings>,
}

impl LimitSettings {
    pub(super) fn check(&self, compiler: &mut Compiler<'_>) {
        if self.body.0 > 1 << 30 {
            compiler
                .elsewhere(&["limits", "body"], |compiler| compiler.mistake("write 1GiB or less"));
        }
    }
}

impl Default for LimitSettings {
    fn default() -> Self {
        Self {
            body: Size(Site::MAX_BODY),
            tasks: Count(Service::MAX_TASKS),
            memory: Size(Site::MAX_MEMORY),
            connections: Count(Site::MAX_CONNECTIONS),
            history: Size(Service::MAX_HISTORY),
            client_timeout: Time(Site::CLIENT_TIMEOUT),
            retention: RetentionSettings::default(),
            rate: None,
            tasks_per_caller: None,
            callers: IndexMap::new(),
        }
    }
}

/// Push notifications, which go to webhooks that callers name.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PushSettings {
    /// Private hosts or networks that webhooks may reach, such as `hooks.internal`,
    /// `*.svc.cluster.local` or `10.0.0.0/8`. Public addresses are always allowed.
    pub allow: Vec<String>,
}

impl PushSettings {
    pub(super) fn build(&self, compiler: &mut Compiler<'_>) -> Guard {
        let allowed = self.allow.iter().enumerate();
        compiler.elsewhere(&["push", "allow"], |compiler| {
            Guard(allowed.filter_map(|(at, entry)| checked(entry.parse(), at, compiler)).collect())
        })
    }
}

/// For operators. A change takes a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AdminSettings {
    /// Serves /livez, /readyz, /metrics and /drained here, without credentials; off if left out.
    pub listen: Option<Address>,
    /// The path of a Unix socket for `a2a-sidecar drain`; none if left out.
    pub socket: Option<String>,
}
