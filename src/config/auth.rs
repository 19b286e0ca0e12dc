//! The `auth` setting.

mod jwt;
mod policy;

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};

use self::jwt::JwtSettings;
pub(super) use self::policy::{QuotaSettings, RateSetting, callers};
use super::Settings;
use super::mistakes::checked;
use super::sources::Reader;
use super::store::Location;
use crate::auth::{self, Auth, Door, FetchedKeys, Ledger, Method, Mtls, Policy, Sekuire, Tokens};
use crate::http::tls;
use crate::mapping::{Compiler, spec};
use crate::task::Timestamp;

/// Who may call: `none`, or any mix of methods.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum AuthSettings {
    None(Nobody),
    Methods(Box<Methods>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Nobody {
    /// Lets everybody in.
    None,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Methods {
    /// Each caller's name and secret, sent as `Authorization: Bearer` or `X-API-Key`.
    pub tokens: IndexMap<String, String>,
    pub jwt: Option<JwtSettings>,
    pub mtls: Option<MtlsSwitch>,
    pub sekuire: Option<SekuireSettings>,
}

/// Client certificates that `tls.client_ca` has signed: `true`, or a list to `allow`.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum MtlsSwitch {
    Plain(bool),
    With(MtlsSettings),
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MtlsSettings {
    /// The SPIFFE ids and DNS names to let in, each with at most one `*`; all if left out.
    #[serde(deserialize_with = "spec::blank_as_empty")]
    pub allow: Option<Vec<String>>,
}

/// Sekuire's handshake and signed requests.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SekuireSettings {
    pub agent_id: Option<String>,
    /// The agent's Ed25519 key, in hex.
    pub private_key: Option<String>,
    /// Each caller's name and public key, in hex.
    pub clients: IndexMap<String, String>,
}

/// What `auth` carries from one load of the settings to the next.
#[derive(Clone, Debug)]
pub(super) struct Carried {
    ledger: Ledger,
    keys: FetchedKeys,
    started: Timestamp,
}

/// Nothing limits how often a caller may guess.
const GOOD_TOKEN_LENGTH: usize = 16;

const HOW: &str = "write\n    auth:\n      tokens: { platform: \"{{ env.SIDECAR_TOKEN }}\" }\n  or, if something else already guards this port, `auth: none`";

pub(super) fn build(
    settings: &Settings,
    store: &Location,
    carried: &Carried,
    reader: &Reader,
    compiler: &mut Compiler<'_>,
) -> Auth {
    let policy = policy::build(settings, carried.ledger.clone(), compiler);
    let door = match &settings.auth {
        None => {
            require_loopback(settings, compiler);
            Door::Local(policy.anonymous())
        }
        Some(AuthSettings::None(_)) => Door::Open(policy.anonymous()),
        Some(AuthSettings::Methods(written)) => compiler.at("auth", |compiler| {
            let mut methods = written.build(settings, &policy, carried, reader, compiler);
            if let (Some(sekuire), Location::Memory) = (&mut methods.sekuire, store) {
                sekuire.remembers_since = Some(carried.started.0 / 1000);
            }
            Door::Guarded(Box::new(methods))
        }),
    };
    if !matches!(door, Door::Guarded(_))
        && settings.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some())
    {
        compiler.elsewhere(&["tls", "client_ca"], |compiler| {
            compiler.mistake("this alone keeps nobody out; write `auth: { mtls: true }`")
        });
    }
    Auth { door, policy }
}

fn require_loopback(settings: &Settings, compiler: &mut Compiler<'_>) {
    let address = settings.listen.0;
    let is_mistyped =
        compiler.mistakes.iter().any(|found| found.path.starts_with(&["auth".into()]));
    if !address.ip().to_canonical().is_loopback() && !is_mistyped {
        let problem =
            format!("{address} can be reached from other machines, so `auth` must be set; {HOW}");
        compiler.at("listen", |compiler| compiler.mistake(problem));
    }
}

fn required<'a>(
    value: &'a Option<String>,
    key: &str,
    what: &str,
    compiler: &mut Compiler<'_>,
) -> Option<&'a str> {
    let value = value.as_deref().map(str::trim).filter(|value| !value.is_empty());
    if value.is_none() {
        compiler
            .at(key, |compiler| compiler.vague_mistake(format!("this is required; write {what}")));
    }
    value
}

impl Methods {
    pub(super) fn short_tokens(&self) -> impl Iterator<Item = String> {
        let short = self.tokens.iter().filter(|(_, token)| token.trim().len() < GOOD_TOKEN_LENGTH);
        short.map(|(name, _)| format!(
            "auth.tokens.{name}: a token of under {GOOD_TOKEN_LENGTH} characters can be guessed; make one with `openssl rand -hex 32`"
        ))
    }

    fn build(
        &self,
        settings: &Settings,
        policy: &Policy,
        carried: &Carried,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> auth::Methods {
        if Method::ALL.iter().all(|&method| !self.has(method)) {
            compiler.vague_mistake(format!("no way to sign in is set; {HOW}"));
        }
        let mut tokens = Tokens::default();
        for (name, secret) in &self.tokens {
            reader.hide(secret);
            compiler
                .at("tokens", |compiler| checked(tokens.add(name, secret, policy), name, compiler));
        }
        let jwt = compiler
            .at("jwt", |compiler| self.jwt.as_ref()?.build(&carried.keys, reader, compiler));
        let mtls = compiler.at("mtls", |compiler| {
            let allow = match self.mtls.as_ref()? {
                MtlsSwitch::Plain(is_on) => is_on.then_some(&None)?,
                MtlsSwitch::With(mtls) => &mtls.allow,
            };
            let allowed = policy::allowed(Method::Mtls, allow, compiler);
            let Some(path) = settings.tls.as_ref().and_then(|tls| tls.client_ca.as_ref()) else {
                compiler
                    .mistake("set `tls.client_ca` to the authority that signs client certificates");
                return None;
            };
            let verifier = compiler.elsewhere(&["tls"], |compiler| {
                let verifier = tls::client_verifier(&reader.read("client_ca", path, compiler)?);
                verifier.map_err(|error| compiler.mistake(error.to_string())).ok()
            });
            Some(Mtls::new(verifier?, allowed))
        });
        let sekuire = compiler
            .at("sekuire", |compiler| self.sekuire.as_ref()?.build(policy, reader, compiler));
        auth::Methods { tokens, jwt, mtls, sekuire }
    }

    fn has(&self, method: Method) -> bool {
        match method {
            Method::Token => !self.tokens.is_empty(),
            Method::Jwt => self.jwt.is_some(),
            Method::Mtls => !matches!(self.mtls, None | Some(MtlsSwitch::Plain(false))),
            Method::Sekuire => self.sekuire.is_some(),
        }
    }
}

impl SekuireSettings {
    fn build(
        &self,
        policy: &Policy,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
    ) -> Option<Sekuire> {
        let id = required(&self.agent_id, "agent_id", "\"{{ env.SEKUIRE_AGENT_ID }}\"", compiler);
        let key = required(
            &self.private_key,
            "private_key",
            "\"{{ env.SEKUIRE_PRIVATE_KEY }}\"",
            compiler,
        );
        if self.clients.is_empty() {
            compiler.at("clients", |compiler| {
                compiler.vague_mistake("anybody can make a key, so list those that may call, as in { router: PUBLIC_KEY }")
            });
        }
        reader.hide(key?);
        let sekuire = Sekuire::new(id.unwrap_or_default().to_owned(), key?);
        let mut sekuire = checked(sekuire, "private_key", compiler)?;
        for (name, key) in &self.clients {
            let allowed = sekuire.allow(name, key.trim(), policy);
            compiler.at("clients", |compiler| checked(allowed, name, compiler));
        }
        Some(sekuire)
    }
}

impl Default for Carried {
    fn default() -> Self {
        Self { ledger: Ledger::default(), keys: FetchedKeys::default(), started: Timestamp::now() }
    }
}

/// By hand, because an untagged enum would hide which key is wrong.
impl<'de> Deserialize<'de> for AuthSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = AuthSettings;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`none`, or methods such as { tokens: { name: secret } }")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<AuthSettings, E> {
                (text == "none")
                    .then_some(AuthSettings::None(Nobody::None))
                    .ok_or_else(|| E::invalid_value(serde::de::Unexpected::Other("text"), &self))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<AuthSettings, A::Error> {
                Box::deserialize(MapAccessDeserializer::new(map)).map(AuthSettings::Methods)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

impl<'de> Deserialize<'de> for MtlsSwitch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = MtlsSwitch;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, or { allow: [names] }")
            }

            fn visit_bool<E>(self, is_on: bool) -> Result<MtlsSwitch, E> {
                Ok(MtlsSwitch::Plain(is_on))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<MtlsSwitch, A::Error> {
                MtlsSettings::deserialize(MapAccessDeserializer::new(map)).map(MtlsSwitch::With)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
