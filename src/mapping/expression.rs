//! One `{{ expression }}`.

use std::error::Error as _;
use std::sync::Arc;

use minijinja::value::merge_maps;

use super::compile::Compiler;
use super::condition::Test;
use super::jinja::{self, ENVIRONMENT};
use super::names::{Needs, undeclared};
use super::scope::{Scope, Variable};
use super::slips;
use super::value::Value;
use crate::task::{Code, Failure};

pub(super) struct Expression {
    pub(super) origin: Origin,
    pub(super) needs: Needs,
    form: Form,
}

/// What to say when a template goes wrong for a task.
pub(super) struct Origin {
    pub(super) source: String,
    code: Code,
}

enum Form {
    Constant(Value),
    /// Only looks a value up, so its text need not be decoded for minijinja and encoded again.
    Path(Root, Vec<Key>),
    Test(Box<Test>),
    Program(minijinja::Expression<'static, 'static>),
}

enum Root {
    Variable(Variable),
    /// The item of an enclosing `$for`, by how many loops are around that one.
    Local(usize),
}

enum Key {
    Name(String),
    Position(i64),
}

impl Expression {
    pub(super) fn evaluate(&self, scope: &Arc<Scope>) -> Result<Value, Failure> {
        match &self.form {
            Form::Constant(value) => Ok(value.clone()),
            Form::Path(root, keys) => {
                let root = match *root {
                    Root::Variable(variable) => scope.get(variable),
                    Root::Local(depth) => {
                        scope.locals.get(depth).map_or(Value::Missing, |(_, item)| item.clone())
                    }
                };
                Ok(keys.iter().fold(root, Key::look_into))
            }
            Form::Test(test) => Ok(Value::Computed(test.holds(scope)?.into())),
            Form::Program(program) => program
                .eval(self.needs.context(scope))
                .map(jinja::export)
                .map_err(|error| self.origin.error(&error)),
        }
    }

    pub(super) fn constant(&self) -> Option<&Value> {
        match &self.form {
            Form::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn names(&self, variable: Variable) -> bool {
        self.needs.variables.contains(&variable)
    }

    /// Why there is no value: the keys that were there instead, never their values.
    pub(super) fn missing(&self, scope: &Scope) -> Failure {
        let mut message = format!("`{}` is missing, null or empty", self.origin.source);
        let keys = match &self.form {
            Form::Path(Root::Variable(_), keys) => &keys[..],
            _ => &[],
        };
        if self.names(Variable::Body) {
            let mut place = scope.get(Variable::Body);
            for key in keys {
                match Key::look_into(place.clone(), key) {
                    inner if inner.is_container() => place = inner,
                    _ => break,
                }
            }
            message = format!("{message}; {}", super::step::describe(scope, &place));
        }
        self.origin.failure(message)
    }
}

impl Needs {
    pub(super) fn context(&self, scope: &Arc<Scope>) -> minijinja::Value {
        let variables = minijinja::Value::from_dyn_object(scope.clone());
        match &self.constants {
            Some(constants) => merge_maps([variables, constants.clone()]),
            None => variables,
        }
    }
}

impl Origin {
    pub(super) fn new(source: &str, needs: &Needs) -> Self {
        let code = match &needs.variables {
            used if used.iter().any(|variable| variable.is_from_reply()) => Code::InvalidAgentReply,
            used if used.iter().any(|variable| variable.is_from_caller()) => Code::InvalidRequest,
            _ => Code::InternalError,
        };
        Self {
            source: source
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .chars()
                .take(200)
                .collect(),
            code,
        }
    }

    pub(super) fn failure(&self, message: String) -> Failure {
        Failure::new(self.code, message)
    }

    /// An error's detail can quote a value, so only its kind is passed on.
    pub(super) fn error(&self, error: &minijinja::Error) -> Failure {
        if let Some(failure) = error.source().and_then(|source| source.downcast_ref::<Failure>()) {
            return failure.clone();
        }
        tracing::debug!(template = self.source, "{error}");
        self.failure(format!("`{}` could not be worked out: {}", self.source, error.kind()))
    }
}

impl Key {
    fn look_into(value: Value, key: &Self) -> Value {
        match (value, key) {
            (Value::Missing, _) => Value::Missing,
            (Value::Json(json), Self::Name(name)) => json.get(name).into(),
            (Value::Json(json), Self::Position(position))
                if json.kind() == crate::task::Kind::List =>
            {
                json.item(*position).into()
            }
            (Value::Map(entries), Self::Name(name)) => entries
                .into_iter()
                .find(|(key, _)| **key == **name)
                .map_or(Value::Missing, |(_, value)| value),
            (Value::List(items), &Self::Position(position @ 0..)) => {
                items.into_iter().nth(position as usize).unwrap_or(Value::Missing)
            }
            (other, Self::Name(name)) => {
                jinja::import(other).get_attr(name).map_or(Value::Missing, jinja::export)
            }
            (other, Self::Position(position)) => jinja::import(other)
                .get_item(&(*position).into())
                .map_or(Value::Missing, jinja::export),
        }
    }
}

impl Compiler<'_> {
    /// An expression, with or without braces, of which only the truth counts.
    pub(super) fn condition(&mut self, written: &serde_json::Value) -> Expression {
        let source = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
        let source = source.trim();
        let source =
            source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(source);
        let mistakes = self.mistakes.len();
        let mut expression = self.expression(source);
        if self.mistakes.len() == mistakes && matches!(expression.form, Form::Program(_)) {
            let test = self.test(source);
            // A piece can be wrong where the whole is not, as `env.KEY` is after `env.KEY is defined`.
            if self.mistakes.drain(mistakes..).count() == 0 {
                expression.form = Form::Test(Box::new(test));
            }
        }
        expression
    }

    pub(super) fn is_path(&self, source: &str) -> bool {
        path(source, &self.locals).is_some()
    }

    pub(super) fn expression(&mut self, source: &str) -> Expression {
        let source = source.trim();
        let mut needs = Needs::default();
        let form = ENVIRONMENT.compile_expression_owned(source.to_owned()).and_then(|program| {
            let mistakes = self.mistakes.len();
            let ask = |source: &str| {
                Ok(ENVIRONMENT.compile_expression(source)?.undeclared_variables(true))
            };
            needs = self.check_names(source, undeclared(source, ask)?);
            Ok(match path(source, &self.locals) {
                _ if self.mistakes.len() > mistakes => Form::Program(program),
                _ if needs.is_constant() => Form::Constant(jinja::export(
                    program.eval(needs.constants.clone().unwrap_or_default())?,
                )),
                Some((root, keys)) => Form::Path(root, keys),
                None => Form::Program(program),
            })
        });
        let form = form.unwrap_or_else(|error| {
            let advice = slips::unseen_space(source).or_else(|| slips::foreign_operator(source));
            self.mistake(format!(
                "`{source}` is not a valid expression: {}",
                advice.or(error.detail()).map_or_else(|| error.kind().to_string(), str::to_owned)
            ));
            Form::Path(Root::Variable(Variable::Text), Vec::new())
        });
        Expression { origin: Origin::new(source, &needs), needs, form }
    }
}

/// Reads `name.name[0].name`, and nothing else.
fn path(source: &str, locals: &[String]) -> Option<(Root, Vec<Key>)> {
    let mut pieces = source.split('.').flat_map(|piece| piece.split('['));
    let name = pieces.next()?;
    let local = locals.iter().rposition(|local| local == name).map(Root::Local);
    let root = local.or_else(|| Variable::named(name).map(Root::Variable))?;
    let key = |piece: &str| match piece.strip_suffix(']') {
        Some(position) => position.parse().ok().map(Key::Position),
        None => {
            let is_name = piece.starts_with(|c: char| !c.is_ascii_digit())
                && piece.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_name.then(|| Key::Name(piece.to_owned()))
        }
    };
    Some((root, pieces.map(key).collect::<Option<_>>()?))
}
