use std::fmt;

use super::yaml::Document;
use crate::mapping::{Mistake, Secrets};

/// Everything that is wrong with the settings, each with its place and what to write instead.
#[derive(Debug, Default)]
pub struct Mistakes(Vec<String>);

impl Mistakes {
    pub(super) fn whole(message: String) -> Self {
        Self(vec![message])
    }

    pub fn lines(&self) -> &[String] {
        &self.0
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
