//! Flags over the environment over the file.

use std::collections::BTreeMap;

use figment::providers::Env;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Settings;
use super::yaml::Document;
use crate::mapping::Compiler;

pub const ENV_PREFIX: &str = "A2A_SIDECAR_";

#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub agent: Option<String>,
    /// For the agent; the names are in lower case.
    pub headers: Vec<(String, String)>,
    pub listen: Option<String>,
    /// These two apply to the first skill, and make one if there is none.
    pub preset: Option<String>,
    pub with: Vec<(String, String)>,
}

impl Flags {
    /// As in the file: 100 is a number, and 3.10 or 007 would not survive as one.
    pub fn typed_with(&self) -> Map<String, Value> {
        let typed = |text: &String| {
            serde_json::from_str::<Value>(text)
                .ok()
                .filter(|value| value.as_number().is_none_or(|number| number.to_string() == *text))
                .unwrap_or_else(|| json!(text))
        };
        self.with.iter().map(|(key, text)| (key.clone(), typed(text))).collect()
    }
}

pub(super) fn combine(
    document: &mut Document,
    flags: &Flags,
    compiler: &mut Compiler<'_>,
) -> Value {
    let mut written = document.value.take();
    if !written.is_object() {
        if !written.is_null() {
            compiler.mistake("write keys and values, starting with `agent:` and `skills:`");
        }
        written = json!({});
    }
    apply_to_first_skill(&mut written["skills"], flags);
    fill_templates(&mut written, &mut Vec::new(), compiler);
    // An `auth` that came to nothing is not one that was left out: it still needs a method.
    if let Some(auth @ Value::Null) = written.get_mut("auth") {
        *auth = json!({});
    }

    let variables = environment(&written);
    let mut set = |path: Vec<String>, value: Value, origin: &str| {
        merge(&mut written, nested(&path, value));
        document.set_outside(path, origin);
    };
    for (name, (path, value)) in variables {
        set(path, value, &name);
    }
    if let Some(url) = &flags.agent {
        set(vec!["agent".into(), "url".into()], json!(url), "--agent");
    }
    if let Some(address) = &flags.listen {
        set(vec!["listen".into()], json!(address), "--listen");
    }
    for (name, value) in &flags.headers {
        set(vec!["agent".into(), "headers".into(), name.clone()], json!(value), "--header");
    }
    written
}

/// The path and the value that each variable sets. Sorted by name, so that `AUTH=none` never
/// undoes an `AUTH__TOKENS__…` that happens to come first.
fn environment(file: &Value) -> BTreeMap<String, (Vec<String>, Value)> {
    let mut variables = BTreeMap::new();
    for (key, text) in Env::prefixed(ENV_PREFIX).split("__").iter() {
        let key = key.as_str();
        let name = format!("{ENV_PREFIX}{}", key.replace('.', "__").to_uppercase());
        // A shell cannot set a variable with a hyphen in its name.
        let key = if key.starts_with("agent.headers.") { &key.replace('_', "-") } else { key };
        let path: Vec<_> = key.split('.').collect();
        let (value, is_unknown) = match Settings::deserialize(nested(&path, json!(text))) {
            Ok(_) => (text.into(), false),
            Err(error) => (list_or_switch(text), error.to_string().starts_with("unknown field")),
        };
        // Kubernetes sets such names for a Service that is called a2a-sidecar. A misspelling under
        // `auth` would leave a guard off, so that is kept, to be reported.
        if path[0] != "skills" && (path[0] == "auth" || !is_unknown) {
            variables.insert(name, (as_written(&path, file), value));
        }
    }
    variables
}

/// Maps merge; anything else replaces. figment's own merge sorts keys, and their order counts.
pub(super) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => over
            .into_iter()
            .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value)),
        (base, over) => *base = over,
    }
}

fn nested(path: &[impl AsRef<str>], value: Value) -> Value {
    path.iter().rfold(value, |inner, key| json!({ key.as_ref(): inner }))
}

/// A variable can only say `MY_APP`, and must replace the token of `my-app`, not add a second.
fn as_written(path: &[&str], mut written: &Value) -> Vec<String> {
    let plain = |key: &str| key.to_lowercase().replace('-', "_");
    let spell = |&key: &&str| {
        let map = written.as_object().filter(|map| !map.contains_key(key));
        let alike = map.and_then(|map| map.keys().find(|other| plain(other) == plain(key)));
        let key = alike.map_or(key, String::as_str);
        written = &written[key];
        key.to_owned()
    };
    path.iter().map(spell).collect()
}

/// For a setting that does not take text. A list is not YAML, in which `*.svc` would be an alias.
fn list_or_switch(text: String) -> Value {
    match text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(items) => (items.split(','))
            .map(|item| item.trim().trim_matches(['"', '\'']))
            .filter(|item| !item.is_empty())
            .collect(),
        None => text.parse::<bool>().map_or_else(|_| text.into(), Value::from),
    }
}

fn fill_templates(value: &mut Value, path: &mut Vec<String>, compiler: &mut Compiler<'_>) {
    let children: Vec<(String, &mut Value)> = match value {
        // These may use the variables of a task.
        _ if path[..] == ["skills"] || path[..] == ["agent", "headers"] => return,
        Value::String(source) if source.contains(['{', '$']) => {
            *value = compiler.elsewhere(path, |compiler| compiler.setting(source)).into();
            return;
        }
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .map(|(position, item)| (position.to_string(), item))
            .collect(),
        Value::Object(map) => map.iter_mut().map(|(key, value)| (key.clone(), value)).collect(),
        _ => return,
    };
    for (key, child) in children {
        path.push(key);
        fill_templates(child, path, compiler);
        path.pop();
    }
}

fn apply_to_first_skill(skills: &mut Value, flags: &Flags) {
    if let Some(preset) = &flags.preset
        && skills.as_object().map_or(skills.is_null(), Map::is_empty)
    {
        *skills = json!({ preset: {} });
    }
    let Some(first) = skills.as_object_mut().and_then(|skills| skills.values_mut().next()) else {
        return;
    };
    if let Some(preset) = &flags.preset {
        merge(first, json!({ "preset": preset }));
    }
    if !flags.with.is_empty() {
        merge(first, json!({ "with": flags.typed_with() }));
    }
}
