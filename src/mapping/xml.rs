//! Reads XML as the JSON that `body` shows.
//!
//! An element with only text is that text. Any other is an object of its children by local name
//! (a list where a name repeats), its attributes as `@name`, and its own text as `#text`.

use indexmap::IndexMap;
use roxmltree::{Document, Node, ParsingOptions};

use super::value::Value;
use crate::task::{Json, MAX_DEPTH};

const MAX_NODES: u32 = 500_000;

/// The parser compares each attribute of an element with every other.
const MAX_ATTRIBUTES: usize = 500;

pub(super) fn read(bytes: &[u8]) -> Result<Json, String> {
    let text = std::str::from_utf8(bytes).map_err(|error| error.to_string())?;
    if text.split('<').skip(1).any(|tag| count_attributes(tag) > MAX_ATTRIBUTES) {
        return Err(format!("an element has more than {MAX_ATTRIBUTES} attributes"));
    }
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    // The parser's own message can quote the reply.
    let document =
        Document::parse_with_options(text.trim_start(), options).map_err(|error| match error {
            roxmltree::Error::DtdDetected => "it has a DTD".to_owned(),
            roxmltree::Error::NodesLimitReached => format!("it has more than {MAX_NODES} nodes"),
            other => format!("it is malformed at {}", other.pos()),
        })?;
    let root = document.root_element();
    Value::Map(vec![(root.tag_name().name().into(), element(root, 1)?)])
        .to_json()
        .map_err(|error| error.to_string())
}

/// `tag` is what follows a `<`.
fn count_attributes(tag: &str) -> usize {
    let (mut quote, mut count) = (None, 0);
    for byte in tag.bytes() {
        match (quote, byte) {
            (None, b'>' | b'!' | b'?') => break,
            (None, b'=') => count += 1,
            (None, b'"' | b'\'') => quote = Some(byte),
            _ => quote = quote.filter(|&open| open != byte),
        }
    }
    count
}

fn element(node: Node<'_, '_>, depth: usize) -> Result<Value, String> {
    // An element can take two levels of JSON.
    if depth > MAX_DEPTH / 2 {
        return Err(format!("it is nested more than {} levels deep", MAX_DEPTH / 2));
    }
    let text: String =
        node.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
    let mut children = IndexMap::<&str, Vec<Value>>::new();
    for child in node.children().filter(Node::is_element) {
        children.entry(child.tag_name().name()).or_default().push(element(child, depth + 1)?);
    }
    // SOAP servers put `xsi:type` on plain strings.
    let attributes = node.attributes().filter(|attribute| {
        attribute.namespace() != Some("http://www.w3.org/2001/XMLSchema-instance")
    });
    let mut members: Vec<_> = attributes
        .map(|attribute| {
            (format!("@{}", attribute.name()).into(), Value::string(attribute.value()))
        })
        .collect();
    if members.is_empty() && children.is_empty() {
        return Ok(Value::string(&text));
    }
    members.extend(children.into_iter().map(|(name, mut found)| {
        (name.into(), if found.len() == 1 { found.remove(0) } else { Value::List(found) })
    }));
    if !text.trim().is_empty() {
        members.push(("#text".into(), Value::string(&text)));
    }
    Ok(Value::Map(members))
}
