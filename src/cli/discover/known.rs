//! Skills for a server that has a preset.

use serde::Deserialize;
use serde_json::{Value, json};

use super::draft::{Draft, Skill, With};
use super::fields::{Fields, Pick};
use super::text;

/// A server as its probe describes it.
#[derive(Deserialize)]
pub(super) struct Server {
    server: String,
    preset: String,
    /// For the card.
    name: Option<String>,
    /// The key of `with` that takes a choice's value.
    option: Option<String>,
    /// Every choice is a skill, and one that takes no text can still take data.
    #[serde(default)]
    each: bool,
    /// Paths of the API itself, in which the address may end.
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    with: With,
    #[serde(default)]
    keys: Keys,
    choices: Vec<Choice>,
}

/// The keys of `with` that name fields of a choice's `input` and `output`.
#[derive(Default, Deserialize)]
struct Keys {
    question: Option<String>,
    conversation: Option<String>,
    answer: Option<String>,
}

/// A model, an app, a graph, an endpoint or a tool.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Choice {
    value: String,
    /// Other names for it in `--with`, or at the end of the address.
    aliases: Vec<Option<String>>,
    /// A name for the skill, if the value is not one.
    skill: Option<String>,
    description: Option<String>,
    with: With,
    /// JSON schemas.
    input: Option<Value>,
    output: Option<Value>,
}

/// For `--preset`, which needs no probe.
pub(super) fn named(preset: &str, with: With, url: String) -> Draft {
    let mut draft = Draft::new(&format!("the preset {preset}"), url);
    draft.add_all(vec![(preset.to_owned(), skill(preset, with))]);
    draft
}

impl Server {
    /// Whether the rest of the address is part of this server, rather than the way to another.
    pub(super) fn serves(&self, ending: Option<&str>) -> bool {
        ending.is_none_or(|ending| {
            self.paths.iter().any(|path| path == ending)
                || self.choices.iter().any(|choice| choice.is_called(ending))
        })
    }

    pub(super) fn draft(
        &self,
        url: String,
        ending: Option<&str>,
        mut given: With,
    ) -> Result<Draft, String> {
        let wanted = self.option.as_ref().and_then(|option| given.shift_remove(option));
        let wanted = wanted.as_ref().map(text::spelled);
        let ending = ending.filter(|&ending| !self.paths.iter().any(|path| path == ending));
        let chosen = self.choose(wanted.as_deref().or(ending))?;
        let mut skills = Vec::new();
        for choice in &chosen {
            let name = choice.skill.as_ref().unwrap_or(&choice.value).clone();
            skills.push((name, self.skill(choice, &given, chosen.len() == 1)?));
        }
        // A bare message goes to the first skill, so that should take text.
        if let Some(key) = &self.keys.question {
            skills.sort_by_key(|(_, skill)| skill.mapping["with"][key].is_null());
        }
        let mut draft = Draft::new(&self.server, url);
        draft.name = self.name.clone();
        if let ([choice], false) = (&chosen[..], self.each) {
            let own = choice.skill.clone().filter(|name| name != "chat");
            let own = own.unwrap_or_else(|| choice.value.trim_matches('/').to_owned());
            draft.name.get_or_insert(own);
            draft.description = choice.description.clone();
        }
        draft.add_all(skills);
        Ok(draft)
    }

    fn choose(&self, wanted: Option<&str>) -> Result<Vec<Choice>, String> {
        let (server, option) = (&self.server, self.option.as_deref().unwrap_or_default());
        let mut chosen = self.choices.clone();
        chosen.retain(|choice| wanted.is_none_or(|wanted| choice.is_called(wanted)));
        if let Some(exact) = chosen.iter().find(|choice| Some(&*choice.value) == wanted) {
            return Ok(vec![exact.clone()]);
        }
        let all = text::list(self.choices.iter().map(|choice| &choice.value));
        match (wanted, chosen.len()) {
            (Some(value), 0) if self.choices.is_empty() => {
                Ok(vec![Choice { value: value.to_owned(), ..Choice::default() }])
            }
            (Some(value), 0) => Err(format!(
                "found {server}, which lists no {option} `{value}`; it has: {all}\nTo use that one all the same, add --preset {}.",
                self.preset
            )),
            (None, 0) => Err(format!(
                "found {server}, but it lists no {option} that can be used; name one with --with {option}=NAME, and if it needs a key, give that with --header"
            )),
            (_, 2..) if !self.each => Err(format!(
                "found {server} with more than one {option}; choose with --with {option}=NAME, out of: {all}"
            )),
            _ => Ok(chosen),
        }
    }

    fn skill(&self, choice: &Choice, given: &With, is_alone: bool) -> Result<Skill, String> {
        let mut found = With::new();
        found.extend(self.option.clone().map(|option| (option, choice.value.as_str().into())));
        found.extend(self.with.clone().into_iter().chain(choice.with.clone()));
        let (mut given, mut notes) = (given.clone(), Vec::new());
        let input =
            choice.input.as_ref().map(|schema| Fields::of_request(schema, schema).top_level());
        let output =
            choice.output.as_ref().map(|schema| Fields::of_reply(schema, schema).top_level());
        let roles = [
            (
                &self.keys.question,
                &input,
                "takes the message",
                input.as_ref().map(Fields::question),
            ),
            (&self.keys.conversation, &input, "", input.as_ref().map(Fields::conversation)),
            (&self.keys.answer, &output, "holds the answer", output.as_ref().map(Fields::answer)),
        ];
        for (key, fields, role, pick) in roles {
            let (Some(key), Some(fields), Some(pick)) = (key, fields, pick) else { continue };
            if let Some(name) = given.get(key) {
                if is_alone || fields.named(&text::spelled(name)).is_some() {
                    continue;
                }
                // It was meant for another of the choices.
                given.shift_remove(key);
            }
            let doubt = match pick {
                Pick::One(field) => {
                    found.insert(key.clone(), field.name().into());
                    continue;
                }
                _ if role.is_empty() => continue,
                Pick::Nothing => format!("no field clearly {role}"),
                Pick::Several(names) => text::choose_field(role, key, names),
            };
            if !self.each {
                return Err(format!("found {}, but {doubt}", self.server));
            }
            notes.push(format!("it takes only a data part: {doubt}"));
        }
        let mut with: With =
            found.iter().map(|(key, value)| (key.clone(), text::literal_value(value))).collect();
        with.extend(given);
        Ok(Skill { notes, description: choice.description.clone(), ..skill(&self.preset, with) })
    }
}

impl Choice {
    fn is_called(&self, name: &str) -> bool {
        self.value == name || self.aliases.iter().flatten().any(|alias| alias == name)
    }
}

fn skill(preset: &str, with: With) -> Skill {
    let values =
        with.iter().map(|(key, value)| format!(", {key}={}", text::line(&text::spelled(value))));
    let calls = format!("preset {preset}{}", values.collect::<String>());
    let mut mapping = json!({ "preset": preset });
    if !with.is_empty() {
        mapping["with"] = with.into();
    }
    Skill { calls, notes: Vec::new(), description: None, mapping }
}
