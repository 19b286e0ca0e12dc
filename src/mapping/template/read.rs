//! Reads templates as they are written.

use serde_json::Value as Written;

use super::{Name, Piece, Template};
use crate::mapping::code::{is_one_operand, last_filter};
use crate::mapping::compile::Compiler;
use crate::mapping::escape::Place;
use crate::mapping::expression::Expression;
use crate::mapping::jinja::ENVIRONMENT;
use crate::mapping::slips;
use crate::mapping::value::Value;
use crate::task::Json;

impl Compiler<'_> {
    /// A JSON value whose strings are templates.
    pub(in crate::mapping) fn template(&mut self, written: &Written) -> Template {
        match written {
            Written::String(source) => {
                if self.is_in_reply
                    && let Some(advice) = slips::bare_reply_path(source)
                {
                    self.mistake(advice);
                }
                self.string(source, Place::Text)
            }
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

    pub(in crate::mapping) fn string(&mut self, source: &str, place: Place) -> Template {
        if let Some(advice) = slips::foreign_placeholder(source) {
            self.mistake(advice);
        }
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
        let (mut compiled, mut here) = (Vec::new(), place);
        for (is_code, text) in pieces {
            if !is_code {
                here = here.after(text);
                compiled.push(Piece::Literal(text.to_owned()));
                continue;
            }
            self.check_last_filter(text, here);
            let expression = self.expression(text);
            if is_optional && expression.constant().is_some_and(Value::is_absent) {
                return Template::Constant(Value::Missing);
            }
            compiled.push(self.piece(expression, here.asked_by(text)));
        }
        let literals = compiled.iter().map(|piece| {
            if let Piece::Literal(literal) = piece { Some(literal.as_str()) } else { None }
        });
        match literals.collect::<Option<String>>() {
            Some(whole) => Template::Constant(Value::Text(whole.into())),
            None => Template::Pieces(compiled, place),
        }
    }

    fn piece(&mut self, expression: Expression, place: Place) -> Piece {
        let mut literal = String::new();
        let printed = match expression.constant() {
            None => return Piece::Printed(expression, place),
            // It fails the task only if a `$if` lets it be reached.
            Some(value) if value.is_absent() && self.is_conditional => {
                return Piece::Printed(expression, place);
            }
            Some(value) if value.is_absent() => Err("has no value"),
            // A setting may stand for several segments, or none.
            Some(value) if place == Place::Path => {
                Place::PathKeepingSlashes.print(value, &mut literal)
            }
            Some(value) => place.print(value, &mut literal),
        };
        if let Err(reason) = printed {
            self.mistake(format!("`{}` {reason}", expression.origin.source));
        }
        Piece::Literal(literal)
    }

    pub(super) fn check_last_filter(&mut self, code: &str, place: Place) {
        let code = code.trim();
        match (last_filter(code), place) {
            (_, Place::Text) => {}
            ("safe", _) | ("tojson", Place::Json) if !is_one_operand(code) => self.mistake(format!("in `{code}` the filter takes only the last value, and the rest would not be escaped; put brackets around what it is for, as in `(a or b) | tojson`")),
            (filter @ "urlencode", Place::Path | Place::Form) | (filter @ ("e" | "escape"), Place::Xml) => {
                self.mistake(format!("a value is escaped here anyway, so `{code}` would be escaped twice; remove `| {filter}`"))
            }
            _ => {}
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
            None => Name::Printed(Box::new(template)),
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
