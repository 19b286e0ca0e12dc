//! Turns a skill as it is written into one that can run, and collects every mistake on the way.

use std::collections::{BTreeMap, BTreeSet};

use super::escape::Place;
use super::request::Base;
use super::rule::{End, Rule};
use super::spec::{self, Rules};
use super::step::{Handles, Step};
use super::value::Value;
use super::{Mapping, START};
use crate::task::{Accepts, Profile};

/// What templates can read at load.
pub trait Sources {
    fn env(&self, name: &str) -> Option<String>;

    /// The file's text without its last line break, or what to tell the user.
    fn file(&self, path: &str) -> Result<String, String>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// The keys and list positions that lead to it.
    pub path: Vec<String>,
    /// What is wrong, and what to write instead.
    pub message: String,
    /// Something is missing, which may only follow from another mistake in the same place.
    pub is_vague: bool,
}

pub struct Compiler<'a> {
    pub(super) sources: &'a dyn Sources,
    pub mistakes: Vec<Mistake>,
    /// The names that any skill saves.
    pub saved_names: BTreeSet<String>,
    /// Each environment variable that was read, with the top-level keys that read it.
    pub variables: BTreeMap<String, BTreeSet<String>>,
    pub(super) path: Vec<String>,
    pub(super) with: Value,
    pub(super) with_names: Vec<String>,
    pub(super) note_names: BTreeSet<String>,
    /// `origin` and `path` of `agent.url`.
    pub(super) agent: Value,
    pub(super) locals: Vec<String>,
    /// The variables, plain and dotted, that templates have used since it was last emptied.
    pub(super) used: BTreeSet<String>,
    pub(super) is_at_load: bool,
    pub(super) is_in_reply: bool,
    pub(super) is_conditional: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(sources: &'a dyn Sources) -> Self {
        Self {
            sources,
            mistakes: Vec::new(),
            saved_names: BTreeSet::new(),
            variables: BTreeMap::new(),
            path: Vec::new(),
            with: Value::Map(Vec::new()),
            with_names: Vec::new(),
            note_names: BTreeSet::new(),
            agent: Value::Missing,
            locals: Vec::new(),
            used: BTreeSet::new(),
            is_at_load: false,
            is_in_reply: false,
            is_conditional: false,
        }
    }

    /// Compiles something one key further down.
    pub fn at<T>(&mut self, key: impl ToString, compile: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(key.to_string());
        let compiled = compile(self);
        self.path.pop();
        compiled
    }

    /// Compiles something at a path from the top of the file.
    pub fn elsewhere<T>(
        &mut self,
        path: &[impl AsRef<str>],
        compile: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let here = std::mem::replace(
            &mut self.path,
            path.iter().map(|key| key.as_ref().to_owned()).collect(),
        );
        let compiled = compile(self);
        self.path = here;
        compiled
    }

    pub fn mistake(&mut self, message: impl Into<String>) {
        self.mistakes.push(Mistake {
            path: self.path.clone(),
            message: message.into(),
            is_vague: false,
        });
    }

    pub fn vague_mistake(&mut self, message: impl Into<String>) {
        self.mistakes.push(Mistake {
            path: self.path.clone(),
            message: message.into(),
            is_vague: true,
        });
    }

    /// Fills `env` and `file` into a setting. Nothing if that fails or gives no value.
    pub fn setting(&mut self, source: &str) -> Option<String> {
        self.is_at_load = true;
        let template = self.string(source, Place::Text);
        self.is_at_load = false;
        Some(template.constant()?.to_text()?.to_string())
    }

    /// The result can be run only if there were no mistakes.
    pub fn skill(&mut self, written: &spec::Skill, base: &Base) -> Mapping {
        self.agent = Value::Map(vec![
            ("origin".into(), Value::string(&base.url.origin().ascii_serialization())),
            ("path".into(), Value::string(base.url.path().trim_end_matches('/'))),
        ]);
        self.note_names = written.rules().flat_map(|rule| rule.note.keys().cloned()).collect();
        self.at("with", |this| this.set_with(&written.with));
        if written.steps.contains_key(START) {
            self.at("steps", |this| this.at(START, |this| this.mistake("the skill's own `request` and `reply` are the step `start`; choose another name")));
        }
        let names: Vec<_> =
            [START].into_iter().chain(written.steps.keys().map(String::as_str)).collect();
        let own = spec::Step {
            before: written.before.clone(),
            request: written.request.clone(),
            reply: written.reply.clone(),
            format: written.format,
        };
        let top = self.path.clone();
        let mut compiled = vec![self.step(START, &own, &own, &top, &names, base)];
        compiled.extend(written.steps.iter().map(|(name, step)| {
            self.at("steps", |this| {
                this.at(name, |this| this.step(name, step, &own, &top, &names, base))
            })
        }));
        let cancel = written
            .cancel
            .as_ref()
            .map(|cancel| self.at("cancel", |this| this.request(cancel, base)));

        let (mut steps, used): (Vec<_>, Vec<_>) = compiled.into_iter().unzip();
        let file_types = self.at("accepts", |this| this.file_types(&written.accepts));
        for entry in 0..steps.len() {
            let reached = reachable(&steps, entry);
            let sees = |name: &str| reached.iter().any(|&step| used[step].contains(name));
            let (text, data, files) = (
                sees("text") || sees("prompt") || sees("parts"),
                sees("data") || sees("prompt") || sees("parts"),
                sees("files") || sees("parts"),
            );
            steps[entry].accepts = Accepts {
                text,
                data,
                files,
                file_types: file_types.clone(),
                platform_input: sees("input"),
                platform_message: sees("input.message"),
            };
        }
        let profile = Profile {
            name: written.name.clone(),
            description: written.description.clone(),
            tags: written.tags.clone(),
            examples: written.examples.clone(),
            output_modes: output_modes(written),
            uses_history: used.iter().any(|used| used.contains("history")),
            uses_saved: used.iter().any(|used| used.contains("saved")),
        };
        let health = written.health.as_ref().and_then(|path| {
            let probe = self.at("health", |this| this.fixed_request(path, base))?;
            Some(steps[0].request.lend_headers(probe))
        });
        Mapping { steps, cancel, profile, one_at_a_time: written.one_at_a_time, health }
    }

    fn set_with(&mut self, written: &spec::Fields) {
        self.with_names.clear();
        self.is_at_load = true;
        let values = written
            .iter()
            .map(|(name, value)| (name.as_str().into(), self.at(name, |this| this.fixed(value))));
        self.with = Value::Map(values.filter(|(_, value)| !value.is_absent()).collect());
        self.is_at_load = false;
        self.with_names = written.keys().cloned().collect();
    }

    fn fixed(&mut self, written: &serde_json::Value) -> Value {
        match written {
            serde_json::Value::Array(items) => {
                Value::List(items.iter().map(|item| self.fixed(item)).collect())
            }
            serde_json::Value::Object(map) => Value::Map(
                map.iter()
                    .map(|(key, value)| {
                        (key.as_str().into(), self.at(key, |this| this.fixed(value)))
                    })
                    .collect(),
            ),
            scalar => self.template(scalar).constant().cloned().unwrap_or(Value::Missing),
        }
    }

    fn step(
        &mut self,
        name: &str,
        written: &spec::Step,
        start: &spec::Step,
        top: &[String],
        names: &[&str],
        base: &Base,
    ) -> (Step, BTreeSet<String>) {
        self.used.clear();
        let reply = written.reply.as_ref().or(start.reply.as_ref());
        let path = if written.reply.is_some() { self.path.clone() } else { top.to_vec() };
        let rules = self.elsewhere(&path, |this| this.reply(reply, names));
        let handles = Handles::new(&self.used, reply.map(Rules::as_slice).unwrap_or_default());
        let before = self.at("before", |this| this.rules(written.before.as_ref(), names));
        if written.request.is_none() {
            self.vague_mistake("`request` is missing; write for example `request: { path: /chat, body: { message: \"{{ text }}\" } }`");
        }
        let request = self
            .at("request", |this| this.request(&written.request.clone().unwrap_or_default(), base));
        let format = written.format.or(start.format.filter(|_| written.reply.is_none()));
        (
            Step {
                name: name.into(),
                before,
                request,
                rules,
                written: reply.map(spec::Rules::as_slice).unwrap_or_default().into(),
                format,
                accepts: Accepts::default(),
                handles,
            },
            std::mem::take(&mut self.used),
        )
    }

    fn rules(&mut self, written: Option<&Rules>, steps: &[&str]) -> Vec<Rule> {
        match written {
            None => Vec::new(),
            Some(Rules::One(rule)) => vec![self.rule(rule, steps)],
            Some(Rules::Several(rules)) => rules
                .iter()
                .enumerate()
                .map(|(position, rule)| self.at(position, |this| this.rule(rule, steps)))
                .collect(),
        }
    }

    fn reply(&mut self, written: Option<&Rules>, steps: &[&str]) -> Vec<Rule> {
        self.is_in_reply = true;
        let rules = self.at("reply", |this| this.rules(written, steps));
        self.is_in_reply = false;
        match written {
            None => self.vague_mistake("`reply` is missing; say where the answer is, as in `reply: { message: \"{{ body.answer }}\" }`"),
            Some(_) if rules.iter().all(|rule| rule.end.is_none()) => self.at("reply", |this| {
                this.vague_mistake("no rule ends the step; add `message`, or for a stream a last rule such as `{ when: closed, done: true }`");
            }),
            Some(_) => {}
        }
        rules
    }

    fn file_types(&mut self, written: &[String]) -> Vec<String> {
        let normal = |given: &String| {
            if given == "any" { "*/*".to_owned() } else { given.to_ascii_lowercase() }
        };
        let types: Vec<_> = written.iter().map(normal).collect();
        for wrong in types.iter().filter(|given| !given.contains('/')) {
            self.mistake(format!(
                "`{wrong}` is not a media type; write for example image/* or application/pdf"
            ));
        }
        types
    }
}

/// The steps that one turn can pass through.
fn reachable(steps: &[Step], entry: usize) -> BTreeSet<usize> {
    let (mut reached, mut open) = (BTreeSet::new(), vec![entry]);
    while let Some(step) = open.pop() {
        if reached.insert(step) {
            open.extend(steps[step].before.iter().chain(&steps[step].rules).filter_map(|rule| {
                if let Some(End::Next { step, .. }) = rule.end { Some(step) } else { None }
            }));
        }
    }
    reached
}

fn output_modes(written: &spec::Skill) -> Vec<String> {
    let any = |gives: fn(&spec::Rule) -> bool| written.rules().any(gives);
    let modes = [
        (
            "text/plain",
            any(|rule| rule.message.is_some() || rule.append.is_some() || rule.replace.is_some()),
        ),
        (
            "application/json",
            any(|rule| {
                rule.data.is_some()
                    || rule.message.as_ref().is_some_and(serde_json::Value::is_object)
            }),
        ),
        ("*/*", any(|rule| rule.files.is_some())),
    ];
    modes.into_iter().filter(|(_, is_given)| *is_given).map(|(mode, _)| mode.to_owned()).collect()
}

/// What to write instead of an unknown name: the nearest known one, or else all of them.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    if let Some(ours) = super::slips::synonyms(unknown).iter().find(|ours| known.contains(ours)) {
        return format!("write `{ours}`");
    }
    let distance =
        |name: &str| strsim::damerau_levenshtein(&unknown.to_lowercase(), &name.to_lowercase());
    match known.iter().min_by_key(|name| distance(name)) {
        Some(nearest) if distance(nearest) <= unknown.len().div_ceil(3) => {
            format!("write `{nearest}`")
        }
        Some(_) => format!("write one of: {}", known.join(", ")),
        None => "remove it".to_owned(),
    }
}
