//! Keeps what a server says from meaning anything to a template, a comment or a terminal.

use serde_json::Value;

const MAX_LINE: usize = 300;

const MAX_ID: usize = 64;

/// How many candidates a message lists.
const MAX_LISTED: usize = 30;

/// A template that gives exactly this text.
pub(super) fn literal(text: &str) -> String {
    let has_template = ["{{", "{%", "{#"].iter().any(|opener| text.contains(opener));
    match has_template || crate::mapping::foreign_placeholder(text).is_some() {
        true => text.replace('{', "{{ '{' }}").replace('$', "{{ '$' }}"),
        false => text.to_owned(),
    }
}

/// The same for a key, where `$if` and its like mean something too.
pub(super) fn literal_key(key: &str) -> String {
    match key.strip_prefix('$') {
        Some(rest) => format!("{{{{ '$' }}}}{}", literal(rest)),
        None => literal(key),
    }
}

pub(super) fn literal_value(value: &Value) -> Value {
    match value {
        Value::String(text) => literal(text).into(),
        Value::Array(items) => items.iter().map(literal_value).collect(),
        Value::Object(map) => Value::Object(
            map.iter().map(|(key, value)| (literal_key(key), literal_value(value))).collect(),
        ),
        other => other.clone(),
    }
}

/// A template that looks this path up in a variable.
pub(super) fn lookup(variable: &str, path: &[&str]) -> String {
    let step = |key: &&str| {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(is_word) {
            return format!(".{key}");
        }
        let unit = |unit: u16| match char::from_u32(unit.into()) {
            Some(c) if is_word(c) || c == '-' || c == ' ' => c.to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        format!("['{}']", key.encode_utf16().map(unit).collect::<String>())
    };
    format!("{{{{ {variable}{} }}}}", path.iter().map(step).collect::<String>())
}

/// Text on one line, with nothing in it that a terminal or YAML would act on.
pub(super) fn printable(text: &str) -> String {
    let breaks = |c: char| {
        c.is_whitespace() || c.is_control() || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    text.split(breaks).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The start of a text, for a description or a message.
pub(super) fn line(text: &str) -> String {
    let mut line = printable(text.trim().split("\n\n").next().unwrap_or_default());
    if let Some((cut, _)) = line.char_indices().nth(MAX_LINE) {
        line.replace_range(cut.., "…");
    }
    line
}

pub(super) fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown = |name: &str| if name.is_empty() { "\"\"".to_owned() } else { line(name) };
    let mut listed: Vec<_> =
        names.by_ref().take(MAX_LISTED).map(|name| shown(name.as_ref())).collect();
    listed.extend(
        Some(names.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")),
    );
    listed.join(", ")
}

pub(super) fn choose_field(role: &str, key: &str, names: Vec<String>) -> String {
    format!(
        "cannot tell which field {role}; choose with --with {key}=NAME, out of: {}",
        list(names)
    )
}

/// A skill's key.
pub(super) fn id(name: &str) -> String {
    let words =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("-") {
        id if id.is_empty() => "chat".to_owned(),
        id => id.chars().take(MAX_ID).collect(),
    }
}

/// A value of `--with` as it was typed.
pub(in crate::cli) fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
