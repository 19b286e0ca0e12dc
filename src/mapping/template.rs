//! A string or a tree of strings with expressions in it.

mod read;
mod script;

use std::sync::Arc;

use indexmap::IndexMap;

use self::script::Script;
use super::escape::Place;
use super::expression::Expression;
use super::scope::{Scope, Variable};
use super::value::Value;
use crate::task::{Failure, Kind, Text};

pub(super) enum Template {
    Constant(Value),
    /// Keeps its value's type.
    Expression(Expression),
    Pieces(Vec<Piece>, Place),
    /// A string with `{% statements %}`.
    Script(Box<Script>),
    List(Vec<Self>),
    Map(Vec<(Name, Self)>),
    /// The members of several objects; the last of a name counts.
    Merge(Vec<Self>),
    If(Expression, Box<Self>),
    For(Arc<str>, Expression, Box<Self>),
}

pub(super) enum Piece {
    Literal(String),
    Printed(Expression, Place),
}

pub(super) enum Name {
    Fixed(Arc<str>),
    Printed(Box<Template>),
}

impl Template {
    pub(super) fn render(&self, scope: &Arc<Scope>) -> Result<Value, Failure> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Expression(expression) => expression.evaluate(scope),
            Self::Pieces(pieces, place) => print(pieces, *place, scope),
            Self::Script(script) => script.render(scope),
            Self::List(items) => {
                let mut values = Vec::with_capacity(items.len());
                for item in items {
                    match (item, item.render(scope)?) {
                        (Self::For(..), Value::List(repeated)) => values.extend(repeated),
                        (_, value) => {
                            values.extend(Some(value).filter(|value| !value.is_missing()))
                        }
                    }
                }
                Ok(Value::List(values))
            }
            Self::Map(entries) => {
                let mut values = Vec::with_capacity(entries.len());
                for (name, template) in entries {
                    let value = template.render(scope)?;
                    if !value.is_missing() {
                        values.push((name.render(scope)?, value));
                    }
                }
                Ok(Value::Map(values))
            }
            Self::Merge(objects) => merge(objects, scope),
            Self::If(condition, then) if condition.evaluate(scope)?.is_true() => then.render(scope),
            Self::If(..) => Ok(Value::Missing),
            Self::For(name, items, each) => {
                let (mut inner, mut values) = (scope.clone(), Vec::new());
                for item in items.evaluate(scope)?.into_items() {
                    let locals = &mut Arc::make_mut(&mut inner).locals;
                    locals.truncate(scope.locals.len());
                    locals.push((name.clone(), item));
                    values.extend(Some(each.render(&inner)?).filter(|value| !value.is_missing()));
                }
                Ok(Value::List(values))
            }
        }
    }

    /// Nothing for a missing, null or empty value.
    pub(super) fn text(&self, scope: &Arc<Scope>) -> Result<Option<Text>, Failure> {
        Ok(self.render(scope)?.to_text().filter(|text| !text.is_empty()))
    }

    pub(super) fn constant(&self) -> Option<&Value> {
        match self {
            Self::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// Whether `wanted` holds for any value that is printed or placed here.
    pub(super) fn any<'a>(&'a self, wanted: &mut dyn FnMut(&'a Expression) -> bool) -> bool {
        match self {
            Self::Constant(_) | Self::Script(_) => false,
            Self::Expression(expression) => wanted(expression),
            Self::Pieces(pieces, _) => pieces
                .iter()
                .any(|piece| matches!(piece, Piece::Printed(expression, _) if wanted(expression))),
            Self::List(items) | Self::Merge(items) => items.iter().any(|item| item.any(wanted)),
            Self::Map(entries) => entries.iter().any(|(_, value)| value.any(wanted)),
            Self::If(_, then) => then.any(wanted),
            Self::For(_, items, each) => wanted(items) || each.any(wanted),
        }
    }

    /// The failure for a structure that looks into `body` and found nothing that the agent gave.
    pub(super) fn hollow(&self, scope: &Arc<Scope>) -> Option<Failure> {
        if matches!(self, Self::Expression(_)) {
            return None;
        }
        let mut sought = None;
        let has_found = self.any(&mut |expression| {
            sought = sought.or(Some(expression).filter(|_| expression.names(Variable::Body)));
            let is_from_agent = |variable: &Variable| {
                variable.is_from_reply() || matches!(variable, Variable::Saved | Variable::Notes)
            };
            expression.needs.variables.iter().any(is_from_agent)
                && !expression.evaluate(scope).is_ok_and(|value| value.is_missing())
        });
        sought.filter(|_| !has_found).map(|expression| expression.missing(scope))
    }

    /// Says which value this template did not find.
    pub(super) fn missing(&self, scope: &Scope) -> Failure {
        let mut failure = Failure::invalid_reply("the agent's answer is empty");
        self.any(&mut |expression| {
            failure = expression.missing(scope);
            true
        });
        failure
    }
}

impl Name {
    fn render(&self, scope: &Arc<Scope>) -> Result<Arc<str>, Failure> {
        match self {
            Self::Fixed(name) => Ok(name.clone()),
            Self::Printed(template) => {
                Ok(template.text(scope)?.ok_or_else(|| template.missing(scope))?.as_str().into())
            }
        }
    }
}

fn merge(objects: &[Template], scope: &Arc<Scope>) -> Result<Value, Failure> {
    let mut members = IndexMap::new();
    for template in objects {
        let object = template.render(scope)?.to_json()?;
        if !matches!(object.kind(), Kind::Object | Kind::Null) {
            let mut failure = Failure::internal("`$merge` takes only objects");
            template.any(&mut |Expression { origin, .. }| {
                failure = origin.failure(format!("`{}` must be a JSON object", origin.source));
                true
            });
            return Err(failure);
        }
        members.extend(object.entries().map(|(name, value)| (name.into(), Value::Json(value))));
    }
    Ok(Value::Map(members.into_iter().collect()))
}

fn print(pieces: &[Piece], place: Place, scope: &Arc<Scope>) -> Result<Value, Failure> {
    // Plain text is joined in its escaped form, since it is most likely on its way into JSON.
    let (mut texts, mut out) = (Vec::new(), String::new());
    for piece in pieces {
        match piece {
            Piece::Literal(literal) if place == Place::Text => texts.push(literal.as_str().into()),
            Piece::Literal(literal) => out.push_str(literal),
            Piece::Printed(expression, here) => match expression.evaluate(scope)? {
                // A header that is only this value is left out.
                value if value.is_absent() && place == Place::Header && pieces.len() == 1 => {
                    return Ok(Value::Missing);
                }
                value if value.is_absent() => return Err(expression.missing(scope)),
                value if place == Place::Text => texts.extend(value.to_text()),
                value => here.print(&value, &mut out).map_err(|reason| {
                    expression.origin.failure(format!("`{}` {reason}", expression.origin.source))
                })?,
            },
        }
    }
    Ok(if place == Place::Text {
        Value::Text(Text::join(&texts, ""))
    } else {
        Value::Computed(out.into())
    })
}
