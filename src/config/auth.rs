use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::Settings;
use super::sources::Reader;
use crate::auth::{Auth, Tokens};
use crate::mapping::Compiler;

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
}

const HOW: &str = "write\n    auth:\n      tokens: { platform: \"{{ env.SIDECAR_TOKEN }}\" }\n  or, if something else already guards this port, `auth: none`";

pub(super) fn build(settings: &Settings, reader: &Reader, compiler: &mut Compiler<'_>) -> Auth {
    let methods = match &settings.auth {
        None => {
            if !settings.listen.0.ip().to_canonical().is_loopback()
                && !compiler
                    .mistakes
                    .iter()
                    .any(|mistake| mistake.path.starts_with(&["auth".into()]))
            {
                compiler.elsewhere(&["listen"], |compiler| {
                    compiler.mistake(format!(
                        "{} can be reached from other machines, so `auth` must be set; {HOW}",
                        settings.listen.0
                    ))
                });
            }
            return Auth::Local;
        }
        Some(AuthSettings::None(_)) => return Auth::Open,
        Some(AuthSettings::Methods(methods)) => methods,
    };
    if methods.tokens.is_empty() {
        compiler.vague_mistake(format!("no way to sign in is set; {HOW}"));
    }
    let mut tokens = Tokens::default();
    for (name, secret) in &methods.tokens {
        reader.hide(secret);
        if let Err(problem) = tokens.add(name, secret) {
            compiler
                .at("tokens", |compiler| compiler.at(name, |compiler| compiler.mistake(problem)));
        }
    }
    Auth::Required(tokens)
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
