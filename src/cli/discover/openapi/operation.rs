//! One operation of an API as a skill.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use super::reply::{Reply, Rule};
use crate::cli::discover::draft::{Skill, With};
use crate::cli::discover::fields::{Field, Fields, Pick, Schema};
use crate::cli::discover::text;

/// Would end the path, or open a template.
const NOT_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'{').add(b'}').add(b'?').add(b'#');

/// The keys of `--with` that name no field of the request.
pub(super) const OWN_KEYS: [&str; 4] = ["operation", "question", "answer", "conversation"];

const MAX_PATH: usize = 2000;

pub(super) struct Operation<'a> {
    pub(super) path: String,
    /// Without the prefix of the API's server.
    own_path: &'a str,
    method: &'static str,
    written: &'a Value,
    document: &'a Value,
    inputs: Fields<'a>,
    /// Where each of `inputs` goes.
    places: Vec<Place>,
}

pub(super) enum Unusable {
    /// The user can choose among the candidates.
    Unclear(String),
    Unsuitable(&'static str),
    /// It takes no text.
    Unrelated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Path,
    /// Under this key of the request.
    Under(&'static str),
}

/// Lower is likelier to be the way to talk to the agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// Neither its request nor its reply reads like an agent's.
    pub(super) is_doubtful: bool,
    needs_data: bool,
    is_get: bool,
    forgets: bool,
    has_unusual_question: bool,
}

impl<'a> Operation<'a> {
    pub(super) fn new(
        document: &'a Value,
        path: String,
        own_path: &'a str,
        method: &'static str,
        item: &Schema<'a>,
    ) -> Option<Self> {
        let written = item.get(method)?;
        let is_dots = |segment: &str| {
            segment.to_lowercase().replace("%2e", ".").trim_matches('.').is_empty()
                && !segment.is_empty()
        };
        if !own_path.starts_with('/') || path.len() > MAX_PATH || path.split('/').any(is_dots) {
            return None;
        }
        let (inputs, places) = (Fields::default(), Vec::new());
        let mut operation = Self { path, own_path, method, written, document, inputs, places };
        operation.add_body();
        // An operation's own parameter replaces that of its path.
        let parameters = [written.get("parameters"), item.get("parameters")];
        for parameter in
            parameters.into_iter().flatten().filter_map(Value::as_array).flatten().take(100)
        {
            operation.add_parameter(&Schema::new(parameter, document));
        }
        Some(operation)
    }

    pub(super) fn title(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), text::line(&self.path))
    }

    /// Generated ids, such as `chat_chat_post`, say less than the path.
    pub(super) fn name(&self) -> String {
        let id = self.written["operationId"].as_str();
        id.filter(|id| !id.ends_with(&format!("_{}", self.method))).map_or_else(
            || {
                let is_version =
                    |word: &str| word.strip_prefix('v').is_some_and(|n| n.parse::<u8>().is_ok());
                let words = self.own_path.split('/');
                let words =
                    words.filter(|&word| !word.contains('{') && word != "api" && !is_version(word));
                words.collect::<Vec<_>>().join("-")
            },
            str::to_owned,
        )
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        let path = name.trim_matches('/');
        [&self.path, self.own_path].iter().any(|own| own.trim_matches('/') == path)
            || self.written["operationId"] == name
    }

    /// As when a handler reads the request itself, so that its framework cannot describe it.
    pub(super) fn hides_request(&self) -> bool {
        self.method == "post"
            && self.inputs.0.iter().all(|field| field.path.is_empty() && !field.schema.is("string"))
    }

    pub(super) fn input_names(&self) -> impl Iterator<Item = String> {
        self.inputs.0.iter().map(Field::name)
    }

    /// Whether this value of `--with` means anything here.
    pub(super) fn uses(&self, key: &str, value: &Value) -> bool {
        let name = text::spelled(value);
        match key {
            "operation" => true,
            "question" | "conversation" => self.inputs.named(&name).is_some(),
            "answer" => self.reply().is_ok_and(|reply| reply.find(&name).is_some()),
            field => self.inputs.named(field).is_some(),
        }
    }

    /// One that the user has not `named` must look like a way to talk to an agent.
    pub(super) fn skill(&self, given: &With, named: bool) -> Result<(Rank, Skill), Unusable> {
        let chosen = |key| self.inputs.named(&text::spelled(given.get(key)?));
        let question = match (chosen("question"), self.inputs.question()) {
            (Some(field), _) => field,
            (_, Pick::One(field))
                if named || self.method == "post" || field.is_usual_question() =>
            {
                field
            }
            (_, Pick::Several(names)) if named || self.method == "post" => {
                return Err(Unusable::unclear("takes the message", "question", names));
            }
            _ => return Err(Unusable::Unrelated),
        };
        if !named && self.written["deprecated"] == true {
            return Err(Unusable::Unsuitable("it is deprecated"));
        }
        let answer = given.get("answer").map(text::spelled);
        let Rule { keys: mut mapping, doubt } = self.reply()?.rule(answer.as_deref(), question)?;

        let (mut values, mut from_data) = (Vec::new(), Vec::new());
        for (field, &place) in self.inputs.0.iter().zip(&self.places) {
            match value(field, question, chosen("conversation"), given) {
                Some(value) => values.push((field, place, value)),
                None if !field.is_required => {}
                None => {
                    let fixed = field.schema.fixed().filter(|_| place != Place::Path);
                    from_data.extend(fixed.is_none().then(|| field.name()));
                    let asked = || text::lookup("data", &field.path).into();
                    values.push((field, place, fixed.map_or_else(asked, text::literal_value)));
                }
            }
        }
        mapping.shift_insert(0, "request".into(), self.request(values)?);

        let is_usual = question.is_usual_question() || question.is_transcript();
        let remembers = |field: &Field| field.is_conversation() || field.is_transcript();
        let rank = Rank {
            is_doubtful: !is_usual && doubt.is_some(),
            needs_data: !from_data.is_empty(),
            is_get: self.method != "post",
            forgets: !self.inputs.0.iter().any(remembers),
            has_unusual_question: !is_usual,
        };
        let mut notes = Vec::from_iter(doubt);
        if rank.needs_data {
            notes.push(format!(
                "callers must send a data part with {}; or fix a value with --with NAME=VALUE",
                text::list(&from_data)
            ));
        }
        let security = self.written.get("security").unwrap_or(&self.document["security"]);
        if security[0].as_object().is_some_and(|schemes| !schemes.is_empty()) {
            notes.push("it asks for a key, which goes in agent.headers or --header".to_owned());
        }
        let description = self.written.get("description").or(self.written.get("summary"));
        let description = description.and_then(Value::as_str).map(str::to_owned);
        let field = if question.path.is_empty() { "the body".into() } else { question.name() };
        let calls = format!("{}, with the message in {}", self.title(), text::line(&field));
        Ok((rank, Skill { calls, notes, description, mapping: mapping.into() }))
    }

    fn request(&self, values: Vec<(&Field, Place, Value)>) -> Result<Value, Unusable> {
        let mut path = String::new();
        for (position, piece) in self.path.split('{').enumerate() {
            let (name, rest) =
                piece.split_once('}').filter(|_| position > 0).unwrap_or(("", piece));
            if position > 0 {
                let value = values
                    .iter()
                    .find(|(field, place, _)| *place == Place::Path && field.path == [name]);
                let (.., value) = value.ok_or(Unusable::Unsuitable(
                    "its path has a parameter that it does not describe",
                ))?;
                path += &text::spelled(value);
            }
            path.extend(utf8_percent_encode(rest, NOT_IN_PATH));
        }
        let mut request = json!({ "path": path });
        if self.method != "post" {
            request = json!({ "method": self.method.to_uppercase(), "path": path });
        }
        for (field, place, value) in values {
            let Place::Under(key) = place else { continue };
            // Only the keys of a JSON body are templates.
            let name = |name: &&str| {
                if key == "body" { text::literal_key(name) } else { (*name).to_owned() }
            };
            let slot =
                field.path.iter().map(name).fold(&mut request[key], |slot, name| &mut slot[name]);
            *slot = value;
        }
        Ok(request)
    }

    fn reply(&self) -> Result<Reply<'a>, Unusable> {
        let has_switch = self.inputs.0.iter().any(Field::is_stream_switch);
        Reply::of(self.written, self.own_path, has_switch, self.document)
    }

    fn add_body(&mut self) {
        let body = Schema::new(&self.written["requestBody"], self.document);
        let content = body.get("content").unwrap_or(&Value::Null);
        let others = [
            ("form", "application/x-www-form-urlencoded"),
            ("multipart", "multipart/form-data"),
            ("text", "text/plain"),
        ];
        let other = |(key, kind)| Some((key, media(content, |name| name.starts_with(kind))?));
        let json = media(content, is_json).map(|media| ("body", media));
        let Some((key, media)) = json.or_else(|| others.into_iter().find_map(other)) else {
            return;
        };
        self.inputs = Fields::of_request(&media["schema"], self.document);
        self.inputs.0.retain(|field| {
            let fits = match key {
                "body" => true,
                "text" => field.path.is_empty(),
                _ => field.path.len() == 1,
            };
            fits && field.schema.get("readOnly").is_none_or(|flag| *flag != true)
        });
        self.places = vec![Place::Under(key); self.inputs.0.len()];
    }

    fn add_parameter(&mut self, parameter: &Schema<'a>) -> Option<()> {
        let name = parameter.get("name")?.as_str()?;
        let field = Field {
            path: vec![name],
            is_required: parameter.get("required").is_some_and(|flag| *flag == true),
            schema: Schema::new(parameter.get("schema")?, self.document),
        };
        let place = match parameter.get("in")?.as_str()? {
            "path" => Place::Path,
            "query" => Place::Under("query"),
            // Other headers are the operator's to set, never a caller's.
            "header" if field.is_conversation() && http::HeaderName::try_from(name).is_ok() => {
                Place::Under("headers")
            }
            _ => return None,
        };
        let mut known = self.inputs.0.iter().zip(&self.places);
        if !known.any(|(other, at)| other.path == field.path && *at == place) {
            self.inputs.0.push(field);
            self.places.push(place);
        }
        Some(())
    }
}

impl Unusable {
    pub(super) fn unclear(role: &str, key: &str, names: Vec<String>) -> Self {
        Self::Unclear(text::choose_field(role, key, names))
    }
}

/// What the sidecar or the user can put in a field.
fn value(
    field: &Field,
    question: &Field,
    conversation: Option<&Field>,
    given: &With,
) -> Option<Value> {
    let (name, word) = (field.name(), field.word());
    if std::ptr::eq(field, question) {
        let history = json!({ "$for": "turn in history", "$value": "{{ turn }}" });
        return Some(match field.is_transcript() {
            true => json!([history, { "role": "user", "content": "{{ text }}" }]),
            false => json!("{{ text }}"),
        });
    }
    if let Some(value) = given.get(&name).filter(|_| !OWN_KEYS.contains(&&*name)) {
        return Some(if field.schema.is("string") {
            text::spelled(value).into()
        } else {
            value.clone()
        });
    }
    // One name for all callers would let the agent mix up what it remembers of them.
    let is_user =
        field.is_required && field.schema.is("string") && ["user", "userid"].contains(&&*word);
    if is_user || conversation.map_or(field.is_conversation(), |chosen| std::ptr::eq(chosen, field))
    {
        return Some(json!("{{ conversation }}"));
    }
    if field.is_transcript() && !question.is_transcript() {
        return Some(json!("{{ history }}"));
    }
    field.is_stream_switch().then_some(json!(false))
}

pub(super) fn media(content: &Value, fits: impl Fn(&str) -> bool) -> Option<&Value> {
    content.as_object()?.iter().find(|(name, _)| fits(name)).map(|(_, media)| media)
}

pub(super) fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    matches!(essence, "application/json" | "*/*") || essence.ends_with("+json")
}
