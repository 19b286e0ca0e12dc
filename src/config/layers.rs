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

    let mut set = |path: &[&str], value: Value, origin: &str| {
        merge(&mut written, nested(path, value));
        document.set_outside(path, origin);
    };
    // Sorted, so that `AUTH=none` never undoes an `AUTH__TOKENS__…` that happens to come first.
    let variables: BTreeMap<_, _> = Env::prefixed(ENV_PREFIX)
        .split("__")
        .iter()
        .map(|(key, text)| (key.to_string(), text))
        .collect();
    for (key, text) in variables {
        let (key, value) = (key.as_str(), from_environment(text));
        let origin = format!("{ENV_PREFIX}{}", key.replace('.', "__").to_uppercase());
        // A shell cannot set a variable with a hyphen in its name.
        let key = if key.starts_with("agent.headers.") { &key.replace('_', "-") } else { key };
        let path: Vec<_> = key.split('.').collect();
        // Kubernetes sets such names for a Service that is called a2a-sidecar. A misspelling under
        // `auth` would leave a guard off, so that is kept, to be reported.
        let is_unknown = Settings::deserialize(nested(&path, value.clone()))
            .is_err_and(|error| error.to_string().starts_with("unknown field"));
        if path[0] != "skills" && (path[0] == "auth" || !is_unknown) {
            set(&path, value, &origin);
        }
    }
    if let Some(url) = &flags.agent {
        set(&["agent", "url"], json!(url), "--agent");
    }
    if let Some(address) = &flags.listen {
        set(&["listen"], json!(address), "--listen");
    }
    for (name, value) in &flags.headers {
        set(&["agent", "headers", name], json!(value), "--header");
    }
    written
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

fn nested(path: &[&str], value: Value) -> Value {
    path.iter().rfold(value, |inner, &key| json!({ key: inner }))
}

/// Text stays text, so that a token of digits keeps its zeros.
fn from_environment(text: String) -> Value {
    match text.as_str() {
        "true" | "false" => (text == "true").into(),
        _ if text.starts_with('[') => serde_saphyr::from_str::<Vec<String>>(&text)
            .map_or_else(|_| text.clone().into(), Value::from),
        _ => text.into(),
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
