//! What an operation answers, and the rule that reads it.

use serde_json::{Map, Value, json};

use super::operation::{Unusable, is_json, media};
use crate::cli::discover::fields::{Field, Fields, Pick, Schema};
use crate::cli::discover::text;

/// In `--with answer=.`, the whole reply.
const WHOLE: &str = ".";

const JOB: Unusable = Unusable::Unsuitable("it starts a job, which needs steps to poll for it");

pub(super) enum Reply<'a> {
    Text,
    Json(Fields<'a>),
    /// The document says nothing of its fields.
    Open,
}

pub(super) struct Rule {
    /// The skill's `reply` and `format`.
    pub(super) keys: Map<String, Value>,
    /// Set if no field is clearly the answer, so that all are passed on.
    pub(super) doubt: Option<String>,
}

impl<'a> Reply<'a> {
    /// `has_switch` says that the request can turn streaming off.
    pub(super) fn of(
        operation: &'a Value,
        path: &str,
        has_switch: bool,
        document: &'a Value,
    ) -> Result<Self, Unusable> {
        let responses = &operation["responses"];
        let success = ["200", "201", "2XX"].iter().find_map(|status| responses.get(status));
        let success = match (success, responses.get("202"), responses.get("default")) {
            (Some(success), ..) | (None, None, Some(success)) => success,
            (None, Some(_), _) => return Err(JOB),
            (None, None, None) => return Err(Unusable::Unsuitable("it gives no answer")),
        };
        let content = Schema::new(success, document).get("content").unwrap_or(&Value::Null);
        let json = media(content, is_json);
        let fields = json.map(|json| Fields::of_reply(&json["schema"], document));
        let says_nothing = |field: &Field| {
            field.path.is_empty() && field.schema.kind().is_none_or(|kind| kind == "object")
        };
        if let Some(fields) = fields.filter(|fields| !fields.0.iter().all(says_nothing)) {
            return Ok(Self::Json(fields));
        }
        let is_stream =
            |name: &str| ["event-stream", "ndjson", "jsonl"].iter().any(|kind| name.contains(kind));
        // FastAPI describes a stream as JSON without a schema.
        let is_named_so =
            path.split(['/', '_', '-']).any(|word| ["stream", "streaming", "sse"].contains(&word));
        let can_be_plain = has_switch && json.is_some();
        if is_named_so || (media(content, is_stream).is_some() && !can_be_plain) {
            return Err(Unusable::Unsuitable("it streams, and does not describe its frames"));
        }
        let is_text =
            |name: &str| name.starts_with("text/plain") || name.starts_with("text/markdown");
        match json.is_some() || content.as_object().is_none_or(Map::is_empty) {
            true => Ok(Self::Open),
            false if media(content, is_text).is_some() => Ok(Self::Text),
            false => Err(Unusable::Unsuitable("its reply is neither JSON nor text")),
        }
    }

    /// The keys that lead to the field with this name, if the reply can have it.
    pub(super) fn find<'n>(&'n self, name: &'n str) -> Option<Vec<&'n str>> {
        match self {
            Self::Text => None,
            _ if name == WHOLE => Some(Vec::new()),
            Self::Json(fields) => Some(fields.named(name)?.path.clone()),
            Self::Open => Some(name.split('.').collect()),
        }
    }

    pub(super) fn rule(&self, chosen: Option<&str>, question: &Field) -> Result<Rule, Unusable> {
        let (path, candidate) = match (self, chosen.and_then(|name| self.find(name))) {
            (_, Some(path)) => (Some(path), None),
            (Self::Json(fields), None) => pick(fields, question)?,
            (Self::Text, None) => (Some(Vec::new()), None),
            (Self::Open, None) => (None, None),
        };
        let doubt = path.is_none().then(|| {
            let name = candidate.map_or_else(|| "NAME".to_owned(), |name| text::line(&name));
            format!("the whole reply is the answer; to pick one field, use --with answer={name}")
        });
        let variable = if matches!(self, Self::Text) { "raw" } else { "body" };
        let mut keys = Map::new();
        // It may turn out to stream, and one frame is not the answer.
        keys.extend(matches!(self, Self::Open).then(|| ("format".to_owned(), json!("plain"))));
        keys.insert(
            "reply".into(),
            json!({ "message": text::lookup(variable, &path.unwrap_or_default()) }),
        );
        Ok(Rule { keys, doubt })
    }
}

/// The field with the answer, or else the only one that might be.
fn pick<'a>(
    fields: &Fields<'a>,
    question: &Field,
) -> Result<(Option<Vec<&'a str>>, Option<String>), Unusable> {
    let starts_job =
        fields.0.iter().any(|field| ["jobid", "taskid", "runid"].contains(&&*field.word()));
    let others = fields.0.iter().filter(|field| !field.is_conversation()).count() > 1;
    match fields.answer() {
        Pick::One(field) if field.is_usual_answer() => Ok((Some(field.path.clone()), None)),
        Pick::Several(names) if names.len() > 1 => Err(Unusable::unclear(
            "holds the answer",
            "answer",
            [names, vec![WHOLE.into()]].concat(),
        )),
        _ if starts_job => Err(JOB),
        // Many replies repeat the question beside the result.
        Pick::One(field) if others && field.path == question.path => Ok((None, Some(field.name()))),
        Pick::One(field) => Ok((Some(field.path.clone()), None)),
        Pick::Several(mut names) => Ok((None, names.pop())),
        Pick::Nothing => Ok((None, None)),
    }
}
