//! Skills for a server that describes itself in OpenAPI 3.0 or 3.1.

mod operation;
mod reply;

use serde_json::Value;

use self::operation::{OWN_KEYS, Operation, Unusable};
use super::draft::{Draft, With};
use super::fields::Schema;
use super::{OWN_MAPPING, text};

const HEALTH_PATHS: [&str; 6] = ["/readyz", "/ready", "/health", "/healthz", "/livez", "/ping"];

pub(super) struct Document(Value);

impl Document {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        let document: Value = match source.trim_start().starts_with('{') {
            true => serde_json::from_str(source).map_err(|error| error.to_string()),
            false => {
                let options = serde_saphyr::options! { strict_booleans: true };
                serde_saphyr::from_str_with_options(source, options)
                    .map_err(|error| error.without_snippet().to_string())
            }
        }
        .map_err(|error| format!("the OpenAPI document cannot be read: {}", text::line(&error)))?;
        match text::spelled(&document["openapi"]).starts_with('3') {
            true => Ok(Self(document)),
            false if document.get("swagger").is_some() => Err(
                "the API is described in Swagger 2.0; convert that to OpenAPI 3, and give it to `a2a-sidecar init --openapi FILE`".into(),
            ),
            false => Err("this is not an OpenAPI 3 document: it has no `openapi: 3.x`".into()),
        }
    }

    /// `ending` is the path of the one operation to use.
    pub(super) fn draft(
        &self,
        url: String,
        ending: Option<&str>,
        given: &With,
    ) -> Result<Draft, String> {
        let prefix = self.prefix(&url);
        let mut operations = self.operations(&prefix);
        let all = text::list(
            operations.iter().map(|operation| &operation.path).collect::<indexmap::IndexSet<_>>(),
        );
        let wanted = given.get("operation").map(text::spelled);
        let wanted = wanted.as_deref().or(ending.filter(|&ending| ending != prefix));
        if let Some(wanted) = wanted {
            operations.retain(|operation| operation.is_called(wanted));
            if operations.is_empty() {
                return Err(format!("the API has no operation {wanted}; it has: {all}"));
            }
        }
        let hidden = operations.iter().find(|operation| operation.hides_request());
        let is_silent = |operation: &Operation| {
            matches!(operation.skill(given, wanted.is_some()), Err(Unusable::Unrelated))
        };
        if let Some(hidden) = hidden.filter(|_| operations.iter().all(is_silent)) {
            let title = hidden.title();
            return Err(format!(
                "the OpenAPI description does not say what {title} takes\nWrite {OWN_MAPPING}"
            ));
        }
        let is_unused = |(key, value): &(&String, &Value)| {
            !operations.iter().any(|operation| operation.uses(key, value))
        };
        if let Some((key, value)) = given.iter().find(is_unused) {
            return Err(format!(
                "--with {key}={} fits no operation; the keys are {}, and the fields of the request: {}",
                text::spelled(value),
                OWN_KEYS.join(", "),
                text::list(
                    operations
                        .iter()
                        .flat_map(Operation::input_names)
                        .collect::<indexmap::IndexSet<_>>()
                )
            ));
        }

        let mut draft = Draft::new("an OpenAPI description", url);
        let info = |key: &str| self.0["info"][key].as_str().map(str::to_owned);
        (draft.name, draft.description) = (info("title"), info("description"));
        draft.health = self.health(&prefix);
        let (mut skills, mut others) = (Vec::new(), Vec::new());
        for operation in &operations {
            let title = operation.title();
            match operation.skill(given, wanted.is_some()) {
                Ok((rank, skill)) => skills.push((rank, operation, skill)),
                Err(Unusable::Unclear(why)) => draft.notes.push(format!("left out {title}: {why}")),
                Err(Unusable::Unsuitable(why)) => others.push(format!("left out {title}: {why}")),
                Err(Unusable::Unrelated) => {}
            }
        }
        draft.notes.extend(others);
        if skills.is_empty() {
            let reasons: String = draft.first_notes().map(|note| format!("\n  {note}")).collect();
            return Err(format!(
                "found an OpenAPI description, but no operation that clearly takes a message and answers it{reasons}\nYou can write {OWN_MAPPING}"
            ));
        }
        skills.sort_by_key(|(rank, ..)| *rank);
        // Beside a clear way to ask the agent, these more likely store or change something.
        let clear = skills.partition_point(|(rank, ..)| !rank.is_doubtful);
        for (_, operation, _) in skills.split_off(if clear > 0 { clear } else { skills.len() }) {
            let title = operation.title();
            draft.notes.push(format!("left out {title}: it may be no question to the agent; name it with --with operation=PATH"));
        }
        draft.add_all(
            skills.into_iter().map(|(_, operation, skill)| (operation.name(), skill)).collect(),
        );
        Ok(draft)
    }

    /// Nothing that replaces or deletes becomes a skill unasked.
    fn operations(&self, prefix: &str) -> Vec<Operation<'_>> {
        let paths = self.0["paths"].as_object().into_iter().flatten();
        let operations = paths.flat_map(|(path, item)| {
            let item = Schema::new(item, &self.0);
            ["post", "get"].map(|method| {
                Operation::new(&self.0, format!("{prefix}{path}"), path, method, &item)
            })
        });
        operations.flatten().collect()
    }

    /// The path of the API's first server, unless the address has one. Its host is never used.
    fn prefix(&self, url: &str) -> String {
        let path = || {
            let url = url::Url::parse(url).ok().filter(|url| url.path() == "/")?;
            let server = &self.0["servers"][0];
            let variables = server["variables"].as_object().into_iter().flatten().take(20);
            let written =
                variables.fold(server["url"].as_str()?.to_owned(), |written, (name, variable)| {
                    written.replacen(
                        &format!("{{{name}}}"),
                        &text::spelled(&variable["default"]),
                        1,
                    )
                });
            Some(url.join(&written).ok()?.path().trim_end_matches('/').to_owned())
        };
        path().filter(|path| path.starts_with('/')).unwrap_or_default()
    }

    fn health(&self, prefix: &str) -> Option<String> {
        let is_plain = |path: &&&str| {
            let check = &self.0["paths"][**path]["get"];
            let parameters = check["parameters"].as_array().into_iter().flatten();
            check.is_object()
                && parameters.into_iter().all(|parameter| parameter["required"] != true)
        };
        HEALTH_PATHS.iter().find(is_plain).map(|path| format!("{prefix}{path}"))
    }
}
