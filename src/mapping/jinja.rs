//! The bridge to minijinja: its settings, our filters, and JSON seen through it without a copy.

use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior};
use url::Url;

use super::value::Value;
use crate::task::{Code, Content, Failure, Json, Kind};

/// The same for every config, so that compiled expressions can borrow it across reloads.
pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_debug(false);
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        environment.set_syntax(syntax);
    }
    // Ours keeps a number's digits and leaves a missing value missing.
    environment.add_filter("tojson", |value: minijinja::Value| match export(value) {
        missing if missing.is_missing() => minijinja::Value::UNDEFINED,
        value => value.to_json_string().into(),
    });
    environment.add_filter("fromjson", |text: Option<String>| {
        import(text.and_then(|text| Json::parse(text.into()).ok()).into())
    });
    environment.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("join_text", join_text);
    environment.add_filter("as_url", as_url);
    // They change how the value is printed; see `Place::asked_by`.
    environment.add_filter("encode_slashes", |value: minijinja::Value| value);
    environment.add_filter("keep_slashes", |value: minijinja::Value| value);
    environment.add_function("reject", |reason: String| -> Result<bool, Error> {
        Err(failing(Failure::new(Code::Rejected, reason)))
    });
    environment.remove_global("debug");
    environment
});

/// Model APIs give content as a string, or as a list of blocks of which some have `text`.
fn join_text(content: minijinja::Value, separator: Option<&str>) -> minijinja::Value {
    if !matches!(content.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return content;
    }
    let texts: Vec<_> = (content.try_iter().into_iter().flatten())
        .filter_map(|block| {
            if block.as_str().is_some() { Some(block) } else { block.get_attr("text").ok() }
        })
        .collect();
    let texts: Vec<_> = texts.iter().filter_map(minijinja::Value::as_str).collect();
    texts.join(separator.unwrap_or_default()).into()
}

/// A file as a `data:` URL, or its own URL. Some agents would read any other kind of address
/// from their own disk or cloud storage.
fn as_url(file: minijinja::Value) -> Result<String, Error> {
    let member = |name| file.get_attr(name).ok().filter(|value| value.as_str().is_some());
    if let Some(bytes) = member("bytes") {
        let media_type = member("media_type").unwrap_or_else(|| "application/octet-stream".into());
        return Ok(format!("data:{media_type};base64,{bytes}"));
    }
    let url = member("url").and_then(|url| Url::parse(url.as_str()?).ok());
    url.filter(|url| matches!(url.scheme(), "http" | "https" | "data"))
        .map(String::from)
        .ok_or_else(|| {
            failing(Failure::new(
                Code::UnsupportedContent,
                "a file needs bytes, or a URL that starts with http:// or https://",
            ))
        })
}

/// An error that ends the task in just this way.
fn failing(failure: Failure) -> Error {
    Error::from(ErrorKind::InvalidOperation).with_source(failure)
}

fn b64decode(text: &str) -> Result<String, Error> {
    let Some(Content::Bytes(standard)) = Content::base64(text.into()) else {
        return Err(ErrorKind::BadEscape.into());
    };
    let bytes = BASE64_STANDARD.decode(standard.escaped()).map_err(|_| ErrorKind::BadEscape)?;
    String::from_utf8(bytes).map_err(|_| ErrorKind::BadEscape.into())
}

pub(super) fn import(value: Value) -> minijinja::Value {
    match value {
        Value::Missing => minijinja::Value::UNDEFINED,
        Value::Text(text) => text.as_str().as_ref().into(),
        Value::Computed(value) => value,
        Value::List(items) => items.into_iter().map(import).collect::<Vec<_>>().into(),
        Value::Map(entries) => minijinja::Value::from_pairs(
            entries.into_iter().map(|(key, value)| (key, import(value))),
        ),
        Value::Json(json) => match json.kind() {
            Kind::Null => ().into(),
            Kind::Bool => (json.as_bool() == Some(true)).into(),
            Kind::Text => json.as_str().unwrap_or_default().as_ref().into(),
            Kind::Number => number(&json.as_id().unwrap_or_default()),
            Kind::List | Kind::Object => {
                minijinja::Value::from_object(Container { json, items: OnceLock::new() })
            }
        },
    }
}

pub(super) fn export(value: minijinja::Value) -> Value {
    match value.downcast_object_ref::<Container>() {
        Some(container) => Value::Json(container.json.clone()),
        None => Value::Computed(value),
    }
}

fn number(digits: &str) -> minijinja::Value {
    (digits.parse::<i64>().map(Into::into))
        .or_else(|_| digits.parse::<i128>().map(Into::into))
        .unwrap_or_else(|_| digits.parse::<f64>().unwrap_or(f64::NAN).into())
}

#[derive(Debug)]
struct Container {
    json: Json,
    /// So that a loop over positions does not walk the list again for each.
    items: OnceLock<Vec<Json>>,
}

impl Container {
    fn items(&self) -> &[Json] {
        self.items.get_or_init(|| self.json.items().collect())
    }
}

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.json.kind() == Kind::List { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        match key.as_str() {
            Some(key) => self.get_value_by_str(key),
            None => Some(import(Value::Json(self.items().get(key.as_usize()?)?.clone()))),
        }
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<minijinja::Value> {
        self.json.get(key).map(|member| import(Value::Json(member)))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        if self.json.kind() == Kind::List {
            return Enumerator::Seq(self.items().len());
        }
        let pairs: Vec<_> = self
            .json
            .entries()
            .map(|(key, member)| (key.as_ref().into(), import(Value::Json(member))))
            .collect();
        Enumerator::RevKeyValueIter(Box::new(pairs.into_iter()))
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.json.is_empty_container()
    }

    fn render(self: &Arc<Self>, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.json)
    }
}
