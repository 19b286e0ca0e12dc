//! Collects what is wrong with the settings, in a user's words.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::yaml::Document;
use crate::mapping::{Compiler, Mistake, Secrets, suggestion};

/// Everything that is wrong with the settings, each with its place and what to write instead.
#[derive(Debug, Default)]
pub struct Mistakes(Vec<String>);

impl Mistakes {
    pub(super) fn whole(message: String) -> Self {
        Self(vec![message])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub(super) fn add_found(
        &mut self,
        document: &Document,
        found: Vec<Mistake>,
        secrets: &Secrets,
    ) {
        let follows_from_another = |vague: &Mistake| {
            vague.is_vague
                && found.iter().any(|other| !other.is_vague && other.path.starts_with(&vague.path))
        };
        let mut placed: Vec<_> = found
            .iter()
            .filter(|mistake| !follows_from_another(mistake))
            .map(|mistake| (document.place(&mistake.path), &mistake.path, &mistake.message))
            .collect();
        placed.sort();
        // Rules and headers that several steps share are compiled once for each.
        placed.dedup();
        self.0.extend(placed.into_iter().map(|(place, path, message)| {
            let key = if path.is_empty() { String::new() } else { format!("{}: ", path.join(".")) };
            format!("{}: {key}{}", document.name(&place), secrets.scrub(message))
        }));
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for Mistakes {}

/// Notes an error as a mistake at `key`.
pub(super) fn checked<T>(
    result: Result<T, impl ToString>,
    key: impl ToString,
    compiler: &mut Compiler<'_>,
) -> Option<T> {
    result
        .map_err(|problem| compiler.at(key, |compiler| compiler.mistake(problem.to_string())))
        .ok()
}

/// serde stops at its first error, so each wrong value is noted and taken out, and the rest is
/// read again.
pub(super) fn read_leniently<T: DeserializeOwned + Default>(
    mut written: Value,
    compiler: &mut Compiler<'_>,
) -> T {
    let mut last = None;
    loop {
        let error = match serde_path_to_error::deserialize(&written) {
            Ok(read) => return read,
            Err(error) => error,
        };
        let key = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        let path: Vec<_> = error.path().iter().map(key).collect();
        let is_again = last.as_ref() == Some(&path);
        let removed = take_out(&mut written, &path, is_again);
        // A key with nothing after it is as good as absent.
        if !is_again && removed != Some(Value::Null) {
            compiler.elsewhere(&path, |compiler| {
                compiler.mistake(advice(&error.inner().to_string(), removed.as_ref()))
            });
        }
        if removed.is_none() {
            return T::default();
        }
        last = Some(path);
    }
}

/// An item of a list is first emptied, so that those after it keep their positions.
fn take_out(written: &mut Value, path: &[String], is_again: bool) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    let parent = parents.iter().try_fold(written, |value, key| match value {
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        value => value.get_mut(key),
    })?;
    match parent {
        Value::Object(map) => map.shift_remove(last),
        Value::Array(items) => {
            let position = last.parse().ok().filter(|&position| position < items.len())?;
            Some(if is_again {
                items.remove(position)
            } else {
                std::mem::replace(&mut items[position], Value::Object(Default::default()))
            })
        }
        _ => None,
    }
}

/// serde's words, turned into a user's. A value of the wrong type is not quoted: it may be a secret.
fn advice(error: &str, found: Option<&Value>) -> String {
    let mut quoted = error.split('`').skip(1).step_by(2);
    if error.starts_with("unknown field") || error.starts_with("unknown variant") {
        let unknown = quoted.next().unwrap_or_default();
        let what = if error.starts_with("unknown field") { "key" } else { "value" };
        return format!("unknown {what} `{unknown}`; {}", suggestion(unknown, quoted));
    }
    let Some((_, expected)) =
        error.rsplit_once(", expected ").filter(|_| error.starts_with("invalid"))
    else {
        return error.to_owned();
    };
    match expected {
        "a string" if found.is_some_and(|found| found.is_number() || found.is_boolean()) => {
            "text is needed here; put the value in quotes".to_owned()
        }
        "a string" => "write a single value here, not a list or a map".to_owned(),
        "a sequence" => "write a list here, as in [one, two]".to_owned(),
        "a boolean" => "write true or false".to_owned(),
        _ if expected == "a map" || expected.starts_with("struct ") => {
            "write keys and values here, as in { key: value }".to_owned()
        }
        _ => format!("write {expected}"),
    }
}
