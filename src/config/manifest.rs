//! The platform's `sekuire.yml`, which must agree with the skills.

use serde::Deserialize;
use serde_json::Value;

use super::sources::Reader;
use super::yaml::Document;
use super::{Mistakes, Settings};
use crate::mapping::{Compiler, suggestion};

/// What the platform is told of this sidecar.
pub struct Manifest {
    pub provides: Vec<String>,
    pub upstream_url: Option<String>,
}

/// Fills in what the settings leave out.
pub(super) fn apply(
    settings: &mut Settings,
    reader: &Reader,
    compiler: &mut Compiler<'_>,
    mistakes: &mut Mistakes,
) -> Option<Manifest> {
    let path = settings.manifest.as_ref()?;
    let text = reader.read("manifest", path, compiler)?;
    let document =
        Document::parse(&reader.path(path), &text).map_err(|found| mistakes.extend(found)).ok()?;
    let text_at =
        |pointer| document.value.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    settings.name = settings.name.take().or_else(|| text_at("/project/name"));
    settings.version = settings.version.take().or_else(|| text_at("/project/version"));
    settings.description = settings.description.take().or_else(|| text_at("/project/description"));

    // Its mistakes are placed in its own file.
    let mut checker = Compiler::new(reader);
    let provides = checker.elsewhere(&["capabilities", "provides"], |checker| {
        provides(&document.value["capabilities"]["provides"], settings, checker)
    });
    let upstream_url = text_at("/a2a/upstream_url");
    if !document.value["a2a"].is_null()
        && !upstream_url
            .as_ref()
            .is_some_and(|url| url.trim_end_matches('/').ends_with("/a2a/tasks"))
    {
        checker.elsewhere(&["a2a", "upstream_url"], |checker| checker.mistake("the platform calls this address as it is; write the sidecar's own, ending in /a2a/tasks"));
    }
    mistakes.add_found(&document, checker.mistakes, &reader.secrets());
    Some(Manifest { provides, upstream_url })
}

fn provides(written: &Value, settings: &Settings, checker: &mut Compiler<'_>) -> Vec<String> {
    let Ok(names) = Option::<Vec<String>>::deserialize(written) else {
        checker.mistake("write a list of skills, as in [summarize]");
        return Vec::new();
    };
    for (position, name) in names.iter().flatten().enumerate() {
        if !settings.skills.contains_key(name) {
            let advice = suggestion(name, settings.skills.keys().map(String::as_str));
            let problem = format!("`{name}` is not a skill; add it under `skills`, or {advice}");
            checker.at(position, |checker| checker.mistake(problem));
        }
    }
    names.unwrap_or_default()
}
