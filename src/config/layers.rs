//! Flags over the environment over the file.

use figment::Figment;
use figment::providers::{Env, Serialized};
use serde_json::{Map, Value, json};

use super::yaml::Document;
use super::{Settings, typed};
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
    let mut file = match document.value.take() {
        Value::Object(file) => file,
        Value::Null => Map::new(),
        _ => {
            compiler.mistake("write keys and values, starting with `agent:` and `skills:`");
            Map::new()
        }
    };
    // figment sorts keys, and the order of skills and of a body's fields counts.
    let mut skills = file.shift_remove("skills").unwrap_or_default();
    apply_to_first_skill(&mut skills, flags);
    let mut file = Value::Object(file);
    fill_templates(&mut file, &mut Vec::new(), compiler);
    // An `auth` that came to nothing is not one that was left out: it still needs a method.
    if let Some(auth @ Value::Null) = file.get_mut("auth") {
        *auth = json!({});
    }

    let mut figment = Figment::from(Serialized::defaults(file));
    let variables = Env::prefixed(ENV_PREFIX).split("__");
    let variables = variables.iter().filter_map(|(key, text)| {
        let (key, value) = (key.as_str().to_owned(), from_environment(text));
        let alone = key.rsplit('.').fold(value.clone(), |inner, key| json!({ key: inner }));
        let origin = format!("{ENV_PREFIX}{}", key.replace('.', "__").to_uppercase());
        // A shell cannot set a variable with a hyphen in its name.
        let key = if key.starts_with("agent.headers.") { key.replace('_', "-") } else { key };
        // Kubernetes sets such names for a Service that is called a2a-sidecar. A misspelling under
        // `auth` would leave a guard off, so that is kept, to be reported.
        let is_foreign = key.starts_with("skills") || typed::has_unknown_key::<Settings>(&alone);
        (!is_foreign || key.starts_with("auth.")).then_some((key, value, origin))
    });
    let named = [("agent.url", &flags.agent, "--agent"), ("listen", &flags.listen, "--listen")];
    let named = named.into_iter().filter_map(|(key, text, flag)| {
        Some((key.to_owned(), json!(text.as_ref()?), flag.to_owned()))
    });
    let headers = (flags.headers.iter()).map(|(name, value)| {
        (format!("agent.headers.{name}"), json!(value), "--header".to_owned())
    });
    for (key, value, origin) in variables.chain(named).chain(headers) {
        figment = figment.merge(Serialized::default(&key, value));
        document.set_outside(&key, origin);
    }
    let mut combined: Map<String, Value> = figment.extract().unwrap_or_else(|error| {
        compiler.mistake(error.to_string());
        Map::new()
    });
    combined.insert("skills".into(), skills);
    combined.into()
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
        _ if path[..] == ["agent", "headers"] => return,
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
        super::presets::merge(first, json!({ "preset": preset }));
    }
    if !flags.with.is_empty() {
        super::presets::merge(first, json!({ "with": flags.typed_with() }));
    }
}
