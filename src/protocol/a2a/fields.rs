//! Typed access to the members of a request, by ProtoJSON's rules for readers.

use crate::task::{Failure, Json, Kind, Text};

/// An object of a request, and what to call it in a refusal.
pub(super) struct Fields {
    pub(super) json: Json,
    path: &'static str,
}

impl Fields {
    /// `path` is empty, or ends in a dot.
    pub(super) fn new(json: Json, path: &'static str) -> Result<Self, Failure> {
        if json.kind() != Kind::Object {
            let name = path.strip_suffix('.').unwrap_or("the parameters");
            return Err(Failure::invalid_request(format!("{name} must be an object")));
        }
        Ok(Self { json, path })
    }

    /// A member in camel case or in snake case. Null means absent.
    #[inline]
    pub(super) fn get(&self, name: &str) -> Option<Json> {
        let snake = || self.json.keys_may_have(b'_').then(|| snake_case(name));
        self.json.field(name).or_else(|| self.json.field(&snake()?))
    }

    pub(super) fn child(&self, name: &str, path: &'static str) -> Result<Option<Self>, Failure> {
        self.get(name).map(|json| Self::new(json, path)).transpose()
    }

    /// An empty string counts as absent, as in protobuf.
    pub(super) fn string(&self, name: &str) -> Result<Option<String>, Failure> {
        let string = self.read(name, "a string", |json| Some(json.as_str()?.into_owned()))?;
        Ok(string.filter(|string| !string.is_empty()))
    }

    pub(super) fn required(&self, name: &str) -> Result<String, Failure> {
        self.string(name)?.ok_or_else(|| self.missing(name))
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<Text>, Failure> {
        self.read(name, "a string", Json::as_text)
    }

    /// A query has only strings, so `"true"` counts too.
    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, Failure> {
        self.read(name, "true or false", |json| {
            json.as_bool().or_else(|| json.as_str()?.to_ascii_lowercase().parse().ok())
        })
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<usize>, Failure> {
        self.read(name, "a whole number, not negative", |json| {
            let number: f64 = json.as_id()?.parse().ok()?;
            (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
        })
    }

    pub(super) fn object(&self, name: &str) -> Result<Option<Json>, Failure> {
        self.read(name, "an object", |json| (json.kind() == Kind::Object).then(|| json.clone()))
    }

    pub(super) fn strings(&self, name: &str) -> Result<Option<Json>, Failure> {
        self.read(name, "a list of strings", |json| {
            (json.kind() == Kind::List && json.items().all(|item| item.kind() == Kind::Text))
                .then(|| json.clone())
        })
    }

    pub(super) fn read<T>(
        &self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&Json) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        self.get(name).map(|json| read(&json).ok_or_else(|| self.wrong(name, expected))).transpose()
    }

    pub(super) fn missing(&self, name: &str) -> Failure {
        Failure::invalid_request(format!("{}{name} is required", self.path))
    }

    pub(super) fn wrong(&self, name: &str, expected: &str) -> Failure {
        Failure::invalid_request(format!("{}{name} must be {expected}", self.path))
    }
}

fn snake_case(name: &str) -> String {
    let mut snake = String::with_capacity(name.len() + 4);
    for letter in name.chars() {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
