//! One `{{ expression }}`.

use std::error::Error as _;
use std::sync::Arc;

use minijinja::value::merge_maps;

use super::code::undeclared;
use super::compile::Compiler;
use super::jinja::{self, ENVIRONMENT};
use super::names::Needs;
use super::scope::{Scope, Variable};
use super::shortcut::{Path, Test};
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
    Path(Path),
    Test(Box<Test>),
    Program(minijinja::Expression<'static, 'static>),
    /// A mistake has been noted, so it never runs.
    Invalid,
}

impl Expression {
    pub(super) fn evaluate(&self, scope: &Arc<Scope>) -> Result<Value, Failure> {
        match &self.form {
            Form::Constant(value) => Ok(value.clone()),
            Form::Path(path) => Ok(path.value(scope)),
            Form::Invalid => Ok(Value::Missing),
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
        if self.names(Variable::Body) {
            let place = match &self.form {
                Form::Path(path) => path.last_container(scope),
                _ => scope.get(Variable::Body),
            };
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

impl Compiler<'_> {
    /// An expression, with or without braces, of which only the truth counts.
    pub(super) fn condition(&mut self, written: &serde_json::Value) -> Expression {
        let source = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
        let source = source.trim();
        let source =
            source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(source);
        let mistakes = self.mistakes.len();
        let mut expression = self.expression(source);
        if matches!(expression.form, Form::Program(_)) {
            let test = self.test(source);
            // A piece can be wrong where the whole is not, as `env.KEY` is after `env.KEY is defined`.
            if self.mistakes.drain(mistakes..).count() == 0 {
                expression.form = Form::Test(Box::new(test));
            }
        }
        expression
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
            Ok(match Path::read(source, &self.locals) {
                _ if self.mistakes.len() > mistakes => Form::Invalid,
                _ if needs.is_constant() => Form::Constant(jinja::export(
                    program.eval(needs.constants.clone().unwrap_or_default())?,
                )),
                Some(path) => Form::Path(path),
                None => Form::Program(program),
            })
        });
        let form = form.unwrap_or_else(|error| {
            let advice = slips::unseen_space(source).or_else(|| slips::foreign_operator(source));
            self.mistake(format!(
                "`{source}` is not a valid expression: {}",
                advice.or(error.detail()).map_or_else(|| error.kind().to_string(), str::to_owned)
            ));
            Form::Invalid
        });
        Expression { origin: Origin::new(source, &needs), needs, form }
    }
}
