//! The agent card, computed from the skills and from how the caller reached us.

mod address;
mod key;

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LAST_MODIFIED,
    VARY,
};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

pub use self::address::Address;
use self::address::Base;
pub use self::key::CardKey;
use super::a2a::Dialect;
use crate::engine::Service;
use crate::http::Body;
use crate::task::{Caller, Profile};

pub struct Card {
    pub name: String,
    pub description: Option<String>,
    pub version: Option<String>,
    pub address: Address,
    pub skills: Vec<CardSkill>,
    /// Any one of them is enough.
    pub schemes: Vec<Scheme>,
    /// Whether a caller with credentials can get a card of the skills that it may use.
    pub has_extended: bool,
    /// Only beside a `public_url`, so that the public card is the same for everybody.
    pub key: Option<CardKey>,
    /// Sekuire's id for the agent.
    pub agent_id: Option<String>,
    pub built: jiff::Timestamp,
}

pub struct CardSkill {
    pub id: String,
    pub profile: Profile,
    pub input_modes: Vec<String>,
    /// Whether the card that anybody can read lists it.
    pub is_public: bool,
}

/// A way to show credentials.
pub struct Scheme {
    pub name: String,
    pub description: String,
    pub kind: SchemeKind,
}

pub enum SchemeKind {
    Bearer { format: Option<&'static str> },
    Header { name: &'static str },
    MutualTls,
}

impl CardSkill {
    fn output_modes(&self) -> Vec<&str> {
        match &self.profile.output_modes[..] {
            [] => vec!["text/plain"],
            modes => modes.iter().map(String::as_str).collect(),
        }
    }

    /// A2A requires a name, a description and a tag.
    fn to_json(&self) -> Value {
        let Profile { name, description, tags, examples, .. } = &self.profile;
        let name = name.as_ref().unwrap_or(&self.id);
        let mut skill = json!({
            "id": self.id,
            "name": name,
            "description": description.as_ref().unwrap_or(name),
            "tags": if tags.is_empty() { std::slice::from_ref(&self.id) } else { tags },
            "inputModes": self.input_modes,
            "outputModes": self.output_modes(),
        });
        if !examples.is_empty() {
            skill["examples"] = json!(examples);
        }
        skill
    }
}

impl Card {
    /// The card of these skills, served on loopback to anybody.
    pub fn new(service: &Service) -> Self {
        let skills = service.skills().map(|(id, skill)| CardSkill {
            id: id.to_owned(),
            profile: skill.profile(),
            input_modes: skill.accepts(None).modes().into_iter().map(str::to_owned).collect(),
            is_public: true,
        });
        Self {
            name: "agent".to_owned(),
            description: None,
            version: None,
            address: Address::default(),
            skills: skills.collect(),
            schemes: Vec::new(),
            has_extended: false,
            key: None,
            agent_id: None,
            built: jiff::Timestamp::now(),
        }
    }

    /// The card that anybody gets who names no version, at the configured address.
    pub fn to_json(&self) -> Value {
        self.build(&self.address.configured(), Dialect::V03, None)
    }

    /// Clients add the well-known path to whatever URL they were given.
    pub(super) fn is_asked_for(&self, method: &Method, path: &str) -> bool {
        let names = ["/.well-known/agent-card.json", "/.well-known/agent.json"];
        matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
            && (names.iter().any(|name| path.ends_with(name))
                || (self.key.is_some() && path == CardKey::PATH))
    }

    pub fn respond(&self, head: &Parts) -> Response<Body> {
        let mut response = Response::new(Body::default());
        if head.method == Method::OPTIONS {
            *response.status_mut() = StatusCode::NO_CONTENT;
            let headers = response.headers_mut();
            headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, HEAD"));
            // The wildcard does not cover that one header.
            headers
                .insert(ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("*, authorization"));
        } else {
            self.fill(&mut response, head);
        }
        response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
        response
    }

    /// With a caller, the extended card.
    pub(super) fn render(&self, head: &Parts, dialect: Dialect, caller: Option<&Caller>) -> Value {
        self.build(&self.address.seen_by(head), dialect, caller)
    }

    fn fill(&self, response: &mut Response<Body>, head: &Parts) {
        let dialect = Dialect::named(head).ok().flatten().unwrap_or(Dialect::V03);
        let document = match &self.key {
            Some(key) if head.uri.path().ends_with(CardKey::PATH) => key.key_set(),
            _ => self.render(head, dialect, None),
        };
        let body = Bytes::from(document.to_string());
        let tag = format!("\"{}\"", &blake3::hash(&body).to_hex()[..32]);
        let mut known = head.headers.get_all(IF_NONE_MATCH).iter();
        if known.any(|tags| tags.to_str().is_ok_and(|tags| tags == "*" || tags.contains(&tag))) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
        } else {
            *response.body_mut() = body.into();
        }
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=300"));
        headers.insert(VARY, HeaderValue::from_static(self.address.varies_with()));
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("etag"));
        let built = self.built.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
        for (name, value) in [(ETAG, tag), (LAST_MODIFIED, built)] {
            headers.extend(value.try_into().ok().map(|value: HeaderValue| (name, value)));
        }
    }

    fn build(&self, base: &Base, dialect: Dialect, caller: Option<&Caller>) -> Value {
        let is_shown =
            |skill: &&CardSkill| caller.map_or(skill.is_public, |caller| caller.may_use(&skill.id));
        let skills: Vec<_> = self.skills.iter().filter(is_shown).collect();
        let inputs = skills.iter().flat_map(|skill| skill.input_modes.iter().map(String::as_str));
        let description =
            self.description.as_ref().or_else(|| skills.first()?.profile.description.as_ref());
        let mut card = json!({
            "name": self.name,
            "description": description.unwrap_or(&self.name),
            "version": self.version.as_deref().unwrap_or("1.0.0"),
            "supportedInterfaces": interfaces(base),
            "capabilities": {
                "streaming": true,
                "pushNotifications": true,
                "extendedAgentCard": self.has_extended,
            },
            "defaultInputModes": modes(inputs),
            "defaultOutputModes": modes(skills.iter().flat_map(|skill| skill.output_modes())),
            "skills": skills.iter().map(|skill| skill.to_json()).collect::<Vec<_>>(),
        });
        for scheme in &self.schemes {
            card["securitySchemes"][&scheme.name] = scheme.to_json();
        }
        if !self.schemes.is_empty() {
            let each =
                self.schemes.iter().map(|scheme| json!({"schemes": {&scheme.name: {"list": []}}}));
            card["securityRequirements"] = each.collect();
        }
        let sign = if caller.is_some() { CardKey::sign } else { CardKey::sign_public };
        if let Some(signature) = self.key.as_ref().and_then(|key| sign(key, &card)) {
            card["signatures"] = json!([signature]);
        }
        if dialect != Dialect::V1 {
            self.add_older_spellings(&mut card, base);
        }
        card
    }

    /// Clients of both versions fetch the card without saying which they are, and each skips
    /// what it does not know.
    fn add_older_spellings(&self, card: &mut Value, base: &Base) {
        card["protocolVersion"] = json!("0.3.0");
        card["url"] = json!(base.json_rpc());
        card["preferredTransport"] = json!("JSONRPC");
        card["supportsAuthenticatedExtendedCard"] = json!(self.has_extended);
        for scheme in &self.schemes {
            for (key, value) in scheme.older_fields() {
                card["securitySchemes"][&scheme.name][key] = value;
            }
        }
        if !self.schemes.is_empty() {
            card["security"] =
                self.schemes.iter().map(|scheme| json!({&scheme.name: []})).collect();
        }
        if let Some(id) = &self.agent_id {
            card["agentId"] = json!(id);
        }
    }
}

impl Scheme {
    fn to_json(&self) -> Value {
        let key = match self.kind {
            SchemeKind::Bearer { .. } => "httpAuthSecurityScheme",
            SchemeKind::Header { .. } => "apiKeySecurityScheme",
            SchemeKind::MutualTls => "mtlsSecurityScheme",
        };
        let mut fields = self.older_fields();
        fields.shift_remove("type");
        if let Some(place) = fields.shift_remove("in") {
            fields.insert("location".into(), place);
        }
        json!({key: fields})
    }

    fn older_fields(&self) -> Map<String, Value> {
        let fields: &[(&str, Option<&str>)] = match self.kind {
            SchemeKind::Bearer { format } => {
                &[("type", Some("http")), ("scheme", Some("Bearer")), ("bearerFormat", format)]
            }
            SchemeKind::Header { name } => {
                &[("type", Some("apiKey")), ("in", Some("header")), ("name", Some(name))]
            }
            SchemeKind::MutualTls => &[("type", Some("mutualTLS"))],
        };
        let fields = fields.iter().copied().chain([("description", Some(&*self.description))]);
        fields.filter_map(|(key, value)| Some((key.to_owned(), value?.into()))).collect()
    }
}

/// Some clients take the first interface of a binding whatever its version, so 1.0 comes first.
fn interfaces(base: &Base) -> Value {
    let grpc = base.grpc().filter(|_| cfg!(feature = "grpc"));
    let all = [
        (Some(base.json_rpc()), "JSONRPC", "1.0"),
        (Some(base.rest()), "HTTP+JSON", "1.0"),
        (grpc, "GRPC", "1.0"),
        (Some(base.json_rpc()), "JSONRPC", "0.3"),
    ];
    let interface = |(url, binding, version): (Option<String>, &str, &str)| {
        Some(json!({"url": url?, "protocolBinding": binding, "protocolVersion": version}))
    };
    all.into_iter().filter_map(interface).collect()
}

/// A2A requires at least one.
fn modes<'a>(all: impl Iterator<Item = &'a str>) -> IndexSet<&'a str> {
    let distinct: IndexSet<_> = all.collect();
    if distinct.is_empty() { ["text/plain"].into() } else { distinct }
}
