use std::sync::Arc;

use minijinja::value::ValueKind;

use super::jinja;
use crate::task::{Json, JsonError, Kind, Text, ToJson, Writer};

/// What a template gives. Text and JSON that only pass through stay as they came.
#[derive(Clone, Debug)]
pub(super) enum Value {
    Missing,
    Text(Text),
    Json(Json),
    /// Worked out by minijinja.
    Computed(minijinja::Value),
    List(Vec<Self>),
    Map(Vec<(Arc<str>, Self)>),
}

impl Value {
    pub(super) fn string(text: &str) -> Self {
        Self::Computed(text.into())
    }

    /// Nothing for a missing value.
    pub(super) fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Missing => return None,
            Self::Text(_) => Kind::Text,
            Self::Json(json) => json.kind(),
            Self::List(_) => Kind::List,
            Self::Map(_) => Kind::Object,
            Self::Computed(value) => match value.kind() {
                ValueKind::Undefined | ValueKind::Invalid => return None,
                ValueKind::None => Kind::Null,
                ValueKind::Bool => Kind::Bool,
                ValueKind::Number => Kind::Number,
                ValueKind::Seq | ValueKind::Iterable => Kind::List,
                ValueKind::Map => Kind::Object,
                _ => Kind::Text,
            },
        })
    }

    pub(super) fn is_missing(&self) -> bool {
        self.kind().is_none()
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self.kind(), None | Some(Kind::Null))
    }

    pub(super) fn is_container(&self) -> bool {
        matches!(self.kind(), Some(Kind::List | Kind::Object))
    }

    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Missing => false,
            Self::Text(text) => !text.is_empty(),
            Self::Json(json) if json.kind() == Kind::Text => json.source().len() > 2,
            Self::Json(json) if self.is_container() => !json.is_empty_container(),
            Self::List(items) => !items.is_empty(),
            Self::Computed(value) => value.is_true(),
            other => jinja::import(other.clone()).is_true(),
        }
    }

    /// A string as it is, and anything else as JSON. Nothing for missing or null.
    pub(super) fn to_text(&self) -> Option<Text> {
        match self {
            _ if self.is_absent() => None,
            Self::Text(text) => Some(text.clone()),
            Self::Json(json) if json.kind() == Kind::Text => json.as_text(),
            Self::Computed(value) if value.kind() == ValueKind::String => {
                value.as_str().map(Text::from)
            }
            _ => Some(self.to_json_string().into()),
        }
    }

    pub(super) fn to_json_string(&self) -> String {
        String::from_utf8_lossy(&self.to_bytes()).into_owned()
    }

    pub(super) fn to_json(&self) -> Result<Json, JsonError> {
        match self {
            Self::Json(json) => Ok(json.clone()),
            other => Json::of(other),
        }
    }

    /// The items of a list, any other value alone, and none for missing or null.
    pub(super) fn into_items(self) -> Vec<Self> {
        match self {
            _ if self.is_absent() => Vec::new(),
            Self::List(items) => items,
            Self::Json(json) if json.kind() == Kind::List => json.items().map(Self::Json).collect(),
            Self::Computed(ref list) if self.kind() == Some(Kind::List) => {
                list.try_iter().into_iter().flatten().map(jinja::export).collect()
            }
            other => vec![other],
        }
    }
}

impl From<Option<Json>> for Value {
    fn from(json: Option<Json>) -> Self {
        json.map_or(Self::Missing, Self::Json)
    }
}

impl ToJson for Value {
    fn write(&self, out: &mut Writer) {
        match self {
            Self::Missing => out.raw(b"null"),
            Self::Text(text) => text.write(out),
            Self::Json(json) => json.write(out),
            Self::List(items) => items[..].write(out),
            Self::Map(entries) => out.object(|members| {
                entries.iter().for_each(|(key, value)| members.entry(key, value))
            }),
            Self::Computed(value) => match self.kind() {
                Some(Kind::List) => out.list(
                    self.clone().into_items().into_iter().filter(|item| !item.is_missing()),
                    |out, item| item.write(out),
                ),
                Some(Kind::Object) => out.object(|members| {
                    for key in value.try_iter().into_iter().flatten() {
                        let member = value.get_item(&key).map_or(Self::Missing, jinja::export);
                        if !member.is_missing() {
                            members.entry(&key.to_string(), &member);
                        }
                    }
                }),
                Some(Kind::Text) => match value.as_str() {
                    Some(text) => text.write(out),
                    None => value.to_string().write(out),
                },
                Some(Kind::Bool | Kind::Number) => out.serialize(value),
                Some(Kind::Null) | None => out.raw(b"null"),
            },
        }
    }
}
