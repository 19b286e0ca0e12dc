//! A mapping that was worked out, and its text.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::text;

const MAX_SKILLS: usize = 200;

const MAX_NOTES: usize = 20;

/// The values of `--with`.
pub(super) type With = Map<String, Value>;

#[derive(Default)]
pub(in crate::cli) struct Draft {
    /// What the server is, as in "a Gradio app".
    pub(in crate::cli) server: String,
    pub(in crate::cli) url: String,
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
    pub(super) health: Option<String>,
    skills: IndexMap<String, Skill>,
    /// What was left out, and how to get it.
    pub(super) notes: Vec<String>,
}

pub(super) struct Skill {
    /// What it calls, in a few words.
    pub(super) calls: String,
    /// What the user should know of it.
    pub(super) notes: Vec<String>,
    pub(super) description: Option<String>,
    pub(super) mapping: Value,
}

impl Draft {
    pub(super) fn new(server: &str, url: String) -> Self {
        Self { server: server.to_owned(), url, ..Self::default() }
    }

    /// The first becomes the default skill.
    pub(super) fn add_all(&mut self, skills: Vec<(String, Skill)>) {
        if skills.len() > MAX_SKILLS {
            let note = format!("only the first {MAX_SKILLS} of {} skills are kept", skills.len());
            self.notes.insert(0, note);
        }
        for (name, skill) in skills.into_iter().take(MAX_SKILLS) {
            let (wanted, mut count) = (text::id(&name), 1);
            let mut id = wanted.clone();
            while self.skills.contains_key(&id) {
                count += 1;
                id = format!("{wanted}-{count}");
            }
            self.skills.insert(id, skill);
        }
    }

    /// What was found, a line at a time.
    pub(in crate::cli) fn summary(&self) -> impl Iterator<Item = String> {
        let skills = self.skills.iter().enumerate().flat_map(|(position, (id, skill))| {
            let default =
                if position == 0 && self.skills.len() > 1 { " (the default)" } else { "" };
            let notes = skill.notes.iter().map(move |note| format!("skill {id}: {note}"));
            [format!("skill {id}{default}: {}", skill.calls)].into_iter().chain(notes)
        });
        skills.chain(self.first_notes()).map(|line| text::printable(&line))
    }

    pub(super) fn first_notes(&self) -> impl Iterator<Item = String> {
        let more = self.notes.len().checked_sub(MAX_NOTES).filter(|&more| more > 0);
        let first = self.notes.iter().take(MAX_NOTES).map(|note| text::printable(note));
        first.chain(more.map(|more| format!("{more} more were left out")))
    }

    /// The settings under `agent` that came from the server.
    pub(in crate::cli) fn agent(&self) -> Map<String, Value> {
        self.health.iter().map(|path| ("health".to_owned(), path.as_str().into())).collect()
    }

    pub(in crate::cli) fn yaml(
        &self,
        heading: &[String],
        agent: Map<String, Value>,
    ) -> Result<String, String> {
        let mut top = Map::new();
        for (key, value) in [("name", &self.name), ("description", &self.description)] {
            let line = value.as_deref().map(text::line).filter(|line| !line.is_empty());
            top.extend(line.map(|line| (key.to_owned(), text::literal(&line).into())));
        }
        top.insert("agent".into(), agent.into());
        let mut out = comments(heading, "") + &block(&top.into(), "")? + "skills:\n";
        for (id, skill) in &self.skills {
            let description = skill.description.as_deref().map(text::line);
            let mut mapping = Map::new();
            let described = description.filter(|line| !line.is_empty());
            mapping.extend(described.map(|line| ("description".to_owned(), line.into())));
            mapping.extend(skill.mapping.as_object().cloned().unwrap_or_default());
            out += &comments(&skill.notes, "  ");
            out += &block(&json!({ id: mapping }), "  ")?;
        }
        Ok(out + &comments(&self.first_notes().collect::<Vec<_>>(), "  "))
    }
}

fn comments(lines: &[String], indent: &str) -> String {
    lines.iter().map(|line| format!("{indent}# {}\n", text::printable(line))).collect()
}

fn block(value: &Value, indent: &str) -> Result<String, String> {
    let options =
        serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    let yaml = serde_saphyr::to_string_with_options(value, options)
        .map_err(|error| format!("cannot write the mapping as YAML: {error}"))?;
    Ok(yaml.lines().map(|line| format!("{indent}{line}\n")).collect())
}
