//! YAML as plain values, with the line that each was written on.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Mistakes;
use crate::mapping::unseen_space;

pub(super) struct Document {
    pub(super) value: Value,
    file: String,
    /// Where each path was set: a file and a line, a variable, or a flag.
    places: HashMap<Vec<String>, Place>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Line(u64),
    Outside(String),
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Self>>),
    Map(Vec<(Spanned<String>, Spanned<Self>)>),
}

impl Document {
    pub(super) fn parse(file: &Path, text: &str) -> Result<Self, Mistakes> {
        let options =
            serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
        let mut document =
            Self { value: Value::Null, file: file.display().to_string(), places: HashMap::new() };
        match serde_saphyr::from_str_with_options::<Option<Spanned<Node>>>(text, options) {
            Ok(root) => {
                document.value =
                    root.map_or(Value::Null, |root| document.plain(root, &mut Vec::new(), text))
            }
            Err(error) => return Err(document.syntax_mistake(&error, text)),
        }
        Ok(document)
    }

    pub(super) fn set_outside(&mut self, path: Vec<String>, origin: &str) {
        self.places.insert(path, Place::Outside(origin.to_owned()));
    }

    /// The place of the path, or of the nearest thing around it that was written.
    pub(super) fn place(&self, path: &[String]) -> Place {
        (1..=path.len())
            .rev()
            .find_map(|length| self.places.get(&path[..length]).cloned())
            .unwrap_or(Place::Line(1))
    }

    pub(super) fn name(&self, place: &Place) -> String {
        match place {
            Place::Line(line) => format!("{}:{line}", self.file),
            Place::Outside(origin) => origin.clone(),
        }
    }

    /// Outside `skills` a number is kept as it was spelled: `version: 1.10`.
    fn plain(&mut self, node: Spanned<Node>, path: &mut Vec<String>, text: &str) -> Value {
        let mut child = |key: String, line: u64, node| {
            path.push(key);
            self.places.insert(path.clone(), Place::Line(line));
            let value = self.plain(node, path, text);
            (path.pop().unwrap_or_default(), value)
        };
        match node.value {
            Node::List(items) => items
                .into_iter()
                .enumerate()
                .map(|(position, item)| child(position.to_string(), item.referenced.line(), item).1)
                .collect(),
            Node::Map(entries) => Value::Object(
                entries
                    .into_iter()
                    .map(|(key, value)| child(key.value, key.referenced.line(), value))
                    .collect(),
            ),
            Node::Scalar(Value::Number(_)) if path.first().is_some_and(|top| top != "skills") => {
                let span = node.defined.span();
                text.chars()
                    .skip(span.offset() as usize)
                    .take(span.len() as usize)
                    .collect::<String>()
                    .into()
            }
            Node::Scalar(value) => value,
        }
    }

    fn syntax_mistake(&self, error: &serde_saphyr::Error, text: &str) -> Mistakes {
        let line = error.location().map_or(1, |location| location.line().max(1));
        let written = text.lines().nth(line as usize - 1).unwrap_or_default();
        let advice = match written {
            _ if written.contains(": {{") || written.contains("- {{") => {
                "put the template in quotes, as in \"{{ text }}\""
            }
            _ if written.trim_start_matches(' ').starts_with('\t') => {
                "indent with spaces, not tabs"
            }
            _ if written.contains('\\') => {
                "a backslash is an escape inside double quotes; use single quotes"
            }
            _ => "check the indentation and the quotes here and on the line before",
        };
        // A key with such a space after it runs on into the next line.
        let mut near = text.lines().skip((line as usize).saturating_sub(2)).take(2);
        let advice = near.find_map(unseen_space).unwrap_or(advice);
        let problem =
            error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
        Mistakes::whole(format!(
            "{}: not valid YAML: {problem}; {advice}",
            self.name(&Place::Line(line))
        ))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident($kind:ty))*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars! { visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}
