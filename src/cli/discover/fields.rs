//! The fields of a JSON schema, and what their names say that they are for.

use std::collections::VecDeque;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Schemas may refer to themselves, so each walk through them has a bound.
const MAX_FIELDS: usize = 200;
const MAX_DEPTH: usize = 3;
const MAX_PARTS: usize = 32;

// Names are compared in lower case, without their separators.
#[rustfmt::skip]
const QUESTIONS: &[&str] = &[
    "message", "question", "query", "prompt", "input", "text", "content", "q", "msg", "utterance",
    "usermessage", "userinput", "userquery", "userprompt", "inputtext", "chatinput",
];
#[rustfmt::skip]
const ANSWERS: &[&str] = &[
    "answer", "reply", "response", "output", "completion", "summary", "translation",
    "generatedtext", "outputtext",
];
/// These hold an answer in some APIs, and a remark about the real result in others.
const POSSIBLE_ANSWERS: &[&str] = &["message", "text", "content", "msg", "result"];
const CONVERSATIONS: &[&str] = &["session", "conversation", "thread", "chat", "context", "dialog"];
/// The last words of names whose values are labels, never prose.
#[rustfmt::skip]
const LABELS: &[&str] = &[
    "id", "uuid", "key", "token", "password", "secret", "name", "username", "user", "email", "url",
    "uri", "path", "model", "role", "status", "state", "type", "kind", "version", "error", "code",
    "language", "lang", "locale", "timestamp", "at", "reason", "format", "mode",
];

#[derive(Default)]
pub(super) struct Fields<'a>(pub(super) Vec<Field<'a>>);

#[derive(Clone)]
pub(super) struct Field<'a> {
    /// Empty for the whole value.
    pub(super) path: Vec<&'a str>,
    pub(super) is_required: bool,
    pub(super) schema: Schema<'a>,
}

pub(super) enum Pick<'f, 'a> {
    One(&'f Field<'a>),
    Several(Vec<String>),
    Nothing,
}

/// A schema with its references followed: all the parts that apply together.
#[derive(Clone)]
pub(super) struct Schema<'a> {
    parts: Vec<&'a Value>,
    document: &'a Value,
}

impl<'a> Fields<'a> {
    /// The fields of an object and of the objects in it, the outer ones first; or else the value
    /// itself.
    pub(super) fn of_reply(schema: &'a Value, document: &'a Value) -> Self {
        Self::walk(Schema::new(schema, document), false)
    }

    /// The same, without those that could not be sent unless others were.
    pub(super) fn of_request(schema: &'a Value, document: &'a Value) -> Self {
        Self::walk(Schema::new(schema, document), true)
    }

    pub(super) fn top_level(mut self) -> Self {
        self.0.retain(|field| field.path.len() == 1);
        self
    }

    pub(super) fn named(&self, name: &str) -> Option<&Field<'a>> {
        self.0.iter().find(|field| field.name() == name)
    }

    pub(super) fn question(&self) -> Pick<'_, 'a> {
        let prose = self.matching(Field::is_prose);
        let chats = self.matching(|field| field.word() == "messages" && field.is_transcript());
        let usual = self.matching(Field::is_usual_question);
        let usual: Vec<_> = usual.into_iter().chain(chats).collect();
        let likely = if usual.is_empty() { prose.clone() } else { usual };
        let required: Vec<_> = likely.iter().copied().filter(|field| field.is_required).collect();
        match (&likely[..], &required[..]) {
            ([only], _) | (_, [only]) => Pick::One(only),
            _ => Pick::among(if prose.is_empty() { likely } else { prose }),
        }
    }

    pub(super) fn conversation(&self) -> Pick<'_, 'a> {
        match &self.matching(Field::is_conversation)[..] {
            [only] => Pick::One(only),
            several => Pick::among(several.to_vec()),
        }
    }

    pub(super) fn answer(&self) -> Pick<'_, 'a> {
        let prose = self.matching(Field::is_prose);
        let usual = self.matching(Field::is_usual_answer);
        // Beside a list or a number, a lone text may be only a part of the result.
        let has_more = |field: &Field| {
            field.schema.is("array") || field.schema.is("object") || field.schema.kind().is_none()
        };
        let has_number = |field: &Field| field.schema.is("number") || field.schema.is("integer");
        match (&usual[..], &prose[..]) {
            ([only], _) => Pick::One(only),
            (_, [only])
                if !self.0.iter().any(has_more)
                    && (POSSIBLE_ANSWERS.contains(&&*only.word())
                        || !self.0.iter().any(has_number)) =>
            {
                Pick::One(only)
            }
            _ => Pick::among(prose),
        }
    }

    fn matching(&self, wanted: impl Fn(&Field<'a>) -> bool) -> Vec<&Field<'a>> {
        self.0.iter().filter(|field| wanted(field)).collect()
    }

    fn walk(schema: Schema<'a>, is_request: bool) -> Self {
        let mut queue = VecDeque::from([Field { path: Vec::new(), is_required: true, schema }]);
        let (mut fields, mut room) = (Vec::new(), MAX_FIELDS);
        while let Some(field) = queue.pop_front() {
            let (required, mut properties) = (field.schema.required(), field.schema.properties());
            if is_request && !field.is_required {
                properties.retain(|(name, _)| required.iter().all(|needed| needed == name));
            }
            properties.truncate(room);
            if properties.is_empty() || field.path.len() == MAX_DEPTH {
                fields.push(field);
                continue;
            }
            room -= properties.len();
            queue.extend(properties.into_iter().map(|(name, schema)| Field {
                path: [&field.path[..], &[name]].concat(),
                is_required: field.is_required && required.contains(&name),
                schema: Schema::new(schema, field.schema.document),
            }));
        }
        Self(fields)
    }
}

impl<'f, 'a> Pick<'f, 'a> {
    fn among(fields: Vec<&'f Field<'a>>) -> Self {
        match fields.is_empty() {
            true => Self::Nothing,
            false => Self::Several(fields.into_iter().map(Field::name).collect()),
        }
    }
}

impl Field<'_> {
    pub(super) fn name(&self) -> String {
        self.path.join(".")
    }

    /// The last key, as the lists of names spell it.
    pub(super) fn word(&self) -> String {
        self.words().concat()
    }

    pub(super) fn is_usual_question(&self) -> bool {
        self.is_prose() && QUESTIONS.contains(&&*self.word())
    }

    pub(super) fn is_usual_answer(&self) -> bool {
        self.is_prose() && ANSWERS.contains(&&*self.word())
    }

    pub(super) fn is_stream_switch(&self) -> bool {
        self.schema.is("boolean") && ["stream", "streaming"].contains(&&*self.word())
    }

    /// Takes the sidecar's id of the conversation, which is a UUID.
    pub(super) fn is_conversation(&self) -> bool {
        let word = self.word();
        let word = word.strip_prefix('x').unwrap_or(&word);
        let is_named = match word.strip_suffix("id") {
            Some(what) => CONVERSATIONS.contains(&what),
            None => ["session", "conversation", "thread"].contains(&word),
        };
        is_named && self.schema.is("string")
    }

    /// A list of `{role, content}`.
    pub(super) fn is_transcript(&self) -> bool {
        self.schema.get("items").is_some_and(|items| {
            let item = Schema::new(items, self.schema.document);
            let properties = item.properties();
            let has = |wanted| properties.iter().any(|&(name, _)| name == wanted);
            // Python's `list[dict]` says nothing of the keys.
            let is_open = properties.is_empty() && item.is("object") && self.word() == "messages";
            is_open || (has("role") && has("content"))
        })
    }

    fn is_prose(&self) -> bool {
        let is_constrained = ["enum", "const", "format", "pattern", "contentMediaType"]
            .iter()
            .any(|key| self.schema.get(key).is_some());
        self.schema.is("string")
            && !is_constrained
            && !self.is_conversation()
            && !self.words().last().is_some_and(|last| LABELS.contains(&&**last))
    }

    /// Of `user_id`, `user-id` or `userId` alike.
    fn words(&self) -> Vec<String> {
        let (mut spaced, mut after_lower) = (String::new(), false);
        for c in self.path.last().unwrap_or(&"").chars() {
            spaced.extend((after_lower && c.is_uppercase()).then_some(' '));
            spaced.extend(c.to_lowercase());
            after_lower = c.is_lowercase();
        }
        spaced.split([' ', '_', '-']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }
}

impl<'a> Schema<'a> {
    /// Of several alternatives it takes the one for text, or else the first that is not null.
    pub(super) fn new(schema: &'a Value, document: &'a Value) -> Self {
        let (mut parts, mut next) = (vec![schema], 0);
        while let Some(&part) = parts.get(next) {
            let listed = |key: &str| part[key].as_array().into_iter().flatten().take(MAX_PARTS);
            let alternatives = || listed("anyOf").chain(listed("oneOf"));
            let alternative = (alternatives().find(|one| one["type"] == "string"))
                .or_else(|| alternatives().find(|one| one["type"] != "null"));
            parts.extend(
                referred(part, document).into_iter().chain(listed("allOf")).chain(alternative),
            );
            parts.truncate(MAX_PARTS);
            next += 1;
        }
        Self { parts, document }
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a Value> {
        self.parts.iter().find_map(|part| part.get(key).filter(|value| !value.is_null()))
    }

    pub(super) fn is(&self, kind: &str) -> bool {
        self.kind() == Some(kind)
    }

    pub(super) fn kind(&self) -> Option<&'a str> {
        match self.get("type")? {
            Value::Array(kinds) => {
                kinds.iter().filter_map(Value::as_str).find(|&kind| kind != "null")
            }
            kind => kind.as_str(),
        }
    }

    /// The value to send when the caller has no say.
    pub(super) fn fixed(&self) -> Option<&'a Value> {
        let only = || self.get("enum")?.as_array().filter(|values| values.len() == 1)?.first();
        self.get("const").or_else(only).or_else(|| self.get("default"))
    }

    fn properties(&self) -> Vec<(&'a str, &'a Value)> {
        let all = self.parts.iter().filter_map(|part| part["properties"].as_object()).flatten();
        let distinct: indexmap::IndexMap<_, _> =
            all.take(MAX_FIELDS).map(|(name, schema)| (name.as_str(), schema)).collect();
        distinct.into_iter().collect()
    }

    fn required(&self) -> Vec<&'a str> {
        let all = self.parts.iter().filter_map(|part| part["required"].as_array()).flatten();
        all.take(MAX_FIELDS).filter_map(Value::as_str).collect()
    }
}

/// Only a reference into the same document is followed; nothing is fetched.
fn referred<'a>(part: &Value, document: &'a Value) -> Option<&'a Value> {
    let pointer = part["$ref"].as_str()?.strip_prefix('#')?;
    document.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
}
