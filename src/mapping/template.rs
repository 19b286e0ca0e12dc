//! A string or a tree of strings with expressions in it.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::{Environment, ErrorKind};
use serde_json::Value as Written;

use super::compile::Compiler;
use super::escape::Place;
use super::expression::{Expression, Origin};
use super::jinja::{self, ENVIRONMENT};
use super::names::{Needs, undeclared};
use super::scope::Scope;
use super::value::Value;
use crate::task::{Failure, Json, Kind, Text};

/// Instructions that one script may run, which bounds its loops.
const FUEL: u64 = 5_000_000;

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
    Printed(Expression, Printing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Printing {
    Escaped,
    /// The whole of a header, which is left out when there is no value.
    Optional,
    /// Outside the quotes of a JSON text.
    AsJson,
    Verbatim,
}

pub(super) enum Name {
    Fixed(Arc<str>),
    Printed(Template),
}

pub(super) struct Script {
    environment: Environment<'static>,
    origin: Origin,
    needs: Needs,
}

impl Template {
    pub(super) fn render(&self, scope: &Arc<Scope>) -> Result<Value, Failure> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Expression(expression) => expression.evaluate(scope),
            Self::Pieces(pieces, place) => print(pieces, *place, scope),
            Self::Script(script) => script.render(script.needs.context(scope)),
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

impl Script {
    fn render(&self, context: minijinja::Value) -> Result<Value, Failure> {
        let printed =
            self.environment.get_template("script").and_then(|script| script.render(context));
        printed.map(|text| Value::Computed(text.into())).map_err(|error| match error.kind() {
            ErrorKind::UndefinedError => self.origin.failure(format!(
                "a value that `{}` prints is missing or null",
                self.origin.source
            )),
            _ => self.origin.error(&error),
        })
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
        let (expression, printing) = match piece {
            Piece::Printed(expression, printing) => (expression, *printing),
            Piece::Literal(literal) if place == Place::Text => {
                texts.push(literal.as_str().into());
                continue;
            }
            Piece::Literal(literal) => {
                out.push_str(literal);
                continue;
            }
        };
        let value = expression.evaluate(scope)?;
        match (value.to_text(), printing) {
            (None, Printing::Optional) => return Ok(Value::Missing),
            (None, _) => return Err(expression.missing(scope)),
            (Some(text), _) if place == Place::Text => texts.push(text),
            (Some(_), Printing::AsJson) => out.push_str(&value.to_json_string()),
            (Some(text), Printing::Verbatim) => out.push_str(&text.as_str()),
            (Some(text), Printing::Escaped | Printing::Optional) => {
                let refuse = |reason| {
                    expression.origin.failure(format!("`{}` {reason}", expression.origin.source))
                };
                place.escape(&text.as_str(), &mut out).map_err(refuse)?;
            }
        }
    }
    Ok(if place == Place::Text {
        Value::Text(Text::join(&texts, ""))
    } else {
        Value::Computed(out.into())
    })
}

impl Compiler<'_> {
    /// A JSON value whose strings are templates.
    pub(super) fn template(&mut self, written: &Written) -> Template {
        match written {
            Written::String(source) => self.string(source, Place::Text),
            Written::Array(items) => Template::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(position, item)| self.at(position, |this| this.template(item)))
                    .collect(),
            ),
            Written::Object(map) => self.map(map),
            scalar => Template::Constant(Json::of(scalar).ok().into()),
        }
    }

    pub(super) fn string(&mut self, source: &str, place: Place) -> Template {
        let Some(mut pieces) = split(source) else { return self.script(source, place) };
        let mut significant =
            pieces.iter().filter(|(is_code, text)| *is_code || !text.trim().is_empty());
        if let (Some(&(true, code)), None) = (significant.next(), significant.next()) {
            if place == Place::Text {
                let expression = self.expression(code);
                return expression
                    .constant()
                    .cloned()
                    .map_or(Template::Expression(expression), Template::Constant);
            }
            pieces = vec![(true, code)];
        }
        let is_optional = place == Place::Header && pieces.len() == 1;
        let (mut compiled, mut is_quoted) = (Vec::new(), false);
        for (is_code, text) in pieces {
            if !is_code {
                is_quoted ^=
                    text.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
                compiled.push(Piece::Literal(text.to_owned()));
                continue;
            }
            let printing = match text.rsplit_once('|').map(|(_, filter)| filter.trim()) {
                Some("safe") => Printing::Verbatim,
                Some("tojson") if place == Place::Json && !is_quoted => Printing::Verbatim,
                _ if place == Place::Json && !is_quoted => Printing::AsJson,
                _ if is_optional => Printing::Optional,
                _ => Printing::Escaped,
            };
            match self.piece(text, printing, place) {
                Some(piece) => compiled.push(piece),
                None => return Template::Constant(Value::Missing),
            }
        }
        let literals = compiled.iter().map(|piece| {
            if let Piece::Literal(literal) = piece { Some(literal.as_str()) } else { None }
        });
        match literals.collect::<Option<String>>() {
            Some(whole) => Template::Constant(Value::Text(whole.into())),
            None => Template::Pieces(compiled, place),
        }
    }

    /// Nothing if the whole value is to be left out.
    fn piece(&mut self, source: &str, printing: Printing, place: Place) -> Option<Piece> {
        let expression = self.expression(source);
        let Some(value) = expression.constant() else {
            return Some(Piece::Printed(expression, printing));
        };
        let mut literal = String::new();
        let printed = match (value.to_text(), printing) {
            (None, Printing::Optional) => return None,
            // It fails the task only if a `$if` lets it be reached.
            (None, _) if self.is_conditional => return Some(Piece::Printed(expression, printing)),
            (None, _) => Err("has no value"),
            (Some(_), Printing::AsJson) => {
                Place::Text.escape(&value.to_json_string(), &mut literal)
            }
            (Some(text), Printing::Verbatim) => Place::Text.escape(&text.as_str(), &mut literal),
            (Some(text), _) => place.escape_setting(&text.as_str(), &mut literal),
        };
        if let Err(reason) = printed {
            self.mistake(format!("`{}` {reason}", source.trim()));
        }
        Some(Piece::Literal(literal))
    }

    fn script(&mut self, source: &str, place: Place) -> Template {
        let mut environment = ENVIRONMENT.clone();
        environment.set_fuel(Some(FUEL));
        environment.set_formatter(move |out, _, value| {
            let place = if value.is_safe() { Place::Text } else { place };
            let text = jinja::export(value.clone()).to_text().ok_or(ErrorKind::UndefinedError)?;
            let mut escaped = String::new();
            place.escape(&text.as_str(), &mut escaped).map_err(|_| ErrorKind::BadEscape)?;
            Ok(out.write_str(&escaped)?)
        });
        let compiled = environment.add_template_owned("script", source.to_owned());
        let ask =
            |source: &str| Ok(ENVIRONMENT.template_from_str(source)?.undeclared_variables(true));
        let names = match compiled.and_then(|()| undeclared(source, ask)) {
            Ok(names) => names,
            Err(error) => {
                self.mistake(format!(
                    "the template is not valid: {}; for literal braces write {{{{ '{{{{' }}}}",
                    error.detail().unwrap_or("syntax error")
                ));
                return Template::Constant(Value::Missing);
            }
        };
        let code: Vec<_> = [("{{", "}}"), ("{%", "%}")]
            .iter()
            .flat_map(|(open, close)| {
                source.split(open).skip(1).filter_map(move |rest| rest.split(close).next())
            })
            .collect();
        let needs = self.check_names(&code.join("\n"), names);
        let script = Script { environment, origin: Origin::new(source, &needs), needs };
        match script
            .needs
            .is_constant()
            .then(|| script.render(script.needs.constants.clone().unwrap_or_default()))
        {
            Some(Ok(value)) => Template::Constant(value),
            Some(Err(failure)) if !self.is_conditional => {
                self.mistake(failure.message);
                Template::Constant(Value::Missing)
            }
            _ => Template::Script(Box::new(script)),
        }
    }

    fn map(&mut self, map: &serde_json::Map<String, Written>) -> Template {
        let repeat = map.get("$for").and_then(|written| {
            self.at("$for", |this| {
                let parts = written.as_str().and_then(|source| source.split_once(" in "));
                if parts.is_none() {
                    this.mistake("write a name, `in` and a list, as in `$for: file in files`");
                }
                parts.map(|(name, items)| (name.trim().to_owned(), this.expression(items)))
            })
        });
        let outer = (self.locals.len(), self.is_conditional);
        self.locals.extend(repeat.iter().map(|(name, _)| name.clone()));
        let condition =
            map.get("$if").map(|written| self.at("$if", |this| this.condition(written)));
        self.is_conditional |= condition.is_some();
        // What the config itself switches off does not count as seen by the skill.
        let is_off =
            condition.as_ref().and_then(Expression::constant).is_some_and(|holds| !holds.is_true());
        let used_before = is_off.then(|| self.used.clone());
        let mut template = match map.get("$value") {
            Some(value) => self.at("$value", |this| this.template(value)),
            None => {
                let entries = map
                    .iter()
                    .filter(|(key, _)| !matches!(key.as_str(), "$for" | "$if" | "$merge"));
                Template::Map(
                    entries
                        .map(|(key, value)| {
                            self.at(key, |this| (this.name(key), this.template(value)))
                        })
                        .collect(),
                )
            }
        };
        if let Some(others) = map.get("$merge") {
            let mut objects = match self.at("$merge", |this| this.template(others)) {
                Template::List(objects) => objects,
                object => vec![object],
            };
            objects.push(template);
            template = Template::Merge(objects);
        }
        if let Some(used) = used_before {
            self.used = used;
        }
        self.locals.truncate(outer.0);
        self.is_conditional = outer.1;
        if let Some(condition) = condition {
            template = Template::If(condition, Box::new(template));
        }
        if let Some((name, items)) = repeat {
            template = Template::For(name.into(), items, Box::new(template));
        }
        template
    }

    fn name(&mut self, source: &str) -> Name {
        let template = self.string(source, Place::Text);
        match template.constant().and_then(Value::to_text) {
            Some(name) => Name::Fixed(name.as_str().into()),
            None => Name::Printed(template),
        }
    }
}

/// Literal text and expressions, marked by whether each is code. Nothing if the string needs
/// more of minijinja's syntax than that, or is broken.
fn split(source: &str) -> Option<Vec<(bool, &str)>> {
    let (mut pieces, mut rest) = (Vec::new(), source);
    loop {
        let (literal, after) =
            rest.split_once("{{").map_or((rest, None), |(literal, after)| (literal, Some(after)));
        if literal.contains("{%") || literal.contains("{#") {
            return None;
        }
        pieces.extend(Some((false, literal)).filter(|_| !literal.is_empty()));
        let Some(after) = after else { return Some(pieces) };
        // The braces that close an expression can also stand inside it, in a string or a map.
        let closes = |&end: &usize| {
            after.is_char_boundary(end)
                && after[end..].starts_with("}}")
                && ENVIRONMENT.compile_expression(&after[..end]).is_ok()
        };
        let end = (0..after.len()).find(closes).filter(|_| !after.starts_with(['-', '+']))?;
        pieces.push((true, &after[..end]));
        rest = &after[end + 2..];
    }
}
