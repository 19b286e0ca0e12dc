//! A request to the agent, from its templates.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use url::Url;

use super::compile::Compiler;
use super::escape::{NOT_IN_URL, Place};
use super::multipart::Multipart;
use super::scope::{Scope, Variable};
use super::spec::{self, Fields};
use super::template::{Name, Template};
use super::value::Value;
use crate::task::{Code, Failure, Kind, ToJson, Writer};

/// What every request to the agent starts from.
#[derive(Clone)]
pub struct Base {
    pub url: Url,
    pub headers: Fields,
}

pub type Outgoing = http::Request<Vec<Bytes>>;

pub(super) struct Request {
    method: Method,
    target: Target,
    fixed_headers: HeaderMap,
    headers: Vec<(HeaderName, Template)>,
    payload: Payload,
}

enum Target {
    Fixed(Uri),
    Printed { base: Box<Url>, path: Template, query: Vec<(String, Template)> },
}

enum Payload {
    Nothing,
    Json(Template),
    Form(Vec<(String, Template)>),
    /// Whether a field takes files is fixed by the config, so a caller's data cannot become one.
    Multipart(Vec<(String, Template, bool)>),
    Text(Template),
}

impl Request {
    pub(super) fn render(&self, scope: &Arc<Scope>) -> Result<Outgoing, Failure> {
        let mut request = Outgoing::default();
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = match &self.target {
            Target::Fixed(uri) => uri.clone(),
            Target::Printed { base, path, query } => {
                let path = path.text(scope)?.unwrap_or_default();
                uri(base, &path.as_str(), &encode_form(query, scope)?).map_err(
                    |(code, reason)| Failure::new(code, format!("the request's path {reason}")),
                )?
            }
        };
        request.headers_mut().clone_from(&self.fixed_headers);
        for (name, template) in &self.headers {
            if let Some(text) = template.render(scope)?.to_text() {
                let value = HeaderValue::from_bytes(text.as_str().as_bytes()).map_err(|_| {
                    Failure::invalid_request(format!("the header {name} cannot hold this text"))
                })?;
                request.headers_mut().insert(name, value);
            }
        }
        *request.body_mut() = match &self.payload {
            Payload::Nothing => Vec::new(),
            Payload::Json(template) => {
                let value = Some(template.render(scope)?)
                    .filter(|value| !value.is_missing())
                    .ok_or_else(|| template.missing(scope))?;
                let mut out = Writer::default();
                value.write(&mut out);
                out.into_pieces()
            }
            Payload::Form(fields) => vec![encode_form(fields, scope)?.into()],
            Payload::Text(template) => vec![
                template
                    .render(scope)?
                    .to_text()
                    .ok_or_else(|| template.missing(scope))?
                    .to_string()
                    .into(),
            ],
            Payload::Multipart(fields) => {
                let (content_type, pieces) = encode_multipart(fields, scope)?.finish();
                request
                    .headers_mut()
                    .extend(HeaderValue::try_from(content_type).map(|value| (CONTENT_TYPE, value)));
                pieces
            }
        };
        // hyper leaves it out, and some servers then answer 411.
        if request.body().iter().all(Bytes::is_empty)
            && matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
        {
            request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        }
        Ok(request)
    }

    /// Gives another request those of this one's headers that need no task.
    pub(super) fn lend_headers(&self, mut other: http::Request<()>) -> http::Request<()> {
        other.headers_mut().clone_from(&self.fixed_headers);
        other.headers_mut().remove(CONTENT_TYPE);
        other
    }

    /// False if a saved value would be left out, which could widen what the request applies to.
    pub(super) fn has_saved_values(&self, scope: &Arc<Scope>) -> bool {
        let mut templates: Vec<_> = self.headers.iter().map(|(_, template)| template).collect();
        if let Target::Printed { query, .. } = &self.target {
            templates.extend(query.iter().map(|(_, template)| template));
        }
        match &self.payload {
            Payload::Nothing => {}
            Payload::Json(template) | Payload::Text(template) => templates.push(template),
            Payload::Form(fields) => templates.extend(fields.iter().map(|(_, template)| template)),
            Payload::Multipart(fields) => {
                templates.extend(fields.iter().map(|(_, template, _)| template))
            }
        }
        !templates.iter().any(|template| {
            template.any(&mut |part| {
                part.names(Variable::Saved)
                    && part.evaluate(scope).is_ok_and(|value| value.is_missing())
            })
        })
    }
}

/// A list gives the field once for each item.
fn encode_form(fields: &[(String, Template)], scope: &Arc<Scope>) -> Result<String, Failure> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, template) in fields {
        for text in template.render(scope)?.into_items().iter().filter_map(Value::to_text) {
            form.append_pair(name, &text.as_str());
        }
    }
    Ok(form.finish())
}

fn encode_multipart(
    fields: &[(String, Template, bool)],
    scope: &Arc<Scope>,
) -> Result<Multipart, Failure> {
    let mut multipart = Multipart::new();
    for (name, template, takes_files) in fields {
        for item in template.render(scope)?.into_items() {
            if *takes_files && item.kind() == Some(Kind::Object) {
                multipart.file(name, &item)?;
            } else if let Some(text) = item.to_text() {
                multipart.field(name, &text);
            }
        }
    }
    Ok(multipart)
}

/// A whole URL, as an agent gives for a job, is taken if it is on the agent's own origin.
fn uri(base: &Url, path: &str, query: &str) -> Result<Uri, (Code, &'static str)> {
    let (path, own_query) = path.split_once('?').unwrap_or((path, ""));
    let mut target = match Url::parse(path).ok().filter(Url::has_host) {
        Some(url) if url.origin() == base.origin() => url.path().to_owned(),
        Some(_) => {
            return Err((
                Code::InvalidAgentReply,
                "is on another server than agent.url; write only the path, such as /chat",
            ));
        }
        None if path.is_empty() => base.path().to_owned(),
        None => format!(
            "{}/{}",
            base.path().trim_end_matches('/'),
            utf8_percent_encode(path.trim_start_matches('/'), NOT_IN_URL)
        ),
    };
    if percent_decode_str(&target).decode_utf8_lossy().split('/').any(|it| matches!(it, "." | ".."))
    {
        return Err((Code::InvalidRequest, "has a `.` or `..` segment"));
    }
    let queries = [base.query().unwrap_or_default(), own_query, query];
    for (position, query) in queries.into_iter().filter(|query| !query.is_empty()).enumerate() {
        target.push(if position == 0 { '?' } else { '&' });
        target.extend(utf8_percent_encode(query, NOT_IN_URL));
    }
    Uri::try_from(target).map_err(|_| (Code::PayloadTooLarge, "and query are longer than 64 KiB"))
}

impl Compiler<'_> {
    pub(super) fn request(&mut self, written: &spec::Request, base: &Base) -> Request {
        let method = written
            .method
            .as_ref()
            .map_or(Ok(Method::POST), |method| method.to_ascii_uppercase().parse());
        let known = [
            Method::GET,
            Method::POST,
            Method::PUT,
            Method::PATCH,
            Method::DELETE,
            Method::HEAD,
            Method::OPTIONS,
        ];
        let method = method.ok().filter(|method| known.contains(method)).unwrap_or_else(|| {
            self.at("method", |this| this.mistake("write GET, POST, PUT, PATCH or DELETE"));
            Method::POST
        });
        let mut request = Request {
            method,
            target: self.target(written, &base.url),
            fixed_headers: HeaderMap::new(),
            headers: Vec::new(),
            payload: Payload::Nothing,
        };
        request.fixed_headers.insert(USER_AGENT, HeaderValue::from_static("a2a-sidecar"));
        self.elsewhere(&["agent", "headers"], |this| this.headers(&base.headers, &mut request));
        self.at("headers", |this| this.headers(&written.headers, &mut request));

        let bodies = [
            written.body.is_some(),
            written.form.is_some(),
            written.multipart.is_some(),
            written.text.is_some(),
        ];
        if bodies.into_iter().filter(|&is_given| is_given).count() > 1 {
            self.mistake(
                "a request has one body; keep only one of `body`, `form`, `multipart` and `text`",
            );
        }
        let mut label = |default| {
            request
                .fixed_headers
                .entry(CONTENT_TYPE)
                .or_insert(HeaderValue::from_static(default))
                .to_str()
                .unwrap_or_default()
                .to_ascii_lowercase()
        };
        if let Some(body) = &written.body {
            label("application/json");
            if body.as_str().is_some_and(|text| {
                text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
            }) {
                self.at("body", |this| {
                    this.mistake(r#"this would be sent as one JSON string; leave out the outer quotes, as in { "message": "{{ text }}" }"#)
                });
            }
            request.payload = Payload::Json(self.at("body", |this| this.template(body)));
        } else if let Some(form) = &written.form {
            label("application/x-www-form-urlencoded");
            request.payload = Payload::Form(self.at("form", |this| this.fields(form)));
        } else if let Some(multipart) = &written.multipart {
            request.payload = Payload::Multipart(
                self.at("multipart", |this| this.fields(multipart))
                    .into_iter()
                    .map(multipart_field)
                    .collect(),
            );
        } else if let Some(text) = &written.text {
            let place = match label("text/plain; charset=utf-8") {
                label if label.contains("xml") || label.contains("html") => Place::Xml,
                label if label.contains("json") => Place::Json,
                label if label.contains("urlencoded") => Place::Form,
                _ => Place::Text,
            };
            if request.headers.iter().any(|(name, _)| name == CONTENT_TYPE) {
                self.at("headers", |this| {
                    this.mistake("`text` is escaped to suit its Content-Type, so write that out")
                });
            }
            request.payload = Payload::Text(self.at("text", |this| this.string(text, place)));
        }
        request
    }

    /// A request that needs no task, such as a health check. Other headers are left out.
    pub fn fixed_request(&mut self, path: &str, base: &Base) -> Option<http::Request<()>> {
        let written = spec::Request {
            method: Some("GET".into()),
            path: Some(path.to_owned()),
            ..spec::Request::default()
        };
        let Request { target: Target::Fixed(uri), fixed_headers, .. } =
            self.request(&written, base)
        else {
            return None;
        };
        let mut request = http::Request::new(());
        (*request.uri_mut(), *request.headers_mut()) = (uri, fixed_headers);
        Some(request)
    }

    fn target(&mut self, written: &spec::Request, base: &Url) -> Target {
        let path = self.at("path", |this| {
            this.string(written.path.as_deref().unwrap_or_default(), Place::Path)
        });
        let query = self.at("query", |this| this.fields(&written.query));
        match path.constant().and_then(Value::to_text).map(|path| uri(base, &path.as_str(), "")) {
            Some(Ok(uri)) if query.is_empty() => return Target::Fixed(uri),
            Some(Err((_, reason))) => {
                self.at("path", |this| this.mistake(format!("the path {reason}")))
            }
            _ => {}
        }
        Target::Printed { base: Box::new(base.clone()), path, query }
    }

    pub(super) fn fields(&mut self, fields: &Fields) -> Vec<(String, Template)> {
        fields
            .iter()
            .map(|(name, value)| (name.clone(), self.at(name, |this| this.template(value))))
            .collect()
    }

    fn headers(&mut self, written: &Fields, request: &mut Request) {
        for (name, value) in written {
            self.at(name, |this| {
                let Some(name) = HeaderName::try_from(name).ok().filter(|name| name != CONTENT_LENGTH && name != TRANSFER_ENCODING) else {
                    return this.mistake(format!("`{name}` cannot be set as a header; use letters, digits and hyphens, and leave the body's length to the sidecar"));
                };
                let template = value.as_str().map(|source| this.string(source, Place::Header)).unwrap_or_else(|| this.template(value));
                match template.constant().map(Value::to_text) {
                    // An optional header of a preset leaves that of `agent.headers` in place.
                    Some(None) if !value.is_null() => return,
                    Some(None) => drop(request.fixed_headers.remove(&name)),
                    Some(Some(text)) => match HeaderValue::from_bytes(text.as_str().trim().as_bytes()) {
                        Ok(value) => drop(request.fixed_headers.insert(&name, value)),
                        Err(_) => this.mistake("a header's value must be on one line"),
                    },
                    None => return request.headers.push((name, template)),
                }
                request.headers.retain(|(earlier, _)| *earlier != name);
            });
        }
    }
}

fn multipart_field((name, template): (String, Template)) -> (String, Template, bool) {
    let is_file_form = |key: &Name| matches!(key, Name::Fixed(key) if &**key == "bytes");
    let takes_files = template.any(&mut |expression| expression.names(Variable::Files))
        || matches!(&template, Template::Map(entries) if entries.iter().any(|(key, _)| is_file_form(key)));
    (name, template, takes_files)
}
