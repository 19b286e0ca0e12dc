//! The built-in mappings for known servers, from `config/presets`.

use std::path::Path;

use include_dir::{Dir, include_dir};
use serde_json::{Map, Value};

use super::layers::merge;
use super::yaml::Document;
use crate::mapping::{Compiler, suggestion};

static PRESETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/config/presets");

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.files().filter_map(|file| file.path().to_str()?.strip_suffix(".yaml"))
}

/// Puts each skill's preset under its own keys.
pub(super) fn expand(settings: &mut Value, compiler: &mut Compiler<'_>) {
    for (id, skill) in
        settings.get_mut("skills").and_then(Value::as_object_mut).into_iter().flatten()
    {
        let Some(name) = skill.get("preset").and_then(Value::as_str).map(str::to_owned) else {
            continue;
        };
        compiler.elsewhere(&["skills", id], |compiler| {
            let Some(mut preset) = read(&name) else {
                return compiler.at("preset", |compiler| {
                    compiler.mistake(format!(
                        "there is no preset `{name}`; {}",
                        suggestion(&name, names())
                    ))
                });
            };
            let requires = preset.shift_remove("requires").unwrap_or_default();
            compiler.at("with", |compiler| {
                check_with(&name, &preset, &requires, &skill["with"], compiler)
            });
            let mut own = std::mem::replace(skill, preset.into());
            // Anything but a map would replace the preset's defaults.
            if !own["with"].is_object() {
                own["with"] = Map::new().into();
            }
            // Stand-ins, so that a value that is missing is not reported again at each use.
            for key in requires.as_array().into_iter().flatten().filter_map(Value::as_str) {
                skill["with"][key] = key.into();
            }
            merge(skill, own);
        });
    }
}

fn read(name: &str) -> Option<Map<String, Value>> {
    let source = PRESETS.get_file(format!("{name}.yaml"))?.contents_utf8()?;
    let indented: String = source.lines().map(|line| format!("  {line}\n")).collect();
    // Under `skills`, so that it is read exactly as a user's own skill would be.
    match Document::parse(Path::new(name), &format!("skills:\n{indented}")).ok()?.value["skills"]
        .take()
    {
        Value::Object(preset) => Some(preset),
        _ => None,
    }
}

fn check_with(
    name: &str,
    preset: &Map<String, Value>,
    requires: &Value,
    given: &Value,
    compiler: &mut Compiler<'_>,
) {
    if !given.is_object() && !given.is_null() {
        return compiler.mistake("write keys and values here, as in { key: value }");
    }
    let required = requires.as_array().into_iter().flatten().filter_map(Value::as_str);
    let optional = preset
        .get("with")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(Map::keys)
        .map(String::as_str);
    let known: indexmap::IndexSet<_> = required.clone().chain(optional).collect();
    for key in given
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .filter(|key| !known.contains(key.as_str()))
    {
        compiler.at(key, |compiler| {
            compiler.mistake(format!(
                "the preset {name} takes no `{key}`; {}",
                suggestion(key, known.iter().copied())
            ))
        });
    }
    for key in required.filter(|&key| given[key].is_null()) {
        compiler.mistake(format!(
            "the preset {name} needs `{key}`; write `with: {{ {key}: … }}`, or pass --with {key}=…"
        ));
    }
}
