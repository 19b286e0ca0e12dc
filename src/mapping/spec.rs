//! A skill as it is written. The doc comments become the descriptions in the JSON schema.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Fields = IndexMap<String, Value>;

/// One thing that the agent can do, and how to ask for it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Skill {
    /// The name on the card; the skill's key if left out.
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    /// Sample messages, for the card.
    pub examples: Vec<String>,
    /// The media types of the files to accept, such as `image/*`; any if left out.
    pub accepts: Vec<String>,
    /// Who may use the skill, such as `platform` or `jwt:alice`; every caller if left out.
    #[serde(deserialize_with = "blank_as_empty")]
    pub callers: Option<Vec<String>>,
    /// A built-in mapping for a known server. Keys beside it override it.
    pub preset: Option<String>,
    /// Values for the templates, as `with.NAME`.
    pub with: Fields,
    /// Rules that are tried before the request. If one ends the step, the request is not sent.
    pub before: Option<Rules>,
    pub request: Option<Request>,
    pub reply: Option<Rules>,
    pub format: Option<Format>,
    /// More requests, which a rule reaches with `next`.
    pub steps: IndexMap<String, Step>,
    /// Sent when a task is cancelled or times out.
    pub cancel: Option<Request>,
    /// The turns of one conversation wait for each other, for a server that would mix them up.
    pub one_at_a_time: bool,
    /// The server's health path, which is used when `agent.health` is left out.
    pub health: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Step {
    /// Rules that are tried before the request. If one ends the step, the request is not sent.
    pub before: Option<Rules>,
    pub request: Option<Request>,
    /// The rules of the skill itself if left out.
    pub reply: Option<Rules>,
    pub format: Option<Format>,
}

/// A request to the agent, with at most one of `body`, `form`, `multipart` and `text`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Request {
    /// POST if left out.
    pub method: Option<String>,
    /// Added to `agent.url`.
    pub path: Option<String>,
    pub query: Fields,
    pub headers: Fields,
    /// Sent as JSON.
    pub body: Option<Value>,
    pub form: Option<Fields>,
    pub multipart: Option<Fields>,
    /// Sent as it is, with values escaped to suit the `Content-Type` header.
    pub text: Option<String>,
}

/// How to read the reply, when its `Content-Type` is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Plain,
    Sse,
    Ndjson,
}

/// Every rule that matches acts, in order, until one ends the step.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum Rules {
    One(Box<Rule>),
    Several(Vec<Rule>),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Rule {
    /// An expression; the rule always matches if it is left out.
    pub when: Option<Value>,
    /// Completes with this text, in place of any that was streamed.
    pub message: Option<Value>,
    /// Completes with this data or, beside `ask` or `sign_in`, adds it to the question.
    pub data: Option<Value>,
    /// Completes with these files: `{name, media_type}` with `url` or `bytes`.
    pub files: Option<Value>,
    /// Gives a waiting A2A caller a message instead of a task.
    pub direct: bool,
    /// Completes with what was streamed.
    pub done: bool,
    /// Pauses with this question.
    pub ask: Option<Value>,
    /// Pauses until the caller has signed in.
    pub sign_in: Option<Value>,
    pub fail: Option<Value>,
    pub reject: Option<Value>,
    /// The step to go on to or, beside `ask` or `sign_in`, the one that takes the answer.
    pub next: Option<String>,
    /// A pause before `next`, such as `2s`.
    pub after: Option<Value>,
    /// More of the answer.
    pub append: Option<Value>,
    /// The whole answer so far.
    pub replace: Option<Value>,
    /// A status line.
    pub progress: Option<Value>,
    /// Values to keep, as `saved.NAME`. Null clears one.
    pub save: Fields,
    /// Values to keep until this turn ends, as `notes.NAME`.
    pub note: Fields,
}

impl Skill {
    /// The names that any rule saves.
    pub fn saved_names(&self) -> impl Iterator<Item = &str> {
        self.rules().flat_map(|rule| rule.save.keys()).map(String::as_str)
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        let of_steps = self.steps.values().flat_map(|step| [&step.before, &step.reply]);
        [&self.before, &self.reply].into_iter().chain(of_steps).flatten().flat_map(Rules::as_slice)
    }
}

impl Rules {
    pub fn as_slice(&self) -> &[Rule] {
        match self {
            Self::One(rule) => std::slice::from_ref(rule),
            Self::Several(rules) => rules,
        }
    }
}

/// By hand, because an untagged enum would hide which key is wrong.
impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Rules;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(
                    "a rule, such as { message: \"{{ body.answer }}\" }, or a list of rules",
                )
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Rules, A::Error> {
                Box::deserialize(MapAccessDeserializer::new(map)).map(Rules::One)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Rules, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Rules::Several)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

/// For a list of who may do something: taking out its last name must not let everybody in.
pub fn blank_as_empty<'de, D: Deserializer<'de>>(list: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(Option::deserialize(list)?.unwrap_or_default()))
}
