//! Checks at load that every name in a template means something, and notes what it uses.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use minijinja::context;

use super::code::outside_strings;
use super::compile::{Compiler, suggestion};
use super::jinja::{self, ENVIRONMENT};
use super::scope::Variable;

/// What an expression or a script needs.
#[derive(Default)]
pub(super) struct Needs {
    pub(super) variables: BTreeSet<Variable>,
    pub(super) has_locals: bool,
    /// `env`, `with`, `agent` and `file`, as they were at load.
    pub(super) constants: Option<minijinja::Value>,
}

impl Needs {
    pub(super) fn is_constant(&self) -> bool {
        self.variables.is_empty() && !self.has_locals
    }
}

impl Compiler<'_> {
    /// `names` are dotted, as minijinja reports them; `code` is the source without literal text.
    pub(super) fn check_names(&mut self, code: &str, names: HashSet<String>) -> Needs {
        let mut needs = Needs::default();
        let (mut env, mut files, mut has_constants) = (BTreeMap::new(), BTreeMap::new(), false);
        for dotted in names.into_iter().collect::<BTreeSet<_>>() {
            let mut path = dotted.split('.');
            let (root, member) = (path.next().unwrap_or_default(), path.next());
            match (root, Variable::named(root)) {
                _ if self.locals.iter().any(|local| local == root) => needs.has_locals = true,
                ("env", _) => env.extend(self.env(code, member)),
                ("file", _) => files = self.files(code),
                ("with", _) => self.check_with(member),
                ("agent", _) => self.check_agent(member),
                (_, Some(variable)) => {
                    self.check_variable(variable, root, member);
                    needs.variables.insert(variable);
                    self.used.insert(dotted.clone());
                    self.used.insert(root.to_owned());
                    if variable == Variable::Input && member.is_none_or(|key| key == "message") {
                        self.used.insert("input.message".to_owned());
                    }
                }
                _ if ENVIRONMENT.globals().any(|(name, _)| name == root) => {
                    needs.has_locals |= root == "reject"
                }
                ("null", _) => self.mistake("write `none` for null, as in `body.error is none`"),
                _ => {
                    let known =
                        Variable::ALL.iter().map(|(_, name)| *name).chain(["with", "env", "agent"]);
                    self.mistake(format!(
                        "there is no variable `{root}`; {}",
                        suggestion(root, known)
                    ));
                }
            }
            has_constants |= matches!(root, "env" | "file" | "with" | "agent");
        }
        self.check_calls(code);
        needs.constants = has_constants.then(|| {
            let file = minijinja::Value::from_function(move |path: &str| {
                files.get(path).map_or(minijinja::Value::UNDEFINED, |text| text.as_str().into())
            });
            let (with, agent) =
                (jinja::import(self.with.clone()), jinja::import(self.agent.clone()));
            context! { env => minijinja::Value::from_pairs(env), with, agent, file }
        });
        needs
    }

    fn env(&mut self, code: &str, name: Option<&str>) -> Option<(String, String)> {
        let Some(name) = name else {
            self.mistake("name one variable, as in `env.AGENT_KEY`");
            return None;
        };
        self.variables.entry(name.to_owned()).or_default().extend(self.path.first().cloned());
        let value = self.sources.env(name);
        let after_name =
            code.split_once(&format!("env.{name}")).unwrap_or_default().1.replace(' ', "");
        if value.is_none()
            && !["|default", "isdefined", "isundefined"]
                .iter()
                .any(|guard| after_name.starts_with(guard))
        {
            self.mistake(format!("the environment variable {name} is not set; set it, or write `env.{name} | default('…')`"));
        }
        Some((name.to_owned(), value?))
    }

    fn files(&mut self, code: &str) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for (_, rest) in
            code.match_indices("file(").map(|(at, call)| code.split_at(at + call.len()))
        {
            let rest = rest.trim_start();
            let literal = ['\'', '"']
                .into_iter()
                .find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
            let literal = literal.filter(|(_, after)| after.trim_start().starts_with(')'));
            match literal.map(|(path, _)| (path, self.sources.file(path))) {
                Some((path, Ok(text))) => drop(files.insert(path.to_owned(), text)),
                Some((_, Err(error))) => self.mistake(error),
                None => self.mistake("files are read at load, so write the path out, as in `file('/run/secrets/key')`"),
            }
        }
        files
    }

    fn check_with(&mut self, name: Option<&str>) {
        if let Some(name) = name.filter(|name| !self.with_names.iter().any(|known| known == name)) {
            let advice = suggestion(name, self.with_names.iter().map(String::as_str));
            self.mistake(format!("the skill's `with` has no `{name}`; add it there, or {advice}"));
        }
    }

    fn check_agent(&mut self, name: Option<&str>) {
        if self.agent.is_missing() || !matches!(name, Some("origin" | "path")) {
            self.mistake("`agent` has only `origin` and `path`, and only inside a skill");
        }
    }

    fn check_variable(&mut self, variable: Variable, name: &str, member: Option<&str>) {
        if self.is_at_load {
            return self.mistake(format!(
                "`{name}` belongs to a task; only `env.NAME` and `file('path')` can be used here"
            ));
        }
        if variable.is_from_reply() && !self.is_in_reply {
            return self.mistake(format!("`{name}` exists only in `reply`; keep the value there with `save`, and use `saved.NAME` here"));
        }
        let (action, known) = match variable {
            Variable::Saved => ("save", &self.saved_names),
            Variable::Notes => ("note", &self.note_names),
            _ => return,
        };
        if let Some(member) = member.filter(|member| !known.contains(*member)) {
            let advice = suggestion(member, known.iter().map(String::as_str));
            self.mistake(format!(
                "no rule {action}s `{member}`; add `{action}: {{ {member}: … }}` to a rule, or {advice}"
            ));
        }
    }

    /// minijinja looks filters, tests and methods up only when it reaches them.
    fn check_calls(&mut self, code: &str) {
        let code: String = outside_strings(code).map(|(_, character)| character).collect();
        let word = |text: &str| {
            text.trim_start()
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let filters = code.split('|').skip(1).map(|rest| ("filter", word(rest)));
        let tests = code
            .split(" is ")
            .skip(1)
            .map(|rest| ("test", word(rest.trim_start().strip_prefix("not ").unwrap_or(rest))));
        for (kind, name) in filters.chain(tests) {
            if ENVIRONMENT
                .compile_expression(&format!("'{name}' is {kind}"))
                .and_then(|exists| exists.eval(()))
                .is_ok_and(|exists| !exists.is_true())
            {
                self.mistake(format!("there is no {kind} `{name}`; docs/mapping.md lists them"));
            }
        }
        for (at, _) in code.match_indices('.') {
            let name = word(&code[at + 1..]);
            if !name.is_empty()
                && code[at + 1..].starts_with(&format!("{name}("))
                && !code[..at].ends_with("loop")
            {
                self.mistake(format!("values have no methods such as `.{name}()`; use a filter, as in `text | upper`, or a test, as in `text is startingwith 'a'`"));
            }
        }
    }
}
