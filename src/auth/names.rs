//! Callers' names, and lists of them.
//!
//! A name starts with its method, as in `jwt:alice`. Only a token's caller has a bare name, and
//! that may not start as another method's does, so no two methods ever yield the same name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Token,
    Jwt,
    Mtls,
    Sekuire,
}

impl Method {
    /// The empty prefix comes last.
    pub const ALL: [Self; 4] = [Self::Jwt, Self::Mtls, Self::Sekuire, Self::Token];

    /// The method that a full name belongs to, and the name within it.
    pub fn of(name: &str) -> (Self, &str) {
        Self::ALL
            .into_iter()
            .find_map(|method| Some((method, name.strip_prefix(method.prefix())?)))
            .unwrap_or((Self::Token, name))
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Token => "",
            Self::Jwt => "jwt:",
            Self::Mtls => "mtls:",
            Self::Sekuire => "sekuire:",
        }
    }
}

/// A full name, in which one `*` may stand for any text. `*` alone is everybody.
#[derive(Clone, Debug)]
pub struct Pattern {
    start: String,
    end: Option<String>,
}

impl Pattern {
    /// The error says what to write instead.
    pub fn new(text: &str) -> Result<Self, &'static str> {
        match text.split_once('*') {
            None => Ok(Self { start: text.to_owned(), end: None }),
            Some((_, end)) if end.contains('*') => Err("write at most one `*` in a name"),
            Some((start, end)) => Ok(Self { start: start.to_owned(), end: Some(end.to_owned()) }),
        }
    }

    /// Nothing for `*` alone.
    pub fn method(&self) -> Option<Method> {
        let is_everybody = self.start.is_empty() && self.end.as_deref() == Some("");
        (!is_everybody).then(|| Method::of(&self.start).0)
    }

    pub fn matches(&self, name: &str) -> bool {
        let fits =
            |rest: &str| self.end.as_ref().map_or(rest.is_empty(), |end| rest.ends_with(end));
        name.strip_prefix(&self.start).is_some_and(fits)
            && self.method().is_none_or(|method| method == Method::of(name).0)
    }

    /// Of the patterns that match a name, the greatest is the most specific.
    pub(super) fn precision(&self) -> (bool, usize) {
        (self.end.is_none(), self.start.len() + self.end.as_ref().map_or(0, String::len))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Names(pub Vec<Pattern>);

impl Names {
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_pattern_stays_within_its_method() {
        for (pattern, name, matches) in [
            ("*", "jwt:alice", true),
            ("alice", "alice", true),
            ("alice", "alice2", false),
            ("alice", "jwt:alice", false),
            ("*alice", "jwt:alice", false),
            ("j*", "jwt:alice", false),
            ("j*", "jobs", true),
            ("jwt:*", "jwt:mtls:alice", true),
            ("mtls:*", "jwt:mtls:alice", false),
            ("mtls:*.shop.test", "mtls:cart.shop.test", true),
            ("mtls:*.shop.test", "mtls:cart.shop.test.evil", false),
            ("jwt:ab*ba", "jwt:aba", false),
        ] {
            assert_eq!(Pattern::new(pattern).unwrap().matches(name), matches, "{pattern} {name}");
        }
    }
}
